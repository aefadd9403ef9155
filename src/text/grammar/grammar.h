/* Constrained decoding: which tokens may come next, so that an answer is JSON of a given shape, a
 * call of given tools, or a text of a GBNF grammar.
 *
 * A grammar is compiled from a request, and knows no vocabulary. A token index is built once for a
 * model. Both are then read-only, and threads may share them. A matcher belongs to one thread at a
 * time, and follows one answer through a grammar. It has no dead ends: whatever it allows can be
 * completed.
 *
 * Each step of the answer goes like this, and is exactly sampling from the allowed tokens:
 *
 *     if (matcher_must_end(m))
 *         finish, as by a stop token;
 *     matcher_filter(m, logits, &filtered, err);
 *     token = sampler_pick(sampler, filtered, position);
 *     matcher_accept(m, token, err);
 *
 * The whole vocabulary is masked at every step, which is cheap enough (docs/performance.md).
 * Reasoning bypasses the matcher. The newlines after a think block need not be shown to it, and
 * every grammar but GBNF allows two at its start. Where a model may still open a think block, the
 * loop puts that token's logit back into `filtered`, and does not pass the token on. */
#ifndef TRIT_TEXT_GRAMMAR_GRAMMAR_H
#define TRIT_TEXT_GRAMMAR_GRAMMAR_H

#include <jansson.h>

#include "text/tokenizer/tokenizer.h"

/* Grammars. They keep no reference to their arguments. */

struct grammar;

/* Any JSON object. */
int grammar_for_object(struct grammar **out, struct trit_error *err);

/* JSON that is valid under `schema`. TRIT_E_ARGUMENT if it is no schema, nothing satisfies it, it
 * is past a limit, or `strict` is set and it has a keyword that cannot be enforced. */
int grammar_for_schema(struct grammar **out, const json_t *schema, bool strict,
                       struct trit_error *err);

/* The texts of a GBNF grammar's rule `root`. TRIT_E_ARGUMENT if it is malformed, left-recursive or
 * past a limit. One that is very ambiguous may also make its matcher fail so. */
int grammar_for_gbnf(struct grammar **out, struct span text, struct trit_error *err);

struct grammar_tool {
    const char *name;
    const json_t *parameters; /* This is a schema, or NULL if the tool takes none. */
    bool strict;
};

/* To force a named function, list only that one. */
struct grammar_calls {
    const struct grammar_tool *tools;
    size_t n_tools; /* There is at least one. */
    bool xml;       /* The format is the XML-parameter one, and not JSON. */
    bool parallel;  /* More calls may follow the first. */
    bool optional;  /* The model need not call. The grammar is one call, for matcher_follow. */
};

/* Nothing but <tool_call> blocks. A strict tool's schema is refused as by grammar_for_schema. Of
 * another tool's, what cannot be enforced is left free and, if calls are optional, all of it. */
int grammar_for_calls(struct grammar **out, const struct grammar_calls *calls,
                      struct trit_error *err);

/* One line of ASCII that names the keywords which are not enforced; NULL if all are. The caller
 * passes it on to the user. */
const char *grammar_warning(const struct grammar *g);
void grammar_free(struct grammar *g);

/* The memory that a grammar holds. */
size_t grammar_bytes(const struct grammar *g);
/* The most memory that compiling takes; what would take more is refused. For calls, `json` is any
 * value that holds each tool's name and schema. It may be NULL. */
size_t grammar_bytes_bound(const json_t *json);
size_t grammar_gbnf_bytes_bound(struct span text);

/* The token index. Building one sorts the vocabulary, so keep it for as long as the model. */

struct token_index;

/* `n_logits` is the model's vocabulary size. The tokenizer must outlive the index. */
int token_index_new(struct token_index **out, const struct tokenizer *tokenizer, size_t n_logits,
                    struct trit_error *err);
void token_index_free(struct token_index *index);

/* Matchers. Tokens are matched by their bytes, so a tag may be one token or several. Control tokens
 * are never allowed, but for stop tokens where the text may end. */

struct matcher;

/* The grammar and the index must outlive the matcher. */
int matcher_new(struct matcher **out, const struct grammar *grammar,
                const struct token_index *index, struct trit_error *err);
void matcher_free(struct matcher *m);
/* The memory that a matcher of the grammar comes to hold, with an answer of usual length. */
size_t matcher_bytes(const struct grammar *grammar, size_t n_logits);

/* Sets *allowed to n_logits bytes: 1 for a token that may come next, else 0. They are the
 * matcher's, and valid until it next accepts something. */
int matcher_mask(struct matcher *m, const uint8_t **allowed, struct trit_error *err);
/* Sets *filtered to a copy of the logits with minus infinity for the tokens that may not come next.
 * It is the matcher's, and the caller may write to it until the next call. */
int matcher_filter(struct matcher *m, const float *logits, float **filtered,
                   struct trit_error *err);

/* The same answer as the mask gives, for one token. */
bool matcher_allows(struct matcher *m, int32_t token);
/* Moves past the token. One that is not allowed gives TRIT_E_ARGUMENT and changes nothing. */
int matcher_accept(struct matcher *m, int32_t token, struct trit_error *err);
/* Likewise for bytes, such as the rest of a token that closed the think block. */
bool matcher_allows_text(struct matcher *m, struct span text);
int matcher_accept_text(struct matcher *m, struct span text, struct trit_error *err);

/* Whether the text so far is a whole answer. */
bool matcher_may_end(const struct matcher *m);
/* Whether it is, and nothing but a stop token can follow. */
bool matcher_must_end(struct matcher *m);

/* Optional calls. The text is free until a call opens, and again after it. The caller shows each
 * piece of the reply to matcher_follow instead of matcher_accept, with what reply_in_call says
 * after that piece, and filters the logits only while matcher_in_call is true. */

/* TRIT_E_FORMAT if the piece that opened a call has already broken the grammar. */
int matcher_follow(struct matcher *m, struct span text, bool in_call, struct trit_error *err);
bool matcher_in_call(const struct matcher *m);
/* Sets *valid to whether text that was written freely is whole calls of the grammar, and nothing
 * else. No call may be under way. */
int matcher_check_calls(struct matcher *m, struct span text, bool *valid, struct trit_error *err);

#endif
