/* The routes that render a prompt and make no reply: they count it, show it, or evict it. */
#include <stdlib.h>

#include "server/handlers.h"
#include "server/job.h"
#include "server/model_steps.h"

static void release(struct route_context *ctx)
{
    job_free(ctx->state);
    free(ctx->state);
}

static int start(struct route_context *ctx, enum job_purpose purpose, struct route_step done,
                 struct trit_error *err)
{
    struct job *job = ctx->state = calloc(1, sizeof *job);
    if (!job)
        return fail_nomem(err);
    ctx->release = release;
    return job_start(ctx, job, purpose, done, err);
}

static int count(struct route_context *ctx, struct trit_error *err)
{
    const struct job *job = ctx->state;
    return route_reply(ctx, ctx->adapter->count(job->chat.n_tokens), err);
}

int route_count(struct route_context *ctx, struct trit_error *err)
{
    return start(ctx, JOB_COUNT, step_on(ON_EVENT_THREAD, count), err);
}

static int show(struct route_context *ctx, struct trit_error *err)
{
    const struct job *job = ctx->state;
    const struct bytes *text = &job->chat.prompt.text;
    return route_reply(ctx, json_pack("{so}", "prompt", json_text(text->data, text->size)), err);
}

int route_apply_template(struct route_context *ctx, struct trit_error *err)
{
    return start(ctx, JOB_COUNT, step_on(ON_WORKER, show), err);
}

/* Evicting */

static int evict(struct route_context *ctx, struct trit_error *err)
{
    const struct job *job = ctx->state;
    struct trit_prompt prompt = chat_job_prompt(&job->chat);
    size_t freed = 0;
    int rc = engine_evict(ctx->model->weights, &job->chat.request->tenant, &prompt, &freed, err);
    channel_note(ctx->channel, "; %zu tokens freed", freed);
    return rc ? rc : route_reply(ctx, json_pack("{sI}", "tokens_freed", (json_int_t)freed), err);
}

/* The model is loaded for it, since only its engine can read its part of the cache folder. */
static int load_to_evict(struct route_context *ctx, struct trit_error *err)
{
    struct job *job = ctx->state;
    if (!job->chat.n_tokens)
        return fail(err, TRIT_E_ARGUMENT, "prompt: is empty");
    return route_reserve(ctx, step_on(ON_FILE_WORKER, evict), err);
}

int route_evict(struct route_context *ctx, struct trit_error *err)
{
    if (ctx->adapter == &adapter_chat && field_get(ctx->body, "prompt"))
        ctx->adapter = &adapter_llama;
    return start(ctx, JOB_EVICT, step_on(ON_EVENT_THREAD, load_to_evict), err);
}
