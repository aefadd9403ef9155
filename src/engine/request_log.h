/* Turns what happens to a request into events, and keeps the counts that each of them carries. Any
 * of the engine's threads may call these, between event_queue_enter and event_queue_leave. */
#ifndef TRIT_ENGINE_REQUEST_LOG_H
#define TRIT_ENGINE_REQUEST_LOG_H

#include "engine/engine.h"
#include "engine/event_queue.h"

struct request_log {
    struct event_queue *queue;
    struct monitor monitor; /* It keeps the counts in the order of the events. */
    struct engine_counts counts;
    double submitted, prompt_done; /* These are clock readings; the second is 0 until then. */
};

void request_log_init(struct request_log *log, struct event_queue *queue, size_t prompt_tokens);
void request_log_free(struct request_log *log);

/* The prompt was admitted when the clock read `since`, and has reached `length`. */
int request_log_progress(struct request_log *log, size_t reused, size_t length, double since,
                         struct trit_error *err);
/* Takes an ENGINE_TOKEN or ENGINE_FINISH, and what its choice has drafted since its last event.
 * `first` says that it is the first token of its choice. */
int request_log_add(struct request_log *log, struct engine_event event, bool first,
                    struct draft_counts drafts, struct trit_error *err);
/* `error` is NULL after a success. */
void request_log_end(struct request_log *log, const struct trit_error *error);

#endif
