/* The way of a reply once its job is prepared: it is checked against the memory, waits for its
 * model, goes to the engine, and has its events written. All that can be refused is refused before
 * the first byte of a stream. Unless it says otherwise, a step here runs on the event thread. */
#include <stdlib.h>
#include <string.h>

#include "server/event_writer.h"
#include "server/handlers.h"
#include "server/job.h"
#include "server/model_steps.h"

enum {
    EVENTS_AT_A_TIME = 64,     /* and then other requests have their turn */
    FLUSH_BYTES = 16 << 10,    /* events that are ready go out together, up to this */
    LOGPROB_BYTES = 330,       /* each, where they are all kept and then written at once */
    QUICK_REPLY_TOKENS = 1024, /* a longer whole reply is written by a worker */
};

struct reply {
    struct job job;
    struct reply_status status;
    struct event_writer writer;
    struct chat_reply *running; /* NULL unless the engine has the request */
    struct trit_error submit_error;
    uint64_t engine_bytes;
    bool thinking_ended; /* the engine has been told to end it */
};

/* Ending */

static void add_to_totals(struct route_context *ctx, const struct reply *r)
{
    const struct reply_tally *t = &r->job.exchange.tally;
    struct totals *all = &ctx->server->totals;
    all->replies++;
    all->hang_ups += channel_gone(ctx->channel);
    all->tally.prompt_tokens += r->writer.computed_tokens;
    all->tally.cached_tokens += t->cached_tokens;
    all->tally.output_tokens += t->output_tokens;
    all->tally.decoded_tokens += t->decoded_tokens;
    all->tally.drafted += t->drafted;
    all->tally.accepted += t->accepted;
    all->tally.prefill_seconds += t->prefill_seconds;
    all->tally.decode_seconds += t->decode_seconds;
}

static void add_to_log(struct channel *c, const struct reply *r)
{
    static const char *const ENDINGS[] = {
        [CHAT_ENDED_NOT_YET] = "unfinished",       [CHAT_ENDED_BY_MODEL] = "stop",
        [CHAT_ENDED_WITH_CALLS] = "tool calls",    [CHAT_ENDED_BY_STOP_STRING] = "stop string",
        [CHAT_ENDED_BY_LENGTH] = "length",         [CHAT_ENDED_BY_CONTEXT] = "context full",
        [CHAT_ENDED_BY_LOOP] = "repeating itself", [CHAT_ENDED_BY_CANCEL] = "unfinished",
    };
    const struct exchange *x = &r->job.exchange;
    const struct reply_tally *t = &x->tally;
    size_t computed = r->writer.computed_tokens, images = r->job.chat.images.n_shown;
    channel_note(c, "; prompt %zu (%zu cached, %zu computed, %.1f tok/s)", t->prompt_tokens,
                 t->cached_tokens, computed, ratio((double)computed, t->prefill_seconds));
    if (images)
        channel_note(c, "; %zu image%s", images, images == 1 ? "" : "s");
    channel_note(c, "; reply %zu (%zu thinking, %.1f tok/s)", t->output_tokens, t->reasoning_tokens,
                 ratio((double)t->decoded_tokens, t->decode_seconds));
    if (t->drafted)
        channel_note(c, "; drafts %zu (%zu accepted, %.0f%%)", t->drafted, t->accepted,
                     100 * ratio((double)t->accepted, (double)t->drafted));
    channel_note(c, "; %s", ENDINGS[x->choices[x->request.chat.n - 1].ending]);
    if (r->writer.thought_cut)
        channel_note(c, "; %s", r->writer.thought_cut);
    if (r->job.chat.grammar && grammar_warning(r->job.chat.grammar))
        channel_note(c, "; %s", grammar_warning(r->job.chat.grammar));
}

static void leave_engine(struct route_context *ctx, struct reply *r)
{
    chat_reply_free(r->running);
    r->running = NULL;
    r->status.admitted = false;
    ctx->kept -= r->engine_bytes;
    r->engine_bytes = 0;
}

static void stop(struct route_context *ctx, struct reply *r)
{
    leave_engine(ctx, r);
    if (!ctx->reservation.tokens)
        return;
    reservation_leave(&ctx->server->reservations, &ctx->reservation);
    add_to_log(ctx->channel, r);
    add_to_totals(ctx, r);
}

static void release(struct route_context *ctx)
{
    struct reply *r = ctx->state;
    stop(ctx, r);
    event_writer_close(&r->writer);
    job_free(&r->job);
    free(r);
    claim_set(&ctx->server->items_claim, item_store_bytes(ctx->server->items));
}

/* A stream that has begun has its status, and tells of a failure with an event. */
static int break_off(struct route_context *ctx, struct reply *r, int rc,
                     const struct trit_error *err)
{
    stop(ctx, r);
    if (!r->job.exchange.request.stream || !r->writer.started)
        return rc;
    struct failure failure = route_failure(ctx, rc, err);
    if (!channel_gone(ctx->channel))
        event_writer_fail(&r->writer, &failure);
    return 0;
}

