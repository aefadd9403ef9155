/* The one kind of request that the server's adapters, `trit run` and the library all fill. */
#ifndef TRIT_CHAT_REQUEST_H
#define TRIT_CHAT_REQUEST_H

#include "chat/conversation.h"
#include "chat/settings.h"
#include "engine/cache/tenant.h"

/* A raw prompt has one of these in the place of each image. */
#define MEDIA_MARKER "<__media__>"

enum tool_policy {
    TOOLS_AUTO,
    TOOLS_NONE,     /* the model is shown the tools, and cannot call them */
    TOOLS_REQUIRED, /* it must call one; `forced_tool`, if that is set */
};

enum output_format { OUTPUT_TEXT, OUTPUT_JSON_OBJECT, OUTPUT_JSON_SCHEMA, OUTPUT_GBNF };

/* A request starts zeroed, which asks for the defaults. It owns its conversation, its arrays and a
 * reference to each JSON value. It borrows its strings. */
struct chat_request {
    /* The input is either a conversation... */
    struct conversation conversation;
    json_t *variables; /* more for the template, or NULL */
    /* ...or a raw prompt: a string, or an array of token ids and strings. */
    json_t *prompt;
    struct content attached; /* only its images count: there is one for each MEDIA_MARKER */

    /* NULL, or [{"type": "function", "function": {"name", "description", "parameters"}}, ...].
     * chat_request_add_tool adds to both of these. */
    json_t *tools;
    json_t *strict_tools; /* NULL, or an object whose keys name the tools with enforced schemas */
    const char *forced_tool;
    enum tool_policy tool_policy;

    enum output_format format;
    json_t *schema;   /* of OUTPUT_JSON_SCHEMA */
    struct span gbnf; /* of OUTPUT_GBNF */

    enum thinking thinking;
    struct number thinking_budget; /* 0: off; negative: unlimited */
    const char *budget_message;    /* closes a thought that is cut short; NULL: the operator's */

    struct sampling_overrides sampling;
    struct logit_bias *biases;
    size_t n_biases;
    const char **dry_breakers; /* NULL: the sampler's own */
    size_t n_dry_breakers;
    const char **stop; /* chat_request_add_stop adds one */
    size_t n_stop;
    struct token_list stop_token_ids; /* they end a reply, as the model's own stop tokens do */
    struct number max_tokens;         /* negative: all the room that is left */
    size_t min_tokens;                /* no stop token is picked before the reply has this many */
    size_t n;                         /* choices; 0 means 1 */
    size_t top_logprobs;
    struct number max_drafts; /* in a round of speculation */
    struct tenant tenant;

    /* Whether to make the conversation one that every stock template takes (chat/repair.h).
     * Otherwise the template gets the turns as they are. */
    bool repair;
    bool no_reply;         /* the prompt ends with the last message, and has no header of a reply */
    bool single_call;      /* parallel calls are off */
    bool strict_schema;    /* the schema is refused if a keyword cannot be enforced */
    bool inline_reasoning; /* reasoning comes as text, within its tags */
    bool ignore_eos;
    bool logprobs;
    bool no_cache; /* the cache is neither read nor written */
};

void chat_request_free(struct chat_request *r);

/* Adds a tool. `description` is a string and `parameters` a schema; either may be NULL, and both
 * are borrowed. The calls of a `strict` tool always satisfy its schema. */
int chat_request_add_tool(struct chat_request *r, const char *name, json_t *description,
                          json_t *parameters, bool strict, struct trit_error *err);
int chat_request_add_stop(struct chat_request *r, const char *text, struct trit_error *err);

#endif
