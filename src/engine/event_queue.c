#include "engine/event_queue.h"

#include <assert.h>
#include <math.h>
#include <stdalign.h>

#include "base/os/os.h"

/* A record is the event, its parts, its scores and the parts' texts, and then padding. */
enum { RECORD_UNIT = alignof(struct engine_event) };
static_assert(sizeof(struct reply_part) % alignof(struct token_score) == 0, "misaligned scores");

void event_queue_init(struct event_queue *q, void (*wake)(void *user), void *user)
{
    *q = (struct event_queue){
        .wake = wake, .user = user, .monitor = MONITOR_INIT, .reader_idle = true};
}

void event_queue_free(struct event_queue *q)
{
    assert(!q->writers);
    bytes_free(&q->incoming);
    bytes_free(&q->outgoing);
    monitor_destroy(&q->monitor);
}

/* Writing */

bool event_queue_enter(struct event_queue *q)
{
    monitor_enter(&q->monitor);
    const bool open = !q->closed;
    q->writers += open;
    monitor_leave(&q->monitor);
    return open;
}

/* The owner is woken once for all that a writer has added. The writer still counts while it calls
 * `wake`, so that the call cannot come after the queue is closed. */
void event_queue_leave(struct event_queue *q)
{
    monitor_enter(&q->monitor);
    assert(q->writers);
    const bool wakes = q->reader_idle && (q->n_incoming || q->ended);
    if (wakes)
        q->reader_idle = false;
    if (wakes && q->wake) {
        monitor_leave(&q->monitor);
        q->wake(q->user);
        monitor_enter(&q->monitor);
    }
    q->writers--;
    if (wakes || q->closed)
        monitor_notify(&q->monitor);
    monitor_leave(&q->monitor);
}

static void append_if_any(struct bytes *to, const void *data, size_t size)
{
    if (size)
        bytes_append(to, data, size);
}

static void write_record(struct bytes *to, const struct engine_event *event)
{
    static const char padding[RECORD_UNIT] = {0};
    const struct generate_step *step = &event->step;
    bytes_append(to, event, sizeof *event);
    append_if_any(to, step->delta.parts, step->delta.count * sizeof *step->delta.parts);
    append_if_any(to, step->top, step->n_top * sizeof *step->top);
    for (size_t i = 0; i < step->delta.count; i++)
        append_if_any(to, step->delta.parts[i].text.data, step->delta.parts[i].text.size);
    append_if_any(to, padding, round_up(to->size, RECORD_UNIT) - to->size);
}

int event_queue_add(struct event_queue *q, const struct engine_event *event, struct trit_error *err)
{
    monitor_enter(&q->monitor);
    assert(q->writers && !q->ended);
    const size_t before = q->incoming.size;
    write_record(&q->incoming, event);
    const bool failed = q->incoming.failed;
    if (failed) {
        q->incoming.failed = false;
        q->incoming.size = before;
    }
    q->n_incoming += !failed;
    monitor_leave(&q->monitor);
    return failed ? fail_nomem(err) : 0;
}

void event_queue_end(struct event_queue *q, const struct engine_counts *counts,
                     const struct trit_error *error)
{
    monitor_enter(&q->monitor);
    assert(q->writers && !q->ended);
    if (error)
        q->error = *error;
    q->end = (struct engine_event){
        .kind = ENGINE_END, .counts = *counts, .error = error ? &q->error : NULL};
    q->ended = true;
    monitor_leave(&q->monitor);
}

bool event_queue_is_full(struct event_queue *q)
{
    monitor_enter(&q->monitor);
    const bool full = q->n_incoming >= EVENT_QUEUE_BOUND;
    q->writer_paused |= full;
    monitor_leave(&q->monitor);
    return full;
}

/* Reading */

/* Points the next record's event at the rest of the record. */
static const struct engine_event *read_record(struct event_queue *q)
{
    struct engine_event *event = (void *)(q->outgoing.data + q->taken);
    struct generate_step *step = &event->step;
    struct reply_part *parts = (void *)(event + 1);
    step->delta.parts = parts;
    step->top = (const void *)(parts + step->delta.count);
    const char *text = (const char *)(step->top + step->n_top);
    for (size_t i = 0; i < step->delta.count; text += parts[i++].text.size)
        parts[i].text.data = text;
    q->taken = round_up((size_t)(text - q->outgoing.data), RECORD_UNIT);
    assert(q->taken <= q->outgoing.size);
    return event;
}

/* Returns whether the writer has ended the queue. */
static bool trade_buffers(struct event_queue *q, double seconds, bool *resume)
{
    const double deadline = clock_seconds() + seconds;
    monitor_enter(&q->monitor);
    while ((q->reader_idle = !q->n_incoming && !q->ended) && seconds > 0) {
        monitor_wait(&q->monitor, seconds);
        seconds = deadline - clock_seconds();
    }
    const struct bytes spent = q->outgoing;
    q->outgoing = q->incoming;
    q->incoming = spent;
    q->incoming.size = q->n_incoming = q->taken = 0;
    *resume = q->writer_paused;
    q->writer_paused = false;
    const bool ended = q->ended;
    monitor_leave(&q->monitor);
    return ended;
}

const struct engine_event *event_queue_take(struct event_queue *q, double seconds, bool *resume)
{
    *resume = false;
    if (q->end_taken)
        return NULL;
    const bool ended = q->taken == q->outgoing.size && trade_buffers(q, seconds, resume);
    if (q->taken < q->outgoing.size)
        return read_record(q);
    q->end_taken = ended;
    return ended ? &q->end : NULL;
}

void event_queue_close(struct event_queue *q)
{
    monitor_enter(&q->monitor);
    q->closed = true;
    while (q->writers)
        monitor_wait(&q->monitor, INFINITY);
    monitor_leave(&q->monitor);
}
