/* A log that never keeps its caller waiting. A thread of its own passes the lines on. While that is
 * held up, as by a pipe that nobody reads, further lines are dropped and counted. */
#ifndef TRIT_SERVER_LOG_QUEUE_H
#define TRIT_SERVER_LOG_QUEUE_H

#include "base/error.h"

struct log_queue;

int log_queue_open(struct log_queue **out, struct trit_log sink, struct trit_error *err);
/* Any thread may write to this log. */
struct trit_log log_queue_log(struct log_queue *q);
uint64_t log_queue_dropped(struct log_queue *q);
/* Passes on what is left. False if the sink takes nothing for a second: the thread is then still
 * within it, and the queue is not freed. NULL is ignored. */
bool log_queue_close(struct log_queue *q);

#endif
