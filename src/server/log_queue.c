#include "server/log_queue.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"

enum { MAX_QUEUED_BYTES = 256 << 10 };
static const double PATIENCE_SECONDS = 1;

struct log_queue {
    struct trit_log sink;
    struct thread thread;

    struct monitor monitor; /* guards the rest */
    struct bytes lines;     /* each ends with a NUL */
    uint64_t dropped, reported;
    double last_written;
    bool closing, ended;
};

static void add_line(void *queue, const char *line)
{
    struct log_queue *q = queue;
    monitor_enter(&q->monitor);
    size_t before = q->lines.size;
    if (before < MAX_QUEUED_BYTES)
        bytes_append(&q->lines, line, strlen(line) + 1);
    q->dropped += q->lines.size == before;
    monitor_notify(&q->monitor);
    monitor_leave(&q->monitor);
}

/* This is called within the monitor, and leaves it while the sink runs. */
static void write_lines(struct log_queue *q)
{
    struct bytes lines = q->lines;
    uint64_t dropped = q->dropped - q->reported;
    q->lines = (struct bytes){0};
    q->reported = q->dropped;
    for (size_t at = 0; at < lines.size; at += strlen(lines.data + at) + 1) {
        monitor_leave(&q->monitor);
        q->sink.line(q->sink.user, lines.data + at);
        monitor_enter(&q->monitor);
        q->last_written = clock_seconds();
    }
    monitor_leave(&q->monitor);
    bytes_free(&lines);
    if (dropped)
        log_printf(&q->sink, "%" PRIu64 " lines of this log were dropped", dropped);
    monitor_enter(&q->monitor);
}

static void *writer_main(void *queue)
{
    struct log_queue *q = queue;
    monitor_enter(&q->monitor);
    while (!q->ended) {
        if (q->lines.size || q->dropped > q->reported)
            write_lines(q);
        else if (q->closing)
            q->ended = true;
        else
            monitor_wait(&q->monitor, INFINITY);
    }
    monitor_notify(&q->monitor);
    monitor_leave(&q->monitor);
    return NULL;
}

static void log_queue_free(struct log_queue *q)
{
    monitor_destroy(&q->monitor);
    bytes_free(&q->lines);
    free(q);
}

int log_queue_open(struct log_queue **out, struct trit_log sink, struct trit_error *err)
{
    struct log_queue *q = malloc(sizeof *q);
    if (!q)
        return fail_nomem(err);
    *q = (struct log_queue){.sink = sink, .monitor = MONITOR_INIT};
    if (thread_start(&q->thread, writer_main, q)) {
        log_queue_free(q);
        return fail(err, TRIT_E_NOMEM, "no thread could be started");
    }
    *out = q;
    return 0;
}

struct trit_log log_queue_log(struct log_queue *q)
{
    return (struct trit_log){add_line, q};
}

uint64_t log_queue_dropped(struct log_queue *q)
{
    monitor_enter(&q->monitor);
    uint64_t dropped = q->dropped;
    monitor_leave(&q->monitor);
    return dropped;
}

bool log_queue_close(struct log_queue *q)
{
    if (!q)
        return true;
    monitor_enter(&q->monitor);
    q->closing = true;
    q->last_written = clock_seconds();
    monitor_notify(&q->monitor);
    while (!q->ended && clock_seconds() < q->last_written + PATIENCE_SECONDS)
        monitor_wait(&q->monitor, PATIENCE_SECONDS);
    bool ended = q->ended;
    monitor_leave(&q->monitor);
    if (ended) {
        thread_join(q->thread);
        log_queue_free(q);
    }
    return ended;
}
