/* The prompt that a conversation will probably send next.
 *
 * A template may write a reply differently once it is history, and Qwen's drop the reasoning of a
 * whole tool loop at the next query. So the next prompt parts early from what the cache holds. It
 * is known up to the client's next message, though, and the engine can compute that much while the
 * user reads. A wrong guess costs idle time, and never changes a prompt. */
#ifndef TRIT_CHAT_NEXT_TURN_H
#define TRIT_CHAT_NEXT_TURN_H

#include "chat/job.h"
#include "text/reply/reply.h"

/* A reply as its client will send it back. It starts zeroed. */
struct next_turn {
    struct turn reply;
    struct bytes call_name, call_arguments; /* These are of the call that is being written. */
    bool failed;                            /* Memory ran out. */
};

void next_turn_add(struct next_turn *n, enum part_kind kind, struct span text);
/* Whether the next prompt may differ from the job's prompt and its reply. `calls` says that the
 * reply waits for their results. */
bool next_turn_may_differ(const struct next_turn *n, const struct chat_job *job, bool calls);
void next_turn_free(struct next_turn *n);

/* It starts zeroed, must not move, and is freed even after a failure. */
struct next_prompt {
    struct trit_prompt prompt; /* It ends before the client's next message. */

    /* The prompt points into these. */
    struct chat_request request;
    struct chat_job job;
    size_t last_turn;
};

/* Renders what follows a job of a conversation, which must outlive the result. With `n` NULL, a
 * query follows the messages as they are. It takes as much time and memory as rendering the job
 * did. */
int next_prompt_render(struct next_prompt *p, const struct chat_job *job, const struct next_turn *n,
                       bool calls, struct trit_error *err);
void next_prompt_free(struct next_prompt *p);

#endif
