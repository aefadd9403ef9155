#include "server/route_context.h"

#include <assert.h>
#include <stdlib.h>

#include "base/os/os.h"

enum { LARGE_STEP = 8 << 20 };
static const char JSON_TYPE[] = "application/json";

/* Answering */

int route_reply_text(struct route_context *ctx, const char *type, struct trit_error *err)
{
    ctx->type = type;
    return ctx->text.failed ? fail_nomem(err) : 0;
}

int route_reply(struct route_context *ctx, json_t *body, struct trit_error *err)
{
    json_write(&ctx->text, body);
    return route_reply_text(ctx, JSON_TYPE, err);
}

int route_fail(struct route_context *ctx, int status, const char *message, struct trit_error *err)
{
    ctx->status = status;
    return fail(err, TRIT_E_ARGUMENT, "%s", message);
}

int route_fail_gone(struct trit_error *err)
{
    return fail(err, TRIT_E_CANCELLED, "the client left");
}

static int status_of(int rc)
{
    switch (rc) {
    case TRIT_E_ARGUMENT:
    case TRIT_E_UNSUPPORTED:
    case TRIT_E_CONTEXT:
        return 400;
    case TRIT_E_NOT_FOUND:
        return 404;
    case TRIT_E_NOMEM:
        return 507;
    default:
        return 500;
    }
}

/* The message of a client's mistake may quote its text, so only our own failures are logged. */
struct failure route_failure(const struct route_context *ctx, int rc, const struct trit_error *err)
{
    struct failure failure = rc == TRIT_E_CONTEXT ? ctx->overflow : (struct failure){0};
    failure.status = ctx->status ? ctx->status : status_of(rc);
    failure.message = err->message;
    if (rc != TRIT_E_CANCELLED && (failure.status >= 500 || ctx->status || failure.context))
        channel_note(ctx->channel, "; %s", err->message);
    return failure;
}

void failure_write(struct bytes *out, const struct adapter *adapter, const struct failure *failure)
{
    json_write(out, adapter ? adapter->error(failure) : openai_error(failure));
}

static int refuse_memory(struct route_context *ctx, enum claim_answer answer, uint64_t bytes)
{
    if (answer == CLAIM_CROWDED_OUT)
        return route_fail(ctx, 503, "other requests hold the memory that this one needs; try again",
                          &ctx->error);
    return fail(&ctx->error, TRIT_E_NOMEM,
                "the request: needs %.1f MiB, and the server has %.1f MiB for requests; send a "
                "smaller one, or %s",
                (double)bytes / (1 << 20),
                (double)claims_capacity(&ctx->server->claims) / (1 << 20),
                ctx->server->settings.memory_limit ? "raise --memory-limit" : "free some memory");
}

static void answer(struct route_context *ctx)
{
    if (!ctx->rc && !ctx->costly && ctx->text.size > SMALL_CLAIM &&
        !claim_try(channel_claim(ctx->channel), ctx->text.size))
        ctx->rc = refuse_memory(ctx, CLAIM_CROWDED_OUT, ctx->text.size);
    if (ctx->rc) {
        struct failure failure = route_failure(ctx, ctx->rc, &ctx->error);
        bytes_free(&ctx->text);
        failure_write(&ctx->text, ctx->adapter, &failure);
        channel_reply(ctx->channel, failure.status, JSON_TYPE, &ctx->text);
    } else if (ctx->type) {
        channel_reply(ctx->channel, 200, ctx->type, &ctx->text);
    }
}

/* Ending */

static void trim(void *server)
{
    (void)server;
    os_trim_memory();
}

static void on_trimmed(void *server)
{
    ((struct server *)server)->trim.user = NULL;
}

/* What a large request has freed would otherwise stay with malloc(), outside the budget. */
static void trim_soon(struct server *s)
{
    if (s->trim.user)
        return;
    s->trim = (struct worker_task){.work = trim, .done = on_trimmed, .user = s};
    if (workers_submit(s->workers[WORKERS_LARGE], &s->trim, NULL))
        on_trimmed(s);
}

static void finish(struct route_context *ctx)
{
    struct server *s = ctx->server;
    answer(ctx);
    if (ctx->release)
        ctx->release(ctx);
    reservation_leave(&s->reservations, &ctx->reservation);
    json_decref(ctx->body);
    bytes_free(&ctx->text);
    store_free(&ctx->to_open);
    models_release(&s->models, ctx->model);
    transport_end_request(s->transport, ctx->channel);
    if (ctx->peak > LARGE_STEP)
        trim_soon(s);
    free(ctx);
}

/* Running the steps */

static void advance(struct route_context *ctx);

