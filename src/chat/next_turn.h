/* The prompt that a conversation will probably send next.
 *
 * A template may write a reply differently once it is history, and Qwen's drop the reasoning of a
 * whole tool loop at the next query. So the next prompt parts early from what the cache holds. It
 * is known up to the client's next message, though, and the engine can compute that much while the
 * user reads. A wrong guess costs idle time, and never changes a prompt. */
#ifndef TRIT_CHAT_NEXT_TURN_H
#define TRIT_CHAT_NEXT_TURN_H

#include "chat/job.h"
#include "engine/request.h"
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
/* Renders that prompt, and has it computed as the sequel of the request. It takes as much time and
 * memory as rendering the job did, and does nothing if that fails. */
void next_turn_compute(const struct next_turn *n, const struct chat_job *job, bool calls,
                       struct engine_request *request);
void next_turn_free(struct next_turn *n);

#endif
