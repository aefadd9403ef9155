/* The chats of include/trit.h. */
#include <stdlib.h>

#include "chat/library_input.h"
#include "chat/local.h"
#include "chat/transcript.h"
#include "engine/engine.h"

struct trit_chat {
    struct local_chat local;
};

int trit_image_load(struct trit_image *out, const struct trit_model *model, const void *file,
                    size_t size, size_t max_tokens, struct trit_error *err)
{
    struct vision_info tower;
    *out = (struct trit_image){0};
    int rc = engine_vision(model, &tower, err);
    if (rc)
        return rc;
    const struct image_limits limits = {tower.min_pixels, tower.max_pixels, max_tokens};
    return image_load(out, (struct span){file, size}, &limits, err);
}

void trit_image_free(struct trit_image *image)
{
    if (image)
        image_free(image);
}

int trit_chat_new(struct trit_chat **out, struct trit_model *model, const char *template_path,
                  struct trit_error *err)
{
    struct trit_chat *c = calloc(1, sizeof *c);
    if (!c)
        return fail_nomem(err);
    int rc = local_chat_open(&c->local, model, template_path, false, err);
    if (rc) {
        trit_chat_free(c);
        return rc;
    }
    *out = c;
    return 0;
}

void trit_chat_free(struct trit_chat *chat)
{
    if (!chat)
        return;
    local_chat_close(&chat->local);
    free(chat);
}

static int write_reply(const struct trit_chat *chat, const struct trit_request *request,
                       const struct chat_job *job, struct transcript *said, struct trit_error *err)
{
    struct engine_submission submission = chat_job_submission(job);
    /* An override is a double, which does not hold every seed. */
    submission.options.sampling.seed = request->seed;
    const struct reply_listener listener = {request->progress, transcript_take, said};
    struct reply_outcome outcome;
    said->stream = request->stream;
    int rc = local_chat_reply(&chat->local, job, &submission, listener, &outcome, err);
    return rc ? rc : transcript_finish(said, &outcome, job->notices, err);
}

int trit_chat_reply(struct trit_chat *chat, const struct trit_request *request,
                    struct trit_reply **out, struct trit_error *err)
{
    struct transcript *said = calloc(1, sizeof *said);
    if (!said)
        return fail_nomem(err);
    struct chat_request asked = {0};
    struct chat_job job = {.request = &asked, .model = chat->local.model};
    int rc = library_input_read(&asked, request, chat->local.weights, err);
    if (!rc)
        rc = chat_job_render(&job, err);
    if (!rc)
        rc = chat_job_prepare(&job, err);
    if (!rc)
        rc = write_reply(chat, request, &job, said, err);
    chat_job_free(&job);
    chat_request_free(&asked);
    if (rc)
        trit_reply_free(&said->reply);
    else
        *out = &said->reply;
    return rc;
}
