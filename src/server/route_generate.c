/* The way of a request, whatever its protocol: parsed, rendered, checked, queued and run. All that
 * can be refused is refused before the first byte of a stream. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server/routes.h"

/* What is done with a request once it has its model. */
typedef int request_handler(struct route_context *v, struct job *job, struct trit_error *err);

/* What the protocol makes of a message depends on the model, so that is found half way. */
static int parse(struct route_context *v, struct job *job, struct trit_error *err)
{
    struct exchange *x = job->exchange;
    x->adapter = v->adapter;
    x->body = json_incref(v->body);
    x->state = calloc(1, v->adapter->state_size + 1);
    x->created = time(NULL);
    x->request.chat.inline_reasoning = v->server->settings->inline_reasoning;
    make_id(x->id, v->adapter->id_prefix);
    int rc = x->state ? request_parse_common(&x->request, x->body, err) : fail_nomem(err);
    if (!rc)
        rc = models_acquire(job->models, x->request.model, false, &job->model, err);
    if (rc)
        return rc;
    channel_note(v->channel, "; %s", job->model->id);
    x->model = job->model->id;
    rc = v->adapter->parse(x, err);
    x->request.chat.n = max_size(x->request.chat.n, 1);
    return rc;
}

static int run_handler(struct route_context *v, request_handler *handler, bool count_only,
                       struct trit_error *err)
{
    struct exchange x = {.request.count_only = count_only};
    struct job job = {
        .models = &v->server->models,
        .exchange = &x,
        .album = {.image_budget = &v->server->image_budget,
                  .presence = channel_presence(v->channel)},
    };
    int rc = parse(v, &job, err);
    if (!rc)
        rc = handler(v, &job, err);
    job_free(&job);
    exchange_free(&x);
    models_release(job.models, job.model);
    return rc;
}

static int render(struct route_context *v, struct job *job, struct trit_error *err)
{
    route_begin_tokenizing(v);
    int rc = job_render(job, err);
    route_end_tokenizing(v);
    if (job->album.crowded_out)
        v->status = 503;
    job->exchange->tally.prompt_tokens = job->chat.n_tokens;
    v->overflow =
        (struct failure){.prompt_tokens = job->chat.n_tokens, .context = job->model->context};
    return rc;
}

/* Generating */

static void account(struct route_context *v, const struct job *job)
{
    static const char *const endings[] = {
        [ENDED_NOT_YET] = "unfinished",       [ENDED_BY_MODEL] = "stop",
        [ENDED_WITH_CALLS] = "tool calls",    [ENDED_BY_STOP_STRING] = "stop string",
        [ENDED_BY_LENGTH] = "length",         [ENDED_BY_CONTEXT] = "context full",
        [ENDED_BY_LOOP] = "repeating itself",
    };
    const struct exchange *x = job->exchange;
    const struct reply_tally *t = &x->tally;
    channel_note(v->channel, "; prompt %zu (%zu cached, %zu computed, %.1f tok/s)",
                 t->prompt_tokens, t->cached_tokens, job->computed,
                 ratio((double)job->computed, t->prefill_seconds));
    if (job->chat.images.n_shown)
        channel_note(v->channel, "; %zu image%s", job->chat.images.n_shown,
                     job->chat.images.n_shown == 1 ? "" : "s");
    channel_note(v->channel, "; reply %zu (%zu thinking, %.1f tok/s)", t->output_tokens,
                 t->reasoning_tokens, ratio((double)t->decoded_tokens, t->decode_seconds));
    if (t->drafted)
        channel_note(v->channel, "; drafts %zu (%zu accepted, %.0f%%)", t->drafted, t->accepted,
                     100 * ratio((double)t->accepted, (double)t->drafted));
    channel_note(v->channel, "; %s", endings[x->choices[x->request.chat.n - 1].ending]);
    if (job->thought_looped)
        channel_note(v->channel, "; the thinking was ended for repeating itself");
    if (job->chat.grammar && grammar_warning(job->chat.grammar))
        channel_note(v->channel, "; %s", grammar_warning(job->chat.grammar));

    struct totals *all = &v->server->totals;
    monitor_enter(&v->server->monitor);
    all->replies++;
    all->hang_ups += channel_gone(v->channel);
    all->tally.prompt_tokens += job->computed;
    all->tally.cached_tokens += t->cached_tokens;
    all->tally.output_tokens += t->output_tokens;
    all->tally.decoded_tokens += t->decoded_tokens;
    all->tally.drafted += t->drafted;
    all->tally.accepted += t->accepted;
    all->tally.prefill_seconds += t->prefill_seconds;
    all->tally.decode_seconds += t->decode_seconds;
    monitor_leave(&v->server->monitor);
}

static int join_queue(struct route_context *v, struct job *job, struct trit_error *err)
{
    job->ticket = (struct ticket){
        .model = job->model,
        .id = job->exchange->id,
        .prompt_tokens = job->chat.n_tokens,
        .has_images = job->chat.images.n_shown,
    };
    if (ticket_join(job->models, &job->ticket))
        return 0;
    v->status = 503;
    return fail(err, TRIT_E_ARGUMENT,
                "the queue is full: --max-queue is %zu; try again when a reply has ended",
                v->server->settings->max_queue);
}

