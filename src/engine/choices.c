#include "engine/choices.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/choice.h"

enum { GROUP = 256 }; /* The pool is handed this many choices at a time. */

struct choices {
    struct choice_context shared; /* It comes first, so that its address is the choices'. */
    struct sampling_round *round;
    struct placed_images images;
    bool announced; /* The owner has been told that the prompt was admitted. */
    bool forked;    /* The prompt is done. */
    bool ended;     /* ENGINE_END has been posted, and no task is enrolled. */
    size_t n_open;  /* This many choices have not finished. */
    size_t count;   /* There is always one, for the prompt. */
    struct choice items[];
};

static struct choices *owner_of(struct choice *c)
{
    return (struct choices *)c->shared;
}

/* Ending */

static void withdraw_all(struct choices *all)
{
    for (size_t i = 0; i < all->count; i++)
        engine_withdraw(all->round->engine, &all->items[i].task);
}

/* The sequences are in the cache, and the counters say so, before the owner hears of the end. */
static void end(struct choices *all, const struct trit_error *error)
{
    struct event_queue *queue = all->shared.log.queue;
    assert(!all->ended);
    all->ended = true;
    withdraw_all(all);
    engine_show_stats(all->round->engine);
    if (!event_queue_enter(queue))
        return;
    request_log_end(&all->shared.log, error);
    event_queue_leave(queue);
}

