/* The one kind of request that every protocol is turned into, and the fields they spell alike. */
#ifndef TRIT_SERVER_PROTOCOLS_REQUEST_H
#define TRIT_SERVER_PROTOCOLS_REQUEST_H

#include <jansson.h>

#include "hub/preset.h"
#include "server/protocols/fields.h"

enum {
    MAX_CHOICES = 16,
    MAX_STOP_STRINGS = 64,
    MAX_STOP_BYTES = 16 << 10, /* of each; a byte takes eight to match */
    MAX_TOP_LOGPROBS = 20,
    MAX_LOGPROBS = 200000, /* in a reply; each takes hundreds of bytes as JSON */
};

#define MEDIA_MARKER "<__media__>"

enum tool_policy {
    TOOLS_AUTO,
    TOOLS_NONE,     /* the model is shown the tools, and cannot call them */
    TOOLS_REQUIRED, /* it must call one; `forced_tool`, if that is set */
};

enum output_format { OUTPUT_TEXT, OUTPUT_JSON_OBJECT, OUTPUT_JSON_SCHEMA };

/* Starts zeroed, which asks for the server's defaults. The request holds one reference to each of
 * its JSON values. Its strings point into the body, which outlives it. */
struct api_request {
    const char *model;      /* may be NULL */
    const char *cache_salt; /* may be NULL */

    /* The input is either a conversation... */
    json_t *messages;    /* normalised, as chat templates expect them */
    json_t *variables;   /* more for the template, or NULL */
    bool continue_final; /* the last message is the assistant's, and the reply goes on from its text
                          */
    /* ...or a raw prompt: a string, or an array of token ids and strings. */
    json_t *prompt;
    /* NULL, or the URL or base64 of each image in either. A raw prompt has MEDIA_MARKER for each.
     */
    json_t *images;
    const char
        *why_no_vision; /* set before parse(): why the model takes no images; NULL if it does */

    /* NULL, or [{"type": "function", "function": {"name", "description", "parameters"}}, ...] */
    json_t *tools;
    const char *forced_tool;
    enum tool_policy tool_policy;
    bool single_call; /* parallel calls are off */

    json_t *schema; /* of OUTPUT_JSON_SCHEMA */
    enum output_format format;
    bool strict_schema; /* refuse it if a keyword cannot be enforced */

    enum thinking thinking;        /* "on" with no effort is THINKING_MEDIUM */
    struct number thinking_budget; /* 0: off; -1: unlimited */
    bool inline_reasoning;         /* reasoning comes as text, within its tags */

    struct sampling_overrides sampling;
    struct logit_bias *biases; /* owned */
    size_t n_biases;
    const char *stop[MAX_STOP_STRINGS];
    size_t n_stop;
    struct number max_tokens; /* negative: all the room that is left */
    struct number max_drafts; /* in a round of speculation */
    size_t n;                 /* choices; the server turns 0 into 1 */
    size_t top_logprobs;
    bool logprobs;
    bool ignore_eos;
    bool no_cache; /* compute the whole prompt afresh */

    bool stream;
    bool count_only;        /* set by the route: count the prompt's tokens, and generate nothing */
    bool no_reply;          /* likewise: the prompt ends with the last message */
    bool return_progress;   /* send EVENT_PROGRESS */
    bool timings_per_token; /* for the adapter; the timings are always current */
};

void request_free(struct api_request *r);

/* Reads what any protocol's body may hold:
 *
 *   model, stream, n (n_cmpl), ignore_eos, cache_prompt, return_progress, timings_per_token
 *   max_completion_tokens, max_output_tokens, max_tokens, n_predict
 *   temperature, top_k, top_p, min_p, seed, logit_bias, repeat_penalty (repetition_penalty),
 *   repeat_last_n, presence_penalty, frequency_penalty
 *   stop, stop_sequences
 *   logprobs (a boolean or a count), top_logprobs, n_probs
 *   chat_template_kwargs (into `variables`), reasoning_format
 *   speculative.n_max, as one key or as two
 *
 * The server calls it before the adapter's parse(). */
int request_parse_common(struct api_request *r, json_t *body, struct trit_error *err);

#endif