/* This may run on a worker. */
static int write_whole(struct route_context *ctx, struct trit_error *err)
{
    struct reply *r = ctx->state;
    ctx->costly = true;
    return route_reply(ctx, ctx->adapter->whole(&r->job.exchange), err);
}

static int complete(struct route_context *ctx, struct trit_error *err)
{
    struct reply *r = ctx->state;
    const struct exchange *x = &r->job.exchange;
    if (!r->writer.ended)
        return break_off(ctx, r, route_fail_gone(err), err);
    event_writer_flush(&r->writer);
    stop(ctx, r);
    if (x->request.stream)
        return 0;
    size_t entries = x->tally.output_tokens * (x->request.chat.top_logprobs + 1);
    enum step_place place = entries > QUICK_REPLY_TOKENS ? ON_WORKER : ON_EVENT_THREAD;
    return route_then(ctx, step_on(place, write_whole));
}

/* This runs on a worker. */
static int compute_ahead(struct route_context *ctx, struct trit_error *err)
{
    (void)err;
    struct reply *r = ctx->state;
    chat_reply_compute_ahead(r->running);
    return route_then(ctx, step_on(ON_EVENT_THREAD, complete));
}

/* The reply has ended, or its client has left, as a user does who interrupts an agent. Either way
 * the next prompt is computed ahead, if the memory to render it is free right now. */
static int conclude(struct route_context *ctx, struct reply *r, struct trit_error *err)
{
    const uint64_t bytes = job_rendering_bytes(&r->job) + r->engine_bytes;
    if (!r->running || !chat_reply_has_sequel(r->running) ||
        !claim_try(channel_claim(ctx->channel), ctx->kept + bytes))
        return complete(ctx, err);
    engine_request_cancel(chat_reply_request(r->running));
    r->engine_bytes += bytes;
    ctx->kept += bytes;
    return route_then(ctx, step_on(ON_WORKER, compute_ahead));
}

/* Running */

static route_fn run;

/* The engine hashes the images, and sorts the vocabulary for its first grammar. */
static enum step_place place_to_submit(const struct chat_job *chat)
{
    return chat->images.n_shown || chat->grammar || chat->call_grammar ? ON_WORKER
                                                                       : ON_EVENT_THREAD;
}

static int submit(struct route_context *ctx, struct trit_error *err)
{
    (void)err;
    struct reply *r = ctx->state;
    struct engine_submission submission = chat_job_submission(&r->job.chat);
    submission.wake = channel_wake;
    submission.user = ctx->channel;
    struct trit_model *weights = ctx->model->weights;
    if (!chat_submit(&r->running, weights, &r->job.chat, &submission, &r->submit_error)) {
        r->engine_bytes = engine_request_bytes(weights, &submission);
        ctx->kept += r->engine_bytes;
    }
    return route_then(ctx, step_on(ON_EVENT_THREAD, run));
}

/* While the client is far behind, the events stay with the engine, which then pauses the reply. */
static int take_events(struct route_context *ctx, struct reply *r, struct trit_error *err)
{
    const struct exchange *x = &r->job.exchange;
    int rc = 0;
    for (size_t taken = 0; !rc && !r->writer.ended && !channel_is_behind(ctx->channel); taken++) {
        if (taken == EVENTS_AT_A_TIME) {
            channel_wake(ctx->channel);
            break;
        }
        const struct chat_event *e = chat_reply_next(r->running, 0);
        if (!e)
            break;
        r->status.admitted = true;
        rc = event_writer_add(&r->writer, e, err);
        if (x->out.size > FLUSH_BYTES)
            event_writer_flush(&r->writer);
    }
    r->status.cached_tokens = x->tally.cached_tokens;
    r->status.output_tokens = x->tally.output_tokens;
    if (!rc && !r->writer.ended)
        reservation_grow(&ctx->server->reservations, &ctx->reservation,
                         r->status.prompt_tokens + r->writer.longest);
    return rc;
}

static void set_aside(struct route_context *ctx, struct reply *r)
{
    leave_engine(ctx, r);
    event_writer_rewind(&r->writer);
    ctx->server->totals.set_aside++;
    reservation_yield(&ctx->server->reservations, &ctx->reservation);
}

/* A reply that is being made again must first repeat all the thinking that has been sent. */
static void pass_on_control(struct reply *r)
{
    if (!r->status.end_thinking || r->thinking_ended || event_writer_is_catching_up(&r->writer))
        return;
    engine_request_end_thinking(chat_reply_request(r->running));
    r->thinking_ended = true;
}

static int check_failure(const struct route_context *ctx, const struct reply *r,
                         struct trit_error *err)
{
    const struct trit_error *cause =
        ctx->reservation.state == RESERVATION_FAILED ? &ctx->reservation.error : &r->submit_error;
    return cause->status ? fail(err, cause->status, "%s", cause->message) : 0;
}

