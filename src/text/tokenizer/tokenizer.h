/* Byte-level BPE. A tokenizer copies what it needs from its source, and is then read-only. */
#ifndef TRIT_TEXT_TOKENIZER_TOKENIZER_H
#define TRIT_TEXT_TOKENIZER_TOKENIZER_H

#include "format/gguf.h"
#include "text/tokenizer/token_list.h"

struct tokenizer;

int tokenizer_from_gguf(struct tokenizer **out, const struct gguf *g, struct trit_error *err);
/* From tokenizer.json and the configuration files beside it. */
int tokenizer_from_folder(struct tokenizer **out, const char *folder, struct trit_error *err);
void tokenizer_free(struct tokenizer *t);

/* Appends the ids of `text`, and refuses invalid UTF-8. No BOS is added. `literal` is NULL, or has
 * one byte for each byte of text, which is 1 for what a user or a tool wrote and otherwise 0. No
 * control token, and no other tag such as <think>, is recognised where any of its bytes has a 1. */
int tokenizer_encode(const struct tokenizer *t, struct span text, const uint8_t *literal,
                     struct token_list *out, struct trit_error *err);
/* Likewise for a text that is to be split as other tokenizers would, and not to become part of a
 * prompt. Tags are always recognised, and control tokens only if `special` is set. */
int tokenizer_split(const struct tokenizer *t, struct span text, bool special,
                    struct token_list *out, struct trit_error *err);

/* One more than the largest id. */
size_t tokenizer_size(const struct tokenizer *t);
/* A token's bytes; empty for a filler or an id out of range. */
struct span tokenizer_text(const struct tokenizer *t, int32_t id);
/* The id of the token with exactly these bytes, or -1. */
int32_t tokenizer_find(const struct tokenizer *t, const char *text);
bool tokenizer_is_control(const struct tokenizer *t, int32_t id);
/* Whether the token ends a reply. */
bool tokenizer_is_stop(const struct tokenizer *t, int32_t id);
/* -1 if the model names none. */
int32_t tokenizer_bos(const struct tokenizer *t);
int32_t tokenizer_eos(const struct tokenizer *t);
/* Whether a raw prompt should start with BOS. */
bool tokenizer_adds_bos(const struct tokenizer *t);
/* Whether a text that is embedded should end with EOS. */
bool tokenizer_adds_eos(const struct tokenizer *t);
/* The chat template's source; `data` is NULL if the model has none. */
struct span tokenizer_template(const struct tokenizer *t);

#endif
