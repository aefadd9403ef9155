/* The routes that render a prompt and make no reply: they count it, show it, or evict it. */
#include <stdlib.h>

#include "chat/next_turn.h"
#include "server/handlers.h"
#include "server/job.h"
#include "server/model_steps.h"

struct prompt_route {
    struct job job;
    /* A template may write the same messages otherwise once a query follows them. An eviction takes
     * that form too. */
    struct next_prompt later;
};

static void release(struct route_context *ctx)
{
    struct prompt_route *r = ctx->state;
    next_prompt_free(&r->later);
    job_free(&r->job);
    free(r);
}

static int start(struct route_context *ctx, enum job_purpose purpose, struct route_step done,
                 struct trit_error *err)
{
    struct prompt_route *r = ctx->state = calloc(1, sizeof *r);
    if (!r)
        return fail_nomem(err);
    ctx->release = release;
    return job_start(ctx, &r->job, purpose, done, err);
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
    const struct prompt_route *r = ctx->state;
    const struct trit_prompt sent = chat_job_prompt(&r->job.chat), *later = &r->later.prompt;
    const struct tenant *tenant = &r->job.chat.request->tenant;
    size_t freed = 0, more = 0;
    int rc = engine_evict(ctx->model->weights, tenant, &sent, &freed, err);
    if (!rc && later->count)
        rc = engine_evict(ctx->model->weights, tenant, later, &more, err);
    freed += more;
    channel_note(ctx->channel, "; %zu tokens freed", freed);
    return rc ? rc : route_reply(ctx, json_pack("{sI}", "tokens_freed", (json_int_t)freed), err);
}

/* The model is loaded for it, since only its engine can read its part of the cache folder. */
static int load_to_evict(struct route_context *ctx, struct trit_error *err)
{
    return route_reserve(ctx, step_on(ON_FILE_WORKER, evict), err);
}

/* If the template refuses that form, no such prompt can have been cached. */
static int render_later_form(struct route_context *ctx, struct trit_error *err)
{
    struct prompt_route *r = ctx->state;
    const int rc = next_prompt_render(&r->later, &r->job.chat, NULL, false, err);
    ctx->kept += r->later.job.prompt.text.capacity + r->later.job.n_tokens * sizeof(int32_t);
    return rc == TRIT_E_NOMEM ? rc : route_then(ctx, step_on(ON_EVENT_THREAD, load_to_evict));
}

static int start_eviction(struct route_context *ctx, struct trit_error *err)
{
    const struct job *job = ctx->state;
    if (!job->chat.n_tokens)
        return fail(err, TRIT_E_ARGUMENT, "prompt: is empty");
    if (job->chat.request->prompt)
        return load_to_evict(ctx, err);
    return route_then(ctx, step_claiming(ON_WORKER, render_later_form, job_rendering_bytes(job)));
}

int route_evict(struct route_context *ctx, struct trit_error *err)
{
    if (ctx->adapter == &adapter_chat && field_get(ctx->body, "prompt"))
        ctx->adapter = &adapter_llama;
    return start(ctx, JOB_EVICT, step_on(ON_EVENT_THREAD, start_eviction), err);
}
