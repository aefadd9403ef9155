#include "server/http/upload.h"

#include <event2/buffer.h>
#include <stdio.h>

#include "server/http/timer.h"

/* A body that is claimed as it comes is claimed in steps of this size. */
enum { STEP_BYTES = 16 << 10 };
static const double SLOW_SECONDS = 1;

static size_t body_received(const struct upload *u)
{
    return u->received - u->head_size;
}

static void set_state(struct upload *u, enum upload_state state)
{
    if (state == UPLOAD_READING)
        bufferevent_enable(u->socket, EV_READ);
    else
        bufferevent_disable(u->socket, EV_READ);
    u->on_state(u->user, state);
}

/* Refusing */

static void refuse(struct upload *u, int status, const char *why)
{
    u->refusal = status;
    snprintf(u->why, sizeof u->why, "%s", why);
    set_state(u, UPLOAD_REFUSED);
}

static void refuse_size(struct upload *u)
{
    char why[sizeof u->why];
    bool for_memory = u->max_body < u->admission->max_body(u->admission->user, &u->head);
    snprintf(why, sizeof why, "the body: larger than the limit of %zu bytes (%.1f MiB)%s",
             u->max_body, (double)u->max_body / (1 << 20),
             for_memory ? ", which is what the server's memory holds" : "");
    refuse(u, 413, why);
}

/* Claiming */

static void on_slow(evutil_socket_t fd, short what, void *upload)
{
    (void)fd, (void)what;
    struct upload *u = upload;
    claim_settle(&u->claim);
    claim_set(&u->claim, min_size(u->claim.held, body_received(u)));
}

static void take_answer(void *upload, enum claim_answer answer)
{
    struct upload *u = upload;
    if (answer == CLAIM_TOO_LARGE) {
        refuse_size(u);
    } else if (answer == CLAIM_CROWDED_OUT) {
        refuse(u, 503, "too many large requests are under way; try again");
    } else if (answer == CLAIM_WAITING) {
        set_state(u, UPLOAD_WAITING);
    } else {
        if (!u->claim.settled)
            timer_start(u->slow, SLOW_SECONDS);
        set_state(u, UPLOAD_READING);
    }
}

/* Asking for the capacity takes some work, which a small body is spared. */
static bool is_too_large(struct upload *u, uint64_t size)
{
    if (size > SMALL_CLAIM / BODY_COPIES)
        u->max_body = min_size(u->max_body, claims_capacity(u->claim.all) / BODY_COPIES);
    return size > u->max_body;
}

static void claim_whole_body(struct upload *u)
{
    uint64_t size = request_head_body_size(&u->head);
    u->max_body = u->admission->max_body(u->admission->user, &u->head);
    u->claim = claim_new(u->claim.all);
    if (is_too_large(u, size))
        refuse_size(u);
    else if (size)
        take_answer(u, claim_ask(&u->claim, size * BODY_COPIES, take_answer, u));
}

/* This bounds what libevent holds, however it has read the head. */
static void claim_received(struct upload *u)
{
    size_t size = body_received(u);
    if (size <= u->claim.held && size <= u->max_body)
        return;
    /* A request that follows a whole one may have come with its last bytes. */
    if (is_too_large(u, size - min_size(size, STEP_BYTES))) {
        refuse_size(u);
        return;
    }
    event_del(u->slow);
    claim_settle(&u->claim);
    enum claim_answer answer = claim_ask(&u->claim, round_up(size, STEP_BYTES), take_answer, u);
    if (answer != CLAIM_GRANTED)
        take_answer(u, answer);
}

/* Receiving */

static void receive_head(struct upload *u, size_t size)
{
    struct evbuffer *input = bufferevent_get_input(u->socket);
    const char *all = (const char *)evbuffer_pullup(input, -1);
    if (all)
        u->head_size += request_head_add(
            &u->head, (struct span){all + evbuffer_get_length(input) - size, size});
    if (!all || u->head.text.failed)
        refuse(u, 503, "the server is out of memory; try again");
    else if (u->head_size > MAX_HEADER_BYTES)
        refuse(u, 400, "the headers: larger than the limit of 64 KiB");
    else if (u->head.whole)
        claim_whole_body(u);
}

void upload_receive(struct upload *u, size_t size)
{
    if (!u->received)
        u->on_state(u->user, UPLOAD_READING);
    u->received += size;
    /* libevent starts to read again when it turns to a request that came behind another. */
    if (u->refusal || u->claim.wanted)
        bufferevent_disable(u->socket, EV_READ);
    else if (u->head.whole)
        claim_received(u);
    else
        receive_head(u, size);
}

struct claim upload_finish(struct upload *u)
{
    claim_set(&u->claim, u->claim.held); /* A short body arrives even while its claim waits. */
    claim_unsettle(&u->claim);
    struct claim claim = u->claim;
    u->claim = claim_new(claim.all);
    event_del(u->slow);
    request_head_clear(&u->head);
    u->received = u->head_size = 0;
    u->refusal = 0;
    return claim;
}

bool upload_open(struct upload *u, struct claims *claims)
{
    u->claim = claim_new(claims);
    u->slow = evtimer_new(bufferevent_get_base(u->socket), on_slow, u);
    return u->slow;
}

void upload_close(struct upload *u)
{
    claim_set(&u->claim, 0);
    timer_free(u->slow);
    u->slow = NULL;
    request_head_clear(&u->head);
}