/* Acts on the state in which sampling or stopping has left a choice. */
static void follow_up(struct choice *c)
{
    struct choices *all = owner_of(c);
    struct engine *e = all->round->engine;
    if (all->ended)
        return;
    if (c->state == CHOICE_FAILED) {
        c->task.uncacheable = true;
        end(all, &c->task.work.error);
    } else if (c->state == CHOICE_FINISHED) {
        engine_withdraw(e, &c->task);
        if (!--all->n_open)
            end(all, NULL);
    } else if (event_queue_is_full(all->shared.log.queue)) {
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
    struct sampling_round *round = owner_of(c)->round;
    c->state = CHOICE_SAMPLING;
    c->next = round->first;
    round->first = c;
}

/* The first report is always of no tokens computed, as a progress bar expects. */
static int log_progress(struct choices *all, const struct work_progress *p, struct trit_error *err)
{
    struct request_log *log = &all->shared.log;
    int rc = 0;
    if (!p->admitted || !event_queue_enter(log->queue))
        return 0;
    if (!all->announced && p->length > p->reused)
        rc = request_log_progress(log, p->reused, p->reused, p->since, err);
    all->announced = true;
    if (!rc)
        rc = request_log_progress(log, p->reused, p->length, p->since, err);
    event_queue_leave(log->queue);
    return rc;
}

/* A choice for whose sequence there is no memory is left to be admitted like a prompt. */
static int fork_choices(struct choices *all, struct trit_error *err)
{
    struct engine *e = all->round->engine;
    const struct task *first = &all->items[0].task;
    for (size_t i = 1; i < all->count; i++) {
        struct task *t = &all->items[i].task;
        const int rc = task_copy_prompt(t, first, err);
        if (rc)
            return rc;
        engine_enrol(e, t);
        t->cacheable = first->cacheable;
        t->uncacheable = first->uncacheable;
        if (first->resident)
            engine_fork(e, t, &first->sequence, first->sequence.length, NULL);
    }
    all->forked = true;
    for (size_t i = 0; i < all->count; i++)
        add_to_round(&all->items[i]);
    return 0;
}

static void report_prompt(struct choices *all, struct task *t)
{
    struct trit_error *err = &t->work.error;
    const bool over = t->state == TASK_IDLE;
    int rc = over ? t->work.rc : 0;
    if (!rc)
        rc = log_progress(all, &t->work.progress, err);
    if (!rc && over && all->n_open)
        rc = fork_choices(all, err);
    if (rc || (over && !all->n_open))
        end(all, rc ? err : NULL);
}

static void report(struct task *t)
{
    struct choice *c = (struct choice *)t;
    struct choices *all = owner_of(c);
    if (!all->forked) {
        report_prompt(all, t);
    } else if (t->state != TASK_IDLE) {
        return;
    } else if (t->work.over_limit) {
        choice_stop(c, FINISH_CONTEXT_FULL);
        follow_up(c);
    } else if (t->work.rc) {
        end(all, &t->work.error);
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

void choices_sample(struct sampling_round *round)
{
    struct choice *group[GROUP], *in_order = NULL;
    assert(engine_is_owned(round->engine));
    const double started = clock_seconds();
    while (round->first) {
        size_t count = 0;
        for (struct choice *c; count < GROUP && (c = round->first); in_order = c) {
            round->first = c->next;
            c->next = in_order;
            if (!owner_of(c)->ended)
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

void choices_start(struct choices *c, const struct task *from)
{
    struct engine *e = c->round->engine;
    struct task *t = &c->items[0].task;
    engine_enrol(e, t);
    if (from && engine_fork(e, t, &from->sequence, from->sequence.length, &t->work.error)) {
        end(c, &t->work.error);
        return;
    }
    if (from)
        t->work.progress = (struct work_progress){true, t->sequence.length, t->sequence.length,
                                                  c->shared.log.submitted};
    engine_start(e, t);
}

void choices_resume(struct choices *c)
{
    for (size_t i = 0; i < c->count; i++)
        if (c->items[i].state == CHOICE_READY)
            follow_up(&c->items[i]);
}

void choices_cancel(struct choices *c)
{
    struct trit_error *err = &c->items[0].task.work.error;
    if (!c->ended && !c->forked) {
        error_set(err, TRIT_E_CANCELLED, "cancelled");
        end(c, err);
    }
    for (size_t i = 0; !c->ended && i < c->count; i++)
        if (c->items[i].state != CHOICE_FINISHED) {
            choice_stop(&c->items[i], FINISH_CANCELLED);
            follow_up(&c->items[i]);
        }
}

void choices_end_thinking(struct choices *c)
{
    c->shared.ends_thinking = true;
}

/* Making and freeing */

static void free_parts(struct choices *c)
{
    for (size_t i = 0; i < c->count; i++)
        task_free(&c->items[i].task);
    placed_images_cut(&c->images, 0);
    request_log_free(&c->shared.log);
    free(c->shared.prompt_logits);
    free(c);
}

int choices_new(struct choices **out, struct sampling_round *round, struct event_queue *queue,
                const struct engine_submission *submission, const struct tokenizer *tokenizer,
                const struct token_index *index, struct trit_error *err)
{
    const struct engine *e = round->engine;
    const struct trit_prompt *prompt = &submission->prompt;
    const size_t count = max_size(submission->n_choices, 1);
    struct choices *c = calloc(1, sizeof *c + count * sizeof *c->items);
    if (!c)
        return fail_nomem(err);
    c->round = round;
    c->count = count;
    c->n_open = submission->n_choices;
    c->shared = (struct choice_context){
        .submission = *submission,
        .tokenizer = tokenizer,
        .index = index,
        .vocabulary = e->vocabulary,
        .context = e->context,
        .outputs = round->outputs,
        .prompt_logits = malloc(e->vocabulary * sizeof(float)),
    };
    c->shared.submission.prompt = (struct trit_prompt){.count = prompt->count};
    request_log_init(&c->shared.log, queue, prompt->count);
    for (size_t i = 0; i < count; i++)
        c->items[i] =
            (struct choice){.task = {.report = report,
                                     .cache.tenant = submission->tenant,
                                     .no_cache = submission->no_cache || submission->after,
                                     .round.most = submission->max_drafts},
                            .shared = &c->shared,
                            .index = i};
    float *logits = c->shared.prompt_logits;
    const int rc = logits ? task_set_prompt(&c->items[0].task, &c->images, prompt, logits, err)
                          : fail_nomem(err);
    if (rc) {
        free_parts(c);
        return rc;
    }
    *out = c;
    return 0;
}

size_t choices_bytes_each(void)
{
    return sizeof(struct choice);
}

void choices_return_loans(struct choices *c)
{
    for (size_t i = 0; i < c->count; i++)
        choice_drop_generation(&c->items[i]);
}

void choices_free(struct choices *c)
{
    withdraw_all(c);
    free_parts(c);
}
