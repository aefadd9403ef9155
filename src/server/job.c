#include "server/job.h"

#include <assert.h>
#include <stdlib.h>
#include <time.h>

#include "server/model_steps.h"
#include "server/prompt_log.h"

enum {
    TEMPLATE_BYTES = 32 << 10, /* what a template needs for a short conversation */
    PARTS_FOR_A_LINK = 4,      /* a linked file may take this part of the request's memory */
};

static struct job *job_of(const struct route_context *ctx)
{
    return ctx->state;
}

void job_free(struct job *job)
{
    image_sources_free(&job->images);
    chat_job_free(&job->chat);
    exchange_free(&job->exchange);
}

/* Memory */

/* Text that could not fit the context is refused before it is tokenized, so it costs nothing. */
static uint64_t text_bytes(const struct job *job)
{
    const size_t size = chat_request_text_bytes(&job->exchange.request.chat);
    return size > job->chat.model.max_prompt_bytes ? 0 : size;
}

uint64_t job_rendering_bytes(const struct job *job)
{
    return TEMPLATE_BYTES + TOKENIZING_FACTOR * text_bytes(job);
}

static uint64_t compiling_bytes(const struct job *job)
{
    const struct chat_request *r = &job->exchange.request.chat;
    if (job->purpose != JOB_REPLY)
        return 0;
    bool calls = r->tool_policy == TOOLS_REQUIRED || r->strict_tools;
    return (calls ? grammar_bytes_bound(r->tools) : 0) +
           (r->schema ? grammar_bytes_bound(r->schema) : 0) +
           (r->gbnf.size ? grammar_gbnf_bytes_bound(r->gbnf) : 0);
}

static uint64_t prepared_bytes(const struct chat_job *chat)
{
    uint64_t bytes = chat->prompt.text.capacity + chat->prompt.tokens.capacity * sizeof(int32_t);
    for (size_t i = 0; i < chat->images.n_shown; i++)
        bytes += 3 * chat->images.shown[i].width * chat->images.shown[i].height;
    return bytes + (chat->grammar ? grammar_bytes(chat->grammar) : 0) +
           (chat->call_grammar ? grammar_bytes(chat->call_grammar) : 0);
}

/* The steps, from the last to the first */

/* `rc` tells whether the request has become a prompt. */
static void log_prompt(const struct route_context *ctx, int rc)
{
    const struct server_settings *settings = &ctx->server->settings;
    const struct job *job = job_of(ctx);
    if (!settings->log_prompts || job->purpose != JOB_REPLY)
        return;
    if (rc)
        prompt_log_refused(&settings->log, job->exchange.id, job->exchange.body);
    else
        prompt_log_rendered(&settings->log, job->exchange.id, &job->chat);
}

static void pass_on_prompt(const struct route_context *ctx)
{
    const struct server_settings *settings = &ctx->server->settings;
    const struct trit_prompt prompt = chat_job_prompt(&job_of(ctx)->chat);
    if (settings->on_prompt)
        settings->on_prompt(settings->log.user, &prompt);
}

static int prepare(struct route_context *ctx, struct trit_error *err)
{
    struct job *job = job_of(ctx);
    int rc = chat_job_render(&job->chat, err);
    log_prompt(ctx, rc);
    ctx->kept -= job->images.file_bytes;
    image_sources_free(&job->images);
    job->exchange.tally.prompt_tokens = job->chat.n_tokens;
    ctx->overflow =
        (struct failure){.prompt_tokens = job->chat.n_tokens,
                         .context = job->chat.model.context,
                         .asked_to_truncate = field_is(job->exchange.body, "truncation", "auto")};
    if (!rc && job->purpose == JOB_REPLY)
        rc = chat_job_prepare(&job->chat, err);
    if (!rc && job->purpose == JOB_REPLY)
        pass_on_prompt(ctx);
    ctx->kept += prepared_bytes(&job->chat);
    if (rc == TRIT_E_CONTEXT && job->purpose == JOB_REPLY) {
        job->overflowed = *err;
        rc = 0;
    }
    return rc ? rc : route_then(ctx, job->done);
}