/* This runs whenever anything has changed for the reply. */
static int run(struct route_context *ctx, struct trit_error *err)
{
    struct reply *r = ctx->state;
    if (channel_gone(ctx->channel))
        return conclude(ctx, r, err);
    int rc = check_failure(ctx, r, err);
    if (!rc && ctx->reservation.state == RESERVATION_RECALLED)
        set_aside(ctx, r);
    if (!rc && ctx->reservation.state == RESERVATION_GRANTED && !r->running)
        return route_then(ctx, step_on(place_to_submit(&r->job.chat), submit));
    if (!rc && r->running)
        pass_on_control(r);
    if (!rc && r->running)
        rc = take_events(ctx, r, err);
    if (rc)
        return break_off(ctx, r, rc, err);
    if (r->writer.ended)
        return conclude(ctx, r, err);
    event_writer_flush(&r->writer);
    return route_then(ctx, step_on(ON_WAKE, run));
}

/* Starting */

static int add_notices(struct job *job, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(job->chat.notices); i++) {
        const json_t *notice = json_array_get(job->chat.notices, i);
        rc = exchange_notice(&job->exchange, json_string_value(json_object_get(notice, "type")),
                             json_span(json_object_get(notice, "message")), err);
    }
    return rc;
}

static uint64_t bytes_of_logprobs(const struct job *job)
{
    const struct api_request *r = &job->exchange.request;
    bool kept = r->chat.logprobs && (!r->stream || job->exchange.adapter->repeats_logprobs);
    return kept ? r->chat.n * (r->chat.top_logprobs + 1) * LOGPROB_BYTES : 0;
}

static int join_queue(struct route_context *ctx, struct trit_error *err)
{
    struct reply *r = ctx->state;
    struct server *s = ctx->server;
    if (!reservations_have_room(&s->reservations, ctx->model)) {
        ctx->status = 503;
        return fail(err, TRIT_E_ARGUMENT,
                    "the queue is full: --max-queue is %zu; try again when a reply has ended",
                    s->settings.max_queue);
    }
    ctx->kept = channel_claim(ctx->channel)->held;
    int rc = add_notices(&r->job, err);
    if (!rc)
        rc = event_writer_start(&r->writer, s->loop, err);
    if (rc)
        return break_off(ctx, r, rc, err);
    size_t prompt_tokens = r->job.chat.n_tokens;
    r->status = (struct reply_status){
        .id = r->job.exchange.id, .caller = ctx->caller.index, .prompt_tokens = prompt_tokens};
    ctx->reservation.reply = &r->status;
    ctx->reservation.has_images = r->job.chat.images.n_shown;
    route_join(ctx, prompt_tokens);
    return run(ctx, err);
}

/* Returns the memory to claim for the log-probabilities. A reply that gives no limit gets one, so
 * that it does not claim enough for a whole context. One that asks for more than fits is refused.
 */
static uint64_t limit_logprobs(struct route_context *ctx, struct job *job)
{
    const struct chat_request *request = job->chat.request;
    struct generate_options *o = &job->chat.options;
    uint64_t per_token = bytes_of_logprobs(job);
    if (!per_token)
        return 0;
    size_t room = job->chat.model.context - job->chat.n_tokens;
    if (number_or(request->max_tokens, -1) < 0) {
        o->max_tokens = min_size(o->max_tokens, MAX_LOGPROBS / (per_token / LOGPROB_BYTES));
        size_t affordable = claims_capacity(&ctx->server->claims) / 2 / per_token;
        chat_job_limit_context(&job->chat, job->chat.n_tokens + max_size(affordable, 1));
    }
    size_t tokens = min_size(o->max_tokens, room);
    return tokens * per_token +
           models_sequence(&ctx->server->models, ctx->model, job->chat.n_tokens + tokens);
}

static int admit(struct route_context *ctx, struct trit_error *err)
{
    struct reply *r = ctx->state;
    struct job *job = &r->job;
    struct models *models = &ctx->server->models;
    r->writer = (struct event_writer){
        .exchange = &job->exchange, .channel = ctx->channel, .tokenizer = ctx->model->tokenizer};
    if (job->overflowed.status) {
        if (ctx->adapter->streams_overflow)
            event_writer_start(&r->writer, ctx->server->loop, NULL);
        return break_off(ctx, r, fail(err, TRIT_E_CONTEXT, "%s", job->overflowed.message), err);
    }
    bool images = job->chat.images.n_shown;
    size_t room = models_room(models, ctx->model, images);
    if (job->chat.n_tokens >= room)
        return models_refuse(models, ctx->model, job->chat.n_tokens + 1, images, err);
    chat_job_limit_context(&job->chat, room);
    return route_then(ctx, step_claiming(ON_EVENT_THREAD, join_queue, limit_logprobs(ctx, job)));
}

/* This runs on a worker. */
int route_generate(struct route_context *ctx, struct trit_error *err)
{
    struct reply *r = ctx->state = calloc(1, sizeof *r);
    if (!r)
        return fail_nomem(err);
    ctx->release = release;
    return job_start(ctx, &r->job, JOB_REPLY, step_on(ON_EVENT_THREAD, admit), err);
}
