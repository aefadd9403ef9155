#include "engine/state.h"

#include <assert.h>

#include "base/os/os.h"

int engine_init(struct engine *e, struct model *m, const struct trit_model_options *options,
                void (*wake)(void *user), void *user, struct trit_error *err)
{
    e->model = m;
    e->context = options->context ? options->context : m->checkpoint->hp.context;
    e->vocabulary = m->checkpoint->hp.vocabulary;
    e->parallel = options->parallel ? options->parallel : SIZE_MAX;
    e->changed_end = &e->changed;
    e->showing = MONITOR_INIT;
    ledger_init(&e->ledger, UINT64_MAX);
    ledger_open(&e->account, &e->ledger, wake, user);
    int rc = vision_encoder_init(&e->vision_encoder, m, options, err);
    if (!rc)
        rc = speculation_init(&e->speculation, m, options, err);
    return rc ? rc : cache_open(&e->cache, m, options, wake, user, err);
}

void engine_free(struct engine *e)
{
    if (!e->model)
        return;
    for (enum task_state state = 0; state < TASK_STATES; state++)
        assert(!e->tasks[state].count);
    cache_close(e->cache);
    assert(!e->model->pool.bytes && !e->model->pool.cached);
    speculation_free(&e->speculation);
    vision_encoder_free(&e->vision_encoder);
    ledger_close(&e->account);
    ledger_destroy(&e->ledger);
    monitor_destroy(&e->showing);
}

bool engine_is_owned(const struct engine *e)
{
    return thread_is_self(e->owner);
}

void engine_check_device(struct engine *e)
{
    e->stats.device_lost = model_is_lost(e->model);
}

/* Counting */

int engine_fail_damaged(const struct engine *e, struct trit_error *err)
{
    if (e->model->plan.gpu_layers)
        return fail(err, TRIT_E_FORMAT,
                    "%s: damaged, or %s computes wrongly: the results are not numbers; try "
                    "--device cpu, and if that fails too, download it again",
                    e->model->checkpoint->path, e->model->backend->device);
    return fail(err, TRIT_E_FORMAT,
                "%s: damaged: its weights give results that are not numbers; download it again",
                e->model->checkpoint->path);
}

void engine_account(struct engine *e)
{
    const struct cache_stats cache = cache_stats(e->cache);
    const uint64_t held = e->model->pool.bytes + cache.host_bytes + e->idle_bytes;
    assert(engine_is_owned(e) && e->model->pool.cached <= e->model->pool.bytes);
    if (held != e->held)
        ledger_hold(&e->account, held);
    e->held = held;
}

void engine_show_stats(struct engine *e)
{
    const struct cache_stats cache = cache_stats(e->cache);
    engine_account(e);
    e->stats.running = engine_places_taken(e);
    e->stats.waiting = e->tasks[TASK_WAITING].count;
    e->stats.bytes = e->held;
    e->stats.cached_bytes = cache.bytes;
    e->stats.cached_tokens = cache.tokens;
    e->stats.checkpoints = cache.checkpoints;
    e->stats.unsaved = cache.unsaved;
    e->stats.restored_tokens = cache.restored_tokens;
    monitor_enter(&e->showing);
    e->shown = e->stats;
    monitor_leave(&e->showing);
}

/* The state of a task */

static void set_state(struct engine *e, struct task *t, bool has_work)
{
    assert(engine_is_owned(e) && t->enrolled);
    assert(t->resident || (!t->sequence.length && !t->tentative));
    const enum task_state state = !has_work ? TASK_IDLE : t->resident ? TASK_RUNNING : TASK_WAITING;
    if (state == t->state)
        return;
    task_list_remove(&e->tasks[t->state], t);
    task_list_add(&e->tasks[state], t);
    t->state = state;
    t->stalled = false;
    t->share_at = 0;
}

void engine_enrol(struct engine *e, struct task *t)
{
    assert(engine_is_owned(e));
    if (t->enrolled)
        return;
    t->enrolled = true;
    t->state = TASK_IDLE;
    t->seniority = ++e->prompts;
    task_list_add(&e->tasks[TASK_IDLE], t);
}

static void keep_place(struct engine *e, struct task *t, bool keeps)
{
    if (!t->shares_place)
        e->kept_places += (size_t)keeps - (size_t)t->keeps_place;
    t->keeps_place = keeps;
}

/* A waiting task that did not fit beside this one may now take its memory. */
void engine_pause(struct engine *e, struct task *t)
{
    assert(engine_is_owned(e) && t->state == TASK_IDLE);
    keep_place(e, t, t->resident);
    e->admission_due = true;
}

/* A drafter that missed the pass was set to start again after all of its rows. If some were
 * rejected, it starts again where the sequence ends. */
static void end_round(struct engine *e, struct task *t)
{
    t->tentative = false;
    if (t->sequence.draft_start > t->sequence.length)
        sequence_draft_restart(e->model, &t->sequence, t->sequence.length);
}