static int take_turn(struct route_context *v, struct job *job, struct relay *relay,
                     struct trit_error *err)
{
    int rc = join_queue(v, job, err);
    if (rc)
        return rc;
    rc = relay_send(relay, (struct event){.kind = EVENT_START}, err);
    if (!rc)
        rc = ticket_hold(job->models, &job->ticket, channel_presence(v->channel), err);
    if (!rc)
        rc = job_run(job, relay, err);
    account(v, job);
    ticket_leave(job->models, &job->ticket);
    return rc ? rc : relay_send(relay, (struct event){.kind = EVENT_END}, err);
}

/* A stream that has begun has its status, and tells of a failure with an event. */
static int break_off(struct route_context *v, struct relay *relay, int rc,
                     const struct trit_error *err)
{
    bool streamed = relay->exchange->request.stream;
    if (streamed && rc == TRIT_E_CONTEXT && v->adapter->streams_overflow)
        relay_send(relay, (struct event){.kind = EVENT_START}, NULL);
    if (!streamed || !relay->started)
        return rc;
    struct failure failure = route_failure(v, rc, err);
    if (!channel_gone(v->channel))
        relay_send(relay, (struct event){.kind = EVENT_ERROR, .failure = &failure}, NULL);
    return 0;
}

static int generate_reply(struct route_context *v, struct job *job, struct trit_error *err)
{
    struct exchange *x = job->exchange;
    struct relay relay;
    int rc = relay_open(&relay, x, v->channel, err);
    if (!rc)
        rc = render(v, job, err);
    if (!rc)
        rc = job_prepare(job, err);
    if (!rc)
        rc = take_turn(v, job, &relay, err);
    if (rc)
        rc = break_off(v, &relay, rc, err);
    relay_close(&relay);
    return rc || x->request.stream ? rc : route_reply(v, v->adapter->whole(x), err);
}

int route_generate(struct route_context *v, struct trit_error *err)
{
    return run_handler(v, generate_reply, false, err);
}

int route_control(struct route_context *v, struct trit_error *err)
{
    const char *id = NULL, *action = "";
    int rc = field_string(v->body, "id", &id, err);
    if (!rc)
        rc = field_string(v->body, "action", &action, err);
    if (rc)
        return rc;
    if (!id || strcmp(action, "reasoning_end") != 0)
        return fail(err, TRIT_E_ARGUMENT,
                    "the body: needs a reply's \"id\", and \"action\": \"reasoning_end\"");
    bool found = tickets_end_thinking(&v->server->models, id);
    return route_reply(v,
                       json_pack("{sb ss*}", "success", found, "message",
                                 found ? NULL : "no reply with this id is under way"),
                       err);
}

/* Evicting */

/* The model is loaded for it, since only its engine can read its part of the cache folder. */
static int evict_prompt(struct route_context *v, struct job *job, struct trit_error *err)
{
    job->exchange->request.chat.no_reply = true;
    int rc = render(v, job, err);
    if (rc)
        return rc;
    if (!job->chat.n_tokens)
        return fail(err, TRIT_E_ARGUMENT, "prompt: is empty");
    struct trit_prompt prompt = chat_job_prompt(&job->chat);
    struct ticket ticket = {.model = job->model};
    size_t freed = 0;
    ticket_join(job->models, &ticket);
    rc = ticket_hold(job->models, &ticket, channel_presence(v->channel), err);
    if (!rc)
        rc = trit_cache_evict(job->model->weights, &prompt, &freed, err);
    ticket_leave(job->models, &ticket);
    channel_note(v->channel, "; %zu tokens freed", freed);
    return rc ? rc : route_reply(v, json_pack("{sI}", "tokens_freed", (json_int_t)freed), err);
}

int route_evict(struct route_context *v, struct trit_error *err)
{
    if (v->adapter == &adapter_chat && field_get(v->body, "prompt"))
        v->adapter = &adapter_llama;
    return run_handler(v, evict_prompt, true, err);
}

/* Only rendering */

static int count_prompt(struct route_context *v, struct job *job, struct trit_error *err)
{
    int rc = render(v, job, err);
    return rc ? rc : route_reply(v, v->adapter->count(job->chat.n_tokens), err);
}

int route_count(struct route_context *v, struct trit_error *err)
{
    return run_handler(v, count_prompt, true, err);
}

static int show_prompt(struct route_context *v, struct job *job, struct trit_error *err)
{
    const struct bytes *text = &job->chat.prompt.text;
    int rc = render(v, job, err);
    if (rc)
        return rc;
    return route_reply(v, json_pack("{so}", "prompt", json_text(text->data, text->size)), err);
}

int route_apply_template(struct route_context *v, struct trit_error *err)
{
    return run_handler(v, show_prompt, true, err);
}
