/* What a protocol supplies: the way from a body to a request, and from a reply back to JSON.
 * routes.c says which paths lead to which adapter. An adapter does no I/O and never waits; the
 * calls for one exchange never overlap, though they come from several threads. */
#ifndef TRIT_SERVER_PROTOCOLS_ADAPTER_H
#define TRIT_SERVER_PROTOCOLS_ADAPTER_H

#include "server/protocols/exchange.h"

struct adapter {
    const char *id_prefix, *call_prefix; /* such as "chatcmpl-" and "call_" */
    size_t state_size;
    /* A streamed request that overflows the context gets status 200, EVENT_START and EVENT_ERROR,
     * and not status 400. */
    bool streams_overflow;
    /* A stream ends with all the log probabilities once more, so the exchange keeps them. */
    bool repeats_logprobs;

    /* Completes x->request from x->body, an object whose common fields have been read.
     * TRIT_E_ARGUMENT and TRIT_E_UNSUPPORTED become status 400. */
    int (*parse)(struct exchange *x, struct trit_error *err);
    /* Writes an event to x->out. It is called only if the request is streamed. */
    void (*stream)(struct exchange *x, const struct event *e);

    /* These return a new value, or NULL if memory ran out. */

    /* The body of a reply that is not streamed, once it is whole. */
    json_t *(*whole)(struct exchange *x);
    /* The body that goes with a failure's status. */
    json_t *(*error)(const struct failure *failure);
    /* The body for a request that is count_only. NULL if no route asks that of the adapter. */
    json_t *(*count)(size_t prompt_tokens);

    /* Frees what x->state points to, whether or not parse() ran or succeeded. May be NULL. */
    void (*release)(struct exchange *x);
};

extern const struct adapter adapter_chat;        /* /v1/chat/completions */
extern const struct adapter adapter_responses;   /* /v1/responses */
extern const struct adapter adapter_messages;    /* /v1/messages */
extern const struct adapter adapter_completions; /* /v1/completions */
extern const struct adapter adapter_llama;       /* /completion */

#endif