/* Adds the accepted rows of the last tentative pass to the sequence. */
static void commit_round(struct engine *e, struct task *t)
{
    struct model *m = e->model;
    if (!t->tentative)
        return;
    const double started = clock_seconds();
    /* If the state cannot be had, the rows are simply run again. */
    sequence_commit(m, &t->sequence, t->log, t->round.kept);
    end_round(e, t);
    assert(t->sequence.length <= t->length);
    const double seconds = clock_seconds() - started;
    e->stats.rollback_seconds += seconds;
    speculation_time_rollback(&e->speculation, seconds);
}

static void start_waiting(struct engine *e, struct task *t)
{
    t->candidacy = (struct candidacy){0};
    e->admission_due = true;
}

void engine_start(struct engine *e, struct task *t)
{
    engine_enrol(e, t);
    assert(t->state == TASK_IDLE && !t->changed);
    keep_place(e, t, false);
    commit_round(e, t);
    assert(t->sequence.length < t->length && t->work.n_outputs <= task_remaining(t));
    t->cacheable |= t->work.is_prompt && !t->no_cache;
    set_state(e, t, true);
    if (!t->resident)
        start_waiting(e, t);
}

int engine_fork(struct engine *e, struct task *t, const struct sequence *from, size_t length,
                struct trit_error *err)
{
    assert(!t->resident && length <= from->length && length <= t->length);
    int rc = sequence_fork(e->model, &t->sequence, from, length, err);
    t->resident = !rc;
    set_state(e, t, t->state != TASK_IDLE);
    return rc;
}

void engine_note_change(struct engine *e, struct task *t)
{
    if (t->changed)
        return;
    t->changed = true;
    t->next_changed = NULL;
    *e->changed_end = t;
    e->changed_end = &t->next_changed;
}

static void forget_change(struct engine *e, struct task *t)
{
    struct task **link = &e->changed;
    while (*link != t)
        link = &(*link)->next_changed;
    *link = t->next_changed;
    if (!*link)
        e->changed_end = link;
    t->changed = false;
}

struct task *engine_next_changed(struct engine *e)
{
    struct task *t = e->changed;
    if (!t)
        return NULL;
    forget_change(e, t);
    keep_place(e, t, false);
    return t;
}

void engine_end_restore(struct engine *e, struct task *t)
{
    struct cache_restore *restore = t->restore;
    t->restore = NULL;
    if (!restore || !cache_restore_end(e->cache, restore))
        return;
    sequence_draft_restart(e->model, &t->sequence, t->sequence.length);
    engine_publish(e, t, task_remaining(t) ? NULL : t->work.out);
}

static void drop_encoding(struct task *t)
{
    encoding_free(t->encoding);
    t->encoding = NULL;
}

/* The task keeps its place until it is reported, since its owner may then give it more work. A
 * stream usually does get more, so its end is no reason to look at the waiting tasks; admission
 * notices by itself if a place has come free. */
void engine_finish(struct engine *e, struct task *t, int rc)
{
    engine_end_restore(e, t);
    drop_encoding(t);
    e->admission_due |= rc || !t->work.may_draft;
    t->work.rc = rc;
    t->work.progress.length = max_size(t->work.progress.length, t->sequence.length);
    set_state(e, t, false);
    keep_place(e, t, t->resident);
    engine_note_change(e, t);
}

/* The sequence of a task */

void engine_publish(struct engine *e, struct task *t, const float *logits)
{
    assert(engine_is_owned(e) && !t->restore);
    if (!t->cacheable || t->uncacheable || t->tentative || !t->sequence.length)
        return;
    struct cache_request *request = task_cache_request(t, t->sequence.length);
    if (!request->lineage.request)
        cache_begin(e->cache, request, 0);
    cache_insert(e->cache, request, &t->sequence, logits);
}

void engine_release(struct engine *e, struct task *t)
{
    engine_end_restore(e, t);
    end_round(e, t);
    keep_place(e, t, false);
    engine_publish(e, t, NULL);
    sequence_free(e->model, &t->sequence);
    page_drop(&e->model->pool, &t->log);
    drop_encoding(t);
    t->resident = false;
    set_state(e, t, t->state != TASK_IDLE);
    start_waiting(e, t);
}

/* The passage starts a little early, so that its first new token can be found. */
static void add_to_history(struct engine *e, const struct task *t)
{
    const size_t from = t->known - min_size(t->known, LOOKUP_MAX_MATCH);
    if (e->speculation.looks_up && !t->uncacheable && !t->cache.is_ahead &&
        t->sequence.length > t->known)
        history_add(&e->speculation.history, &t->cache.tenant, t->tokens + from, t->length - from);
}

void engine_withdraw(struct engine *e, struct task *t)
{
    if (!t->enrolled)
        return;
    if (t->cacheable) {
        commit_round(e, t);
        add_to_history(e, t);
    }
    engine_release(e, t);
    if (t->changed)
        forget_change(e, t);
    task_list_remove(&e->tasks[t->state], t);
    t->state = TASK_IDLE;
    t->enrolled = t->cacheable = t->uncacheable = false;
    t->cache.lineage = (struct lineage){0};
    t->known = 0;
}
