/* The stream that OpenAI's Chat Completions and Completions share. A chunk is written for every
 * token on the server's event thread, so it is put together as text and not as a JSON value. */
#ifndef TRIT_SERVER_PROTOCOLS_CHUNKS_H
#define TRIT_SERVER_PROTOCOLS_CHUNKS_H

#include "server/protocols/exchange.h"

/* It starts zeroed. */
struct chunks {
    struct bytes opening; /* what every chunk starts with */
    size_t n_finished;
    struct event last_finish; /* held back until its chunk can carry the final usage */
};

/* Writes the members of a chunk's choice to x->out, but for its index and its ending. The event may
 * be one that brings nothing, such as a heartbeat. */
typedef void choice_writer(struct exchange *x, const struct event *e);

/* Writes the chunks for an event. `object` is their type. */
void chunks_stream(struct exchange *x, struct chunks *s, const char *object,
                   choice_writer *write_choice, const struct event *e);
void chunks_free(struct chunks *s);

#endif
