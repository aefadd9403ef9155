/* The one kind of request that every protocol is turned into, and the fields they spell alike. */
#ifndef TRIT_SERVER_PROTOCOLS_REQUEST_H
#define TRIT_SERVER_PROTOCOLS_REQUEST_H

#include <jansson.h>

#include "chat/request.h"
#include "server/protocols/fields.h"

enum {
    MAX_CHOICES = 16,
    MAX_STOP_STRINGS = 64,
    MAX_STOP_BYTES = 16 << 10, /* of each; a byte takes eight to match */
    MAX_TOP_LOGPROBS = 20,
    MAX_LOGPROBS = 200000, /* in a reply; each takes hundreds of bytes as JSON */
};

/* Starts zeroed, which asks for the server's defaults. The request holds one reference to each of
 * its JSON values. Its strings point into the body, which outlives it. */
struct api_request {
    const char *model;      /* may be NULL */
    const char *cache_salt; /* may be NULL */

    struct chat_request chat;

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
