/* The steps that take a request from its JSON to a rendered prompt, whatever its protocol. Each
 * claims the memory that it may take before it runs. */
#ifndef TRIT_SERVER_JOB_H
#define TRIT_SERVER_JOB_H

#include "server/images/image_sources.h"
#include "server/route_context.h"

enum job_purpose {
    JOB_REPLY, /* the chat job is prepared too */
    JOB_COUNT,
    JOB_EVICT, /* the prompt ends with the last message */
};

struct job {
    struct exchange exchange;
    struct chat_job chat;
    /* Of JOB_REPLY: TRIT_E_CONTEXT if the prompt is too long, which some protocols say in a stream.
     */
    struct trit_error overflowed;

    /* Private to job.c */
    enum job_purpose purpose;
    struct image_sources images;
    uint64_t capacity; /* the most memory that the request could have */
    struct route_step done;
};

/* A step on a worker ends with this. `job` starts zeroed, and is the first member of ctx->state.
 * Once the prompt is ready the route goes on with `done`. */
int job_start(struct route_context *ctx, struct job *job, enum job_purpose purpose,
              struct route_step done, struct trit_error *err);
/* Returns the memory that rendering and tokenizing the job's text may take. */
uint64_t job_rendering_bytes(const struct job *job);
void job_free(struct job *job);

#endif