static void run_step(struct route_context *ctx)
{
    route_fn *run = ctx->next.run;
    ctx->next.run = NULL;
    ctx->rc = run(ctx, &ctx->error);
}

static void run_step_on_worker(void *context)
{
    struct route_context *ctx = context;
    bool large = ctx->next.scratch > LARGE_STEP;
    run_step(ctx);
    if (large)
        os_trim_memory();
}

static void on_step_done(void *context)
{
    struct route_context *ctx = context;
    if (ctx->awaits_network)
        claim_unsettle(channel_claim(ctx->channel));
    ctx->progress = STEP_READY;
    advance(ctx);
}

static enum worker_kind workers_for(const struct route_context *ctx)
{
    if (ctx->next.place == ON_WORKER)
        return ctx->kept + ctx->next.scratch > LARGE_STEP ? WORKERS_LARGE : WORKERS_QUICK;
    return ctx->next.place == ON_FILE_WORKER ? WORKERS_FILES : WORKERS_NETWORK;
}

/* Another server may take any time to answer, so no request waits for its turn behind that. */
static void start_on_worker(struct route_context *ctx)
{
    ctx->awaits_network = ctx->next.place == ON_NETWORK_WORKER;
    if (ctx->awaits_network)
        claim_settle(channel_claim(ctx->channel));
    ctx->task = (struct worker_task){.work = run_step_on_worker, .done = on_step_done, .user = ctx};
    struct trit_error why;
    if (workers_submit(ctx->server->workers[workers_for(ctx)], &ctx->task, &why))
        ctx->rc = route_fail(ctx, 503, why.message, &ctx->error);
    else
        ctx->progress = STEP_WORKING;
}

static void start_step(struct route_context *ctx)
{
    if (ctx->next.place == ON_EVENT_THREAD)
        run_step(ctx);
    else if (ctx->next.place == ON_WAKE)
        ctx->progress = STEP_SLEEPING;
    else
        start_on_worker(ctx);
}

static void take_answer(struct route_context *ctx, enum claim_answer answer)
{
    ctx->progress = answer == CLAIM_WAITING ? STEP_CLAIMING : STEP_READY;
    if (answer == CLAIM_GRANTED)
        start_step(ctx);
    else if (answer != CLAIM_WAITING)
        ctx->rc = refuse_memory(ctx, answer, ctx->kept + ctx->next.scratch);
}

static void on_claim_answered(void *context, enum claim_answer answer)
{
    take_answer(context, answer);
    advance(context);
}

/* What the request keeps is a fact. Only the step's scratch can make it wait. */
static void claim_step(struct route_context *ctx)
{
    struct claim *claim = channel_claim(ctx->channel);
    uint64_t scratch = ctx->next.scratch, total = ctx->kept + scratch;
    ctx->peak = total > ctx->peak ? total : ctx->peak;
    if (claim->held != total && (!scratch || total > claim->held))
        claim_set(claim, ctx->kept);
    if (scratch && channel_gone(ctx->channel))
        ctx->rc = route_fail_gone(&ctx->error);
    else
        take_answer(ctx, scratch ? claim_ask(claim, total, on_claim_answered, ctx) : CLAIM_GRANTED);
}

static void advance(struct route_context *ctx)
{
    assert(on_event_thread());
    while (ctx->progress == STEP_READY && !ctx->rc && ctx->next.run)
        claim_step(ctx);
    if (ctx->progress == STEP_READY)
        finish(ctx);
}

static void on_wake(void *context)
{
    struct route_context *ctx = context;
    if (ctx->progress == STEP_SLEEPING) {
        ctx->progress = STEP_READY;
        run_step(ctx);
        advance(ctx);
    } else if (ctx->progress == STEP_CLAIMING && channel_gone(ctx->channel)) {
        ctx->rc = route_fail_gone(&ctx->error);
        finish(ctx);
    } else if (ctx->progress == STEP_WORKING && ctx->on_wake_meanwhile) {
        ctx->on_wake_meanwhile(ctx);
    }
}

void route_start(struct server *server, struct channel *c, const struct adapter *adapter,
                 route_fn *first)
{
    struct route_context *ctx = malloc(sizeof *ctx);
    if (!ctx) {
        transport_end_request(server->transport, c); /* with status 500 */
        return;
    }
    *ctx = (struct route_context){
        .server = server,
        .channel = c,
        .adapter = adapter,
        .kept = channel_claim(c)->held,
        .next = step_on(ON_EVENT_THREAD, first),
    };
    channel_watch(c, on_wake, ctx);
    advance(ctx);
}

int route_then(struct route_context *ctx, struct route_step next)
{
    assert(next.place != ON_WAKE || (on_event_thread() && !next.scratch));
    ctx->next = next;
    return 0;
}
