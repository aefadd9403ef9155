/* These functions take pages from the ledger, and decide who gives way when memory is short.
 *
 * A task that is set aside keeps its tokens, and is admitted again like a prompt. Since the bits
 * are the same however they are computed, its owner sees only a delay. */
#ifndef TRIT_ENGINE_MEMORY_H
#define TRIT_ENGINE_MEMORY_H

#include "engine/state.h"

/* Returns what the sequences could take if the cache gave way. */
uint64_t memory_room(struct engine *e);
/* Whether a task's remaining tokens would fit in that, beside the other running tasks. */
bool memory_could_admit(struct engine *e, const struct task *t);

/* Takes the pages for a running task's remaining tokens, at the cost of the cache, idle tasks and
 * younger ones, in that order. Otherwise it returns false, and the task has been set aside for an
 * older one, is stalled until the ledger has more, or has failed because it can never fit. */
bool memory_reserve(struct engine *e, struct task *t);
/* Does that for all running tasks, the oldest first. Returns whether any of them has stopped
 * running. */
bool memory_reserve_all(struct engine *e);
/* Takes bytes from the ledger for what a task can do without, at the cost of the cache alone. The
 * caller takes the pages, and then calls engine_account. */
bool memory_take_spare(struct engine *e, uint64_t bytes);
/* Does that for work ahead, at the cost of only what no live conversation needs. While the ledger
 * is over its limit even 0 bytes are refused. */
bool memory_take_ahead(struct engine *e, uint64_t bytes);

/* Tells the ledger what this step has lacked. */
void memory_wait(struct engine *e);
/* Shrinks the cache while the ledger is over its limit. */
void memory_yield(struct engine *e);

#endif