static int measure(struct route_context *ctx, struct trit_error *err)
{
    struct job *job = job_of(ctx);
    uint64_t text = job_rendering_bytes(job) + compiling_bytes(job);
    uint64_t spare = job->capacity - min_size(job->capacity, ctx->kept + text);
    struct image_cost images;
    int rc = image_sources_measure(&job->images, spare, &images, err);
    uint64_t scratch = text + images.pixels + images.working;
    return rc ? rc : route_then(ctx, step_claiming(ON_WORKER, prepare, scratch));
}

static size_t max_link_bytes(const struct job *job)
{
    return min_size(IMAGE_MAX_BYTES, job->capacity / PARTS_FOR_A_LINK);
}

static int fetch_or_measure(struct route_context *ctx, struct trit_error *err);

static int fetch(struct route_context *ctx, struct trit_error *err)
{
    struct job *job = job_of(ctx);
    uint64_t before = job->images.file_bytes;
    int rc = image_sources_fetch(&job->images, max_link_bytes(job), err);
    ctx->kept += job->images.file_bytes - before;
    return rc ? rc : route_then(ctx, step_on(ON_EVENT_THREAD, fetch_or_measure));
}

/* To be measured, one image at a time is taken out of its base64. */
static int fetch_or_measure(struct route_context *ctx, struct trit_error *err)
{
    (void)err;
    struct job *job = job_of(ctx);
    job->capacity = claims_capacity(&ctx->server->claims);
    if (image_sources_need_fetch(&job->images))
        return route_then(ctx, step_claiming(ON_NETWORK_WORKER, fetch, max_link_bytes(job)));
    return route_then(ctx, step_claiming(ON_WORKER, measure, job->images.longest_text));
}

static void set_up_chat(struct route_context *ctx, struct job *job)
{
    struct server *s = ctx->server;
    job->images = (struct image_sources){
        .settings = &s->settings,
        .limits = &ctx->model->image_limits,
        .cancel_check = channel_cancel_check(ctx->channel),
    };
    job->chat = (struct chat_job){
        .request = &job->exchange.request.chat,
        .model = model_entry_chat(ctx->model, models_context(&s->models, ctx->model)),
        .defaults = s->settings.defaults,
        .loader = image_sources_loader(&job->images),
    };
}

static int parse(struct route_context *ctx, struct trit_error *err)
{
    struct job *job = job_of(ctx);
    struct exchange *x = &job->exchange;
    channel_note(ctx->channel, "; %s", ctx->model->id);
    x->model = ctx->model->id;
    int rc = x->adapter->parse(x, err);
    if (rc) {
        log_prompt(ctx, rc);
        return rc;
    }
    x->request.chat.n = max_size(x->request.chat.n, 1);
    x->request.chat.no_reply = job->purpose == JOB_EVICT;
    set_up_chat(ctx, job);
    if (!ctx->model->no_vision.status)
        rc = image_sources_gather(&job->images, &x->request.chat, err);
    ctx->kept += sizeof *job + text_bytes(job);
    if (rc || !job->images.count)
        return rc ? rc : measure(ctx, err);
    return route_then(ctx, step_on(ON_EVENT_THREAD, fetch_or_measure));
}

int job_start(struct route_context *ctx, struct job *job, enum job_purpose purpose,
              struct route_step done, struct trit_error *err)
{
    assert(job == job_of(ctx));
    job->purpose = purpose;
    job->done = done;
    struct exchange *x = &job->exchange;
    x->adapter = ctx->adapter;
    x->body = json_incref(ctx->body);
    x->state = calloc(1, ctx->adapter->state_size + 1);
    x->items = ctx->server->items;
    x->caller = ctx->caller.index;
    x->created = time(NULL);
    x->request.count_only = purpose != JOB_REPLY;
    x->request.chat.inline_reasoning = ctx->server->settings.inline_reasoning;
    make_id(x->id, ctx->adapter->id_prefix);
    int rc = x->state ? request_parse_common(&x->request, x->body, err) : fail_nomem(err);
    const char *salt = x->request.cache_salt ? x->request.cache_salt : "";
    if (!rc)
        rc = tenant_make(&x->request.chat.tenant, ctx->caller.tenant_key, span_of(salt), err);
    return rc ? rc : route_find_model(ctx, false, step_on(ON_WORKER, parse), err);
}
