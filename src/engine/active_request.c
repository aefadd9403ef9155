#include "engine/active_request.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/choice.h"

enum { GROUP = 256 }; /* The pool is handed this many choices at a time. */

struct active_request {
    struct choice_context shared; /* It comes first, so that its address is the request's. */
    struct sampling_round *round;
    struct placed_images images;
    struct lineage lineage; /* The cache gave the prompt this one, which outlasts the tasks'. */
    uint64_t evictions;     /* The engine had counted this many when the request started. */
    bool announced;         /* The owner has been told that the prompt was admitted. */
    bool forked;            /* The prompt is done. */
    bool ended;             /* ENGINE_END has been posted, and no task is enrolled. */
    size_t n_open;          /* This many choices have not finished. */
    size_t count;           /* There is at least one choice, whose task computes the prompt. */
    struct choice items[];
};

static struct active_request *request_of(struct choice *c)
{
    return (struct active_request *)c->shared;
}

/* Ending */

static void withdraw_all(struct active_request *r)
{
    for (size_t i = 0; i < r->count; i++)
        engine_withdraw(r->round->engine, &r->items[i].task);
}

/* The sequences are in the cache, and the counters say so, before the owner hears of the end. */
static void end(struct active_request *r, const struct trit_error *error)
{
    struct event_queue *queue = r->shared.log.queue;
    assert(!r->ended);
    r->ended = true;
    withdraw_all(r);
    engine_show_stats(r->round->engine);
    if (!event_queue_enter(queue))
        return;
    request_log_end(&r->shared.log, error);
    event_queue_leave(queue);
}

/* Acts on the state in which sampling or stopping has left a choice. */
static void follow_up(struct choice *c)
{
    struct active_request *r = request_of(c);
    struct engine *e = r->round->engine;
    if (r->ended)
        return;
    if (c->state == CHOICE_FAILED) {
        c->task.uncacheable = true;
        end(r, &c->task.work.error);
    } else if (c->state == CHOICE_FINISHED) {
        engine_withdraw(e, &c->task);
        if (!--r->n_open)
            end(r, NULL);
    } else if (event_queue_is_full(r->shared.log.queue)) {
        engine_pause(e, &c->task);
    } else {
        assert(c->state == CHOICE_READY);
        c->state = CHOICE_COMPUTING;
        engine_start(e, &c->task);
    }
}

/* Reports from the engine */

static void add_to_round(struct choice *c)
{
    struct sampling_round *round = request_of(c)->round;
    c->state = CHOICE_SAMPLING;
    c->next = round->first;
    round->first = c;
}

/* The first report is always of no tokens computed, as a progress bar expects. */
static int log_progress(struct active_request *r, const struct work_progress *p,
                        struct trit_error *err)
{
    struct request_log *log = &r->shared.log;
    int rc = 0;
    if (!p->admitted || !event_queue_enter(log->queue))
        return 0;
    if (!r->announced && p->length > p->reused)
        rc = request_log_progress(log, p->reused, p->reused, p->since, err);
    r->announced = true;
    if (!rc)
        rc = request_log_progress(log, p->reused, p->length, p->since, err);
    event_queue_leave(log->queue);
    return rc;
}

/* A choice for whose sequence there is no memory is left to be admitted like a prompt. */
static int fork_choices(struct active_request *r, struct trit_error *err)
{
    struct engine *e = r->round->engine;
    const struct task *first = &r->items[0].task;
    for (size_t i = 1; i < r->count; i++) {
        struct task *t = &r->items[i].task;
        const int rc = task_copy_prompt(t, first, err);
        if (rc)
            return rc;
        engine_enrol(e, t);
        t->shares_place = true;
        t->cacheable = first->cacheable;
        t->uncacheable = first->uncacheable;
        if (first->resident)
            engine_fork(e, t, &first->sequence, first->sequence.length, NULL);
    }
    r->forked = true;
    r->lineage = first->cache.lineage;
    for (size_t i = 0; i < r->count; i++)
        add_to_round(&r->items[i]);
    return 0;
}

static void report_prompt(struct active_request *r, struct task *t)
{
    struct trit_error *err = &t->work.error;
    const bool over = t->state == TASK_IDLE;
    int rc = over ? t->work.rc : 0;
    if (!rc)
        rc = log_progress(r, &t->work.progress, err);
    if (!rc && over && r->n_open)
        rc = fork_choices(r, err);
    if (rc || (over && !r->n_open))
        end(r, rc ? err : NULL);
}

static void report(struct task *t)
{
    struct choice *c = (struct choice *)t;
    struct active_request *r = request_of(c);
    if (!r->forked) {
        report_prompt(r, t);
    } else if (t->state != TASK_IDLE) {
        return;
    } else if (t->work.over_limit) {
        choice_stop(c, FINISH_CONTEXT_FULL);
        follow_up(c);
    } else if (t->work.rc) {
        end(r, &t->work.error);
    } else {
        add_to_round(c);
    }
}

/* Sampling */

static void sample_item(void *job, size_t item, size_t thread)
{
    struct choice **group = job;
    (void)thread;
    choice_sample(group[item]);
}

