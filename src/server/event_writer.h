/* Takes a reply's events to its exchange and, if it is streamed, through the adapter to the client.
 * A stream that falls silent gets heartbeats, for a queue or a prefill can outlast a client's
 * patience. Everything here belongs to the event thread. */
#ifndef TRIT_SERVER_EVENT_WRITER_H
#define TRIT_SERVER_EVENT_WRITER_H

#include "chat/events.h"
#include "server/http/channel.h"
#include "server/protocols/exchange.h"

/* How much of a choice has come. */
struct choice_progress {
    size_t events, tokens;
    uint64_t checksum; /* of the tokens */
};

/* Set the first three; the rest starts zeroed. */
struct event_writer {
    struct exchange *exchange;
    struct channel *channel;
    const struct tokenizer *tokenizer;

    size_t computed_tokens;  /* of the prompt */
    size_t longest;          /* the tokens of the longest choice */
    const char *thought_cut; /* why a thought was cut, or NULL */
    bool started, ended;

    struct event *heartbeat;
    double last_sent;
    bool repeating;
    struct choice_progress written[MAX_CHOICES], seen[MAX_CHOICES];
};

/* Writes EVENT_START, and sends at least the headers of a stream. Close the writer after a failure
 * too. */
int event_writer_start(struct event_writer *w, struct event_base *loop, struct trit_error *err);
/* An event that is an error becomes the result. */
int event_writer_add(struct event_writer *w, const struct chat_event *e, struct trit_error *err);
/* Says that the reply is made again from its start. The same input gives the same tokens, so the
 * writer passes over the events that it has written, and checks that they are the same. */
void event_writer_rewind(struct event_writer *w);
/* Whether some choice has yet to come as far as it was written. */
bool event_writer_is_catching_up(const struct event_writer *w);
/* Ends a stream that has started with an error event. */
void event_writer_fail(struct event_writer *w, const struct failure *failure);
/* Sends what has been written, or a heartbeat if one is due. The writer wakes the channel then. */
void event_writer_flush(struct event_writer *w);
void event_writer_close(struct event_writer *w);

#endif
