#include "engine/request_log.h"

#include "base/os/os.h"

void request_log_init(struct request_log *log, struct event_queue *queue, size_t prompt_tokens)
{
    *log = (struct request_log){.queue = queue,
                                .monitor = MONITOR_INIT,
                                .counts.prompt_tokens = prompt_tokens,
                                .submitted = clock_seconds()};
}

void request_log_free(struct request_log *log)
{
    monitor_destroy(&log->monitor);
}

/* Progress is dropped while the queue is full, except for the event that ends the prompt. */
int request_log_progress(struct request_log *log, size_t reused, size_t length, double since,
                         struct trit_error *err)
{
    struct engine_counts *counts = &log->counts;
    const double now = clock_seconds();
    const bool done = length == counts->prompt_tokens;
    monitor_enter(&log->monitor);
    counts->reused_tokens = reused;
    counts->computed_tokens = length - reused;
    counts->queue_seconds = since - log->submitted;
    counts->prefill_seconds = now - since;
    log->prompt_done = done ? now : 0;
    const struct engine_event event = {.kind = ENGINE_PROGRESS, .counts = *counts};
    const int rc =
        done || !event_queue_is_full(log->queue) ? event_queue_add(log->queue, &event, err) : 0;
    monitor_leave(&log->monitor);
    return rc;
}

int request_log_add(struct request_log *log, struct engine_event event, bool first,
                    struct draft_counts drafts, struct trit_error *err)
{
    struct engine_counts *counts = &log->counts;
    monitor_enter(&log->monitor);
    if (event.kind == ENGINE_TOKEN && event.step.token >= 0) {
        counts->output_tokens++;
        counts->reasoning_tokens += event.step.reasoning;
        counts->decoded_tokens += !first;
    }
    counts->drafted += drafts.drafted;
    counts->accepted += drafts.accepted;
    counts->decode_seconds = clock_seconds() - log->prompt_done;
    event.counts = *counts;
    const int rc = event_queue_add(log->queue, &event, err);
    monitor_leave(&log->monitor);
    return rc;
}

void request_log_end(struct request_log *log, const struct trit_error *error)
{
    monitor_enter(&log->monitor);
    event_queue_end(log->queue, &log->counts, error);
    monitor_leave(&log->monitor);
}
