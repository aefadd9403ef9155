/* A request that is arriving: its limits, and the memory that is claimed for it.
 *
 * A body of known length is not read until there is the memory to parse it. A body that comes in
 * chunks, or takes more than a second, claims only the bytes that have come. So a client that
 * stalls keeps no other from its turn. Everything here belongs to the event thread. */
#ifndef TRIT_SERVER_HTTP_UPLOAD_H
#define TRIT_SERVER_HTTP_UPLOAD_H

#include <event2/bufferevent.h>

#include "server/http/claims.h"
#include "server/http/request_head.h"

/* While a body is parsed, it is held as it came, as it was repaired, and as JSON. */
enum { BODY_COPIES = 4 };

/* The answer to a request that has not arrived whole. */
struct early_refusal {
    int status;
    struct bytes headers; /* whole lines */
    struct bytes body;    /* JSON */
};

/* What the server decides about a request whose body has not arrived. */
struct admission {
    size_t (*max_body)(void *user, const struct request_head *head);
    /* Completes *out, whose status it may change. */
    void (*word_refusal)(void *user, const struct request_head *head, const char *why,
                         struct early_refusal *out);
    void *user;
};

enum upload_state {
    UPLOAD_READING,
    UPLOAD_WAITING, /* for memory, which is not the client's fault */
    UPLOAD_REFUSED,
};

/* Set the first four; the rest starts zeroed. It serves each request of a connection in turn. */
struct upload {
    struct bufferevent *socket;
    const struct admission *admission;
    /* It is called with a request's first byte, and whenever the state changes. libevent may be in
     * the middle of reading, so it must not close the connection. */
    void (*on_state)(void *user, enum upload_state state);
    void *user;

    struct claim claim;
    struct event *slow; /* gives back what is claimed for bytes that have not come */
    struct request_head head;
    size_t received, head_size, max_body;
    int refusal;   /* the status that the request is about to get, or 0 */
    char why[160]; /* of the refusal */
};

/* It gives false if memory ran out, and then needs no closing. */
bool upload_open(struct upload *u, struct claims *claims);
/* It may be called twice. */
/* It may be called twice. */
void upload_close(struct upload *u);

/* Says that the last `size` bytes of the socket's input are new. */
void upload_receive(struct upload *u, size_t size);
/* Hands over the claim of a request that has arrived whole, and makes ready for the next. */
struct claim upload_finish(struct upload *u);

#endif