/* Only this thread may read a row back, so those choices that want one go round again. */
static size_t fetch_rows(struct sampling_round *round, struct choice **group, size_t count)
{
    size_t again = 0;
    for (size_t i = 0; i < count; i++) {
        struct choice *c = group[i];
        if (c->state != CHOICE_WANTS_ROW)
            continue;
        if (outputs_fetch(round->outputs, choice_output(c), &c->task.work.error)) {
            engine_check_device(round->engine);
            c->state = CHOICE_FAILED;
            continue;
        }
        c->state = CHOICE_SAMPLING;
        group[again++] = c;
    }
    return again;
}

void sampling_round_run(struct sampling_round *round)
{
    struct choice *group[GROUP], *in_order = NULL;
    assert(engine_is_owned(round->engine));
    const double started = clock_seconds();
    while (round->first) {
        size_t count = 0;
        for (struct choice *c; count < GROUP && (c = round->first); in_order = c) {
            round->first = c->next;
            c->next = in_order;
            if (!request_of(c)->ended)
                group[count++] = c;
        }
        for (; count; count = fetch_rows(round, group, count))
            pool_run(round->engine->model->workers, count, sample_item, group);
    }
    if (in_order)
        round->engine->stats.sampling_seconds += clock_seconds() - started;
    for (struct choice *c = in_order; c; c = c->next) {
        free(c->shared->prompt_logits);
        c->shared->prompt_logits = NULL;
        follow_up(c);
    }
}

/* Commands */

void active_request_start(struct active_request *r, const struct task *from)
{
    struct engine *e = r->round->engine;
    struct task *t = &r->items[0].task;
    r->evictions = e->evictions;
    engine_enrol(e, t);
    if (from && engine_fork(e, t, &from->sequence, from->sequence.length, &t->work.error)) {
        end(r, &t->work.error);
        return;
    }
    if (from)
        t->work.progress = (struct work_progress){true, t->sequence.length, t->sequence.length,
                                                  r->shared.log.submitted};
    engine_start(e, t);
}

void active_request_resume(struct active_request *r)
{
    for (size_t i = 0; i < r->count; i++)
        if (r->items[i].state == CHOICE_READY)
            follow_up(&r->items[i]);
}

void active_request_cancel(struct active_request *r)
{
    struct trit_error *err = &r->items[0].task.work.error;
    if (!r->ended && !r->forked) {
        error_set(err, TRIT_E_CANCELLED, "cancelled");
        end(r, err);
    }
    for (size_t i = 0; !r->ended && i < r->count; i++)
        if (r->items[i].state != CHOICE_FINISHED) {
            choice_stop(&r->items[i], FINISH_CANCELLED);
            follow_up(&r->items[i]);
        }
}

void active_request_end_thinking(struct active_request *r)
{
    r->shared.ends_thinking = true;
}

bool active_request_origin(struct active_request *r, struct cache_request *out)
{
    *out = *task_cache_request(&r->items[0].task, r->shared.submission.prompt.count);
    out->lineage = r->lineage;
    return r->ended && r->lineage.request && r->evictions == r->round->engine->evictions;
}

/* Making and freeing */

static void free_parts(struct active_request *r)
{
    for (size_t i = 0; i < r->count; i++)
        task_free(&r->items[i].task);
    placed_images_cut(&r->images, 0);
    request_log_free(&r->shared.log);
    free(r->shared.prompt_logits);
    free(r);
}

int active_request_new(struct active_request **out, struct sampling_round *round,
                       struct event_queue *queue, const struct engine_submission *submission,
                       const struct tokenizer *tokenizer, const struct token_index *index,
                       struct trit_error *err)
{
    const struct engine *e = round->engine;
    const struct trit_prompt *prompt = &submission->prompt;
    const size_t count = max_size(submission->n_choices, 1);
    struct active_request *r = calloc(1, sizeof *r + count * sizeof *r->items);
    if (!r)
        return fail_nomem(err);
    r->round = round;
    r->count = count;
    r->n_open = submission->n_choices;
    r->shared = (struct choice_context){
        .submission = *submission,
        .tokenizer = tokenizer,
        .index = index,
        .vocabulary = e->vocabulary,
        .context = e->context,
        .outputs = round->outputs,
        .prompt_logits = malloc(e->vocabulary * sizeof(float)),
    };
    r->shared.submission.prompt = (struct trit_prompt){.count = prompt->count};
    request_log_init(&r->shared.log, queue, prompt->count);
    for (size_t i = 0; i < count; i++)
        r->items[i] =
            (struct choice){.task = {.report = report,
                                     .cache.tenant = submission->tenant,
                                     .no_cache = submission->no_cache || submission->after,
                                     .round.most = submission->max_drafts},
                            .shared = &r->shared,
                            .index = i};
    float *logits = r->shared.prompt_logits;
    const int rc = logits ? task_set_prompt(&r->items[0].task, &r->images, prompt, logits, err)
                          : fail_nomem(err);
    if (rc) {
        free_parts(r);
        return rc;
    }
    *out = r;
    return 0;
}

void active_request_drop_borrowed(struct active_request *r)
{
    for (size_t i = 0; i < r->count; i++)
        choice_drop_generation(&r->items[i]);
}

void active_request_free(struct active_request *r)
{
    withdraw_all(r);
    free_parts(r);
}
