/* A request made ready for its model (job_prepare.c), and the running of it (job_run.c). */
#ifndef TRIT_SERVER_JOB_H
#define TRIT_SERVER_JOB_H

#include "chat/job.h"
#include "server/images/album.h"
#include "server/models/models.h"
#include "server/relay.h"

/* Set the first three, and the album's own; the rest starts zeroed. */
struct job {
    struct models *models;
    struct model_entry *model;
    struct exchange *exchange;

    struct album album;
    struct chat_job chat;
    size_t computed; /* tokens of the prompt, so far */
    bool thought_looped;
    struct ticket ticket;
};

/* Renders and tokenizes the prompt. TRIT_E_CONTEXT if it is plainly too long. */
int job_render(struct job *job, struct trit_error *err);
/* Then settles how to generate, and finds all that is wrong with the request. TRIT_E_CONTEXT if the
 * prompt leaves no room for a reply, and TRIT_E_NOMEM if the memory could never hold it. */
int job_prepare(struct job *job, struct trit_error *err);
/* Then, with a ticket that holds the model, makes each choice. */
int job_run(struct job *job, struct relay *relay, struct trit_error *err);
void job_free(struct job *job);

#endif
