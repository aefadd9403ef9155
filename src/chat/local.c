#include "chat/local.h"

#include <math.h>

#include "engine/engine.h"

/* A caller can stop only when it is called, so that is done this often, in seconds. */
#define REPORT_PERIOD 0.1

int local_chat_open(struct local_chat *c, struct trit_model *weights, const char *template_path,
                    bool raw, struct trit_error *err)
{
    const struct trit_model_info *info = trit_model_info(weights);
    struct vision_info tower;
    c->weights = weights;
    c->model = (struct chat_model){
        .tokenizer = engine_tokenizer(weights),
        .why_no_vision =
            engine_vision(weights, &tower, &c->no_vision) ? c->no_vision.message : NULL,
        .vocabulary = info->vocabulary,
        .context = info->context,
        .sampling = sampling_defaults(),
    };
    int rc = sampling_from_checkpoint(&c->model.sampling, engine_checkpoint(weights), err);
    if (rc || raw)
        return rc;
    rc = chat_open(&c->template, c->model.tokenizer, template_path, err);
    c->model.template = c->template;
    return rc ? rc : call_format_detect(c->template, NULL, &c->model.call_format, err);
}

void local_chat_close(struct local_chat *c)
{
    chat_close(c->template);
    *c = (struct local_chat){0};
}

/* Reports until the first event that follows the prompt, which it sets. */
static int await_prompt(struct chat_reply *reply, const struct trit_progress *progress,
                        const struct chat_event **event, struct trit_error *err)
{
    struct engine_counts seen = {0};
    for (;;) {
        *event = chat_reply_next(reply, REPORT_PERIOD);
        if (*event && (*event)->kind != CHAT_PROGRESS)
            return 0;
        if (*event)
            seen = *(*event)->counts;
        int rc = progress_report(progress, seen.computed_tokens,
                                 seen.prompt_tokens - seen.reused_tokens, err);
        if (rc)
            return rc;
    }
}

/* Once the request has ended, the cache holds all that was computed. */
static void stop(struct chat_reply *reply)
{
    engine_request_cancel(chat_reply_request(reply));
    while (chat_reply_next(reply, INFINITY)->kind != CHAT_END)
        continue;
}

static int follow(struct chat_reply *reply, struct reply_listener listener,
                  struct reply_outcome *out, struct trit_error *err)
{
    const struct chat_event *e;
    int rc = await_prompt(reply, &listener.progress, &e, err);
    for (; !rc; e = chat_reply_next(reply, INFINITY)) {
        if (e->kind == CHAT_END)
            return e->error ? fail(err, e->error->status, "%s", e->error->message) : 0;
        out->counts = *e->counts;
        if (e->kind == CHAT_FINISH)
            out->ending = e->ending;
        if (e->kind != CHAT_PROGRESS && !listener.take(listener.user, e)) {
            out->ending = CHAT_ENDED_BY_CANCEL;
            break;
        }
    }
    stop(reply);
    return rc;
}

int local_chat_reply(const struct local_chat *c, const struct chat_job *job,
                     const struct engine_submission *submission, struct reply_listener listener,
                     struct reply_outcome *out, struct trit_error *err)
{
    struct chat_reply *reply = NULL;
    *out = (struct reply_outcome){0};
    int rc = chat_submit(&reply, c->weights, job, submission, err);
    if (!rc)
        rc = follow(reply, listener, out, err);
    if (!rc)
        chat_reply_compute_ahead(reply);
    chat_reply_free(reply);
    return rc;
}
