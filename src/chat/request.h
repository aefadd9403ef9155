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
    TOOLS_NONE,     /* The model is shown the tools, and cannot call them. */
    TOOLS_REQUIRED, /* It must call one, which is `forced_tool` if that is set. */
};

enum output_format { OUTPUT_TEXT, OUTPUT_JSON_OBJECT, OUTPUT_JSON_SCHEMA, OUTPUT_GBNF };

/* A request starts zeroed, which asks for the defaults. It owns its conversation, its arrays and a
 * reference to each JSON value. It borrows its strings. */
struct chat_request {
    /* The input is either a conversation... */
    struct conversation conversation;
    json_t *variables; /* The template gets these too, unless it is NULL. */
    /* ...or a raw prompt: a string, or an array of token ids and strings. */
    json_t *prompt;
    struct content attached; /* Only its images count: there is one for each MEDIA_MARKER. */

    /* NULL, or [{"type": "function", "function": {"name", "description", "parameters"}}, ...].
     * chat_request_add_tool adds to both of these. */
    json_t *tools;
    json_t *strict_tools; /* NULL, or an object whose keys name the tools with enforced schemas */
    /* The prompt lists these, or all the tools if this is NULL. The conversation describes the
     * rest. */
    json_t *listed_tools;
    const char *forced_tool;
    enum tool_policy tool_policy;

    enum output_format format;
    json_t *schema;   /* OUTPUT_JSON_SCHEMA needs it. */
    struct span gbnf; /* OUTPUT_GBNF needs it. */

    enum thinking thinking;
    struct number thinking_budget; /* 0: off; negative: unlimited */
    /* It closes a thought that is cut short. NULL asks for the operator's. */
    const char *budget_message;

    struct sampling_overrides sampling;
    struct logit_bias *biases;
    size_t n_biases;
    const char **dry_breakers; /* NULL: the sampler's own */
    size_t n_dry_breakers;
    const char **stop; /* They are added by chat_request_add_stop. */
    size_t n_stop;
    struct token_list stop_token_ids; /* They end a reply, as the model's own stop tokens do. */
    struct number max_tokens;         /* A negative one allows all the room that is left. */
    size_t min_tokens;                /* No stop token is picked before the reply has this many. */
    size_t n;                         /* The reply has this many choices; 0 means 1. */
    size_t top_logprobs;
    struct number max_drafts; /* A round of speculation drafts at most this many tokens. */
    struct tenant tenant;

    /* Whether to make the conversation one that every stock template takes (chat/repair.h).
     * Otherwise the template gets the turns as they are. */
    bool repair;
    bool no_reply;      /* The prompt ends with the last message, and has no header of a reply. */
    bool single_call;   /* Parallel calls are off. */
    bool strict_schema; /* The schema is refused if a keyword cannot be enforced. */
    bool inline_reasoning; /* Reasoning comes as text, within its tags. */
    bool ignore_eos;
    bool logprobs;
    bool no_cache; /* The cache is neither read nor written. */
};

static inline json_t *chat_request_listed_tools(const struct chat_request *r)
{
    return r->listed_tools ? r->listed_tools : r->tools;
}

void chat_request_free(struct chat_request *r);
/* Returns about how many bytes of text the prompt will have, without rendering it. */
size_t chat_request_text_bytes(const struct chat_request *r);

/* Adds a tool. `description` is a string and `parameters` a schema; either may be NULL, and both
 * are borrowed. The calls of a `strict` tool always satisfy its schema. */
int chat_request_add_tool(struct chat_request *r, const char *name, json_t *description,
                          json_t *parameters, bool strict, struct trit_error *err);
int chat_request_add_stop(struct chat_request *r, const char *text, struct trit_error *err);

#endif
