/* The turn, the handing over of work, and the loop in which waiting threads run the steps. */
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "base/system.h"
#include "engine/core.h"

static const double POLL = 0.1;   /* seconds between calls for progress, while nothing happens */
static const double GRACE = 0.01; /* for a thread to be woken on a busy machine */

/* A quarter of what the weights leave, up to 8 GiB. */
static uint64_t default_cache_bytes(const struct checkpoint *c)
{
    const uint64_t quarter = (memory_limit() - c->memory_bytes) / 4, most = (uint64_t)8 << 30;
    return quarter < most ? quarter : most;
}

int engine_init(struct engine *e, struct model *m, const struct trit_model_options *options,
                struct trit_error *err)
{
    const size_t rows = m->batch;
    e->model = m;
    e->context = options->context ? options->context : m->checkpoint->hp.context;
    e->vocabulary = m->checkpoint->hp.vocabulary;
    e->monitor = MONITOR_INIT;
    e->memory_limit = UINT64_MAX;
    e->parallel = options->parallel ? options->parallel : SIZE_MAX;
    e->tree = (struct tree){
        .model = e->model,
        .byte_limit =
            options->cache_ram ? options->cache_ram : default_cache_bytes(e->model->checkpoint),
        .token_limit = SIZE_MAX,
    };
    e->batch.sessions = calloc(rows, sizeof(struct trit_session *));
    e->batch.segments = calloc(rows, sizeof *e->batch.segments);
    e->batch.inputs = calloc(rows, sizeof *e->batch.inputs);
    e->batch.outputs = calloc(rows, sizeof *e->batch.outputs);
    if (!e->batch.sessions || !e->batch.segments || !e->batch.inputs || !e->batch.outputs)
        return fail_nomem(err);
    int rc = vision_encoder_init(&e->vision_encoder, e->model, options, err);
    if (!rc)
        rc = speculation_init(&e->speculation, e->model, options, err);
    if (!rc && options->cache_dir)
        rc = disk_open(&e->disk, e->model, options, err);
    return rc || !e->disk ? rc : saver_start(e, err);
}

void engine_free(struct engine *e)
{
    if (!e->model)
        return;
    saver_stop(e);
    disk_close(e->disk);
    tree_remove(&e->tree, (struct keys){0});
    speculation_free(&e->speculation);
    vision_encoder_free(&e->vision_encoder);
    free(e->batch.sessions);
    free(e->batch.segments);
    free(e->batch.inputs);
    free(e->batch.outputs);
    monitor_destroy(&e->monitor);
}

/* The turn. The static functions here are called inside the monitor. */

static void set_awaited(struct trit_session *s, bool awaited)
{
    s->engine->n_awaited += (size_t)awaited - (size_t)s->awaited;
    s->awaited = awaited;
}

static void take_work(struct engine *e, struct trit_session *s)
{
    if (!s->enrolled) {
        s->next = e->roster;
        e->roster = s;
        s->enrolled = true;
    }
    s->handover = HANDOVER_TAKEN;
    s->working = true;
    s->ticket = ++e->tickets;
    if (s->work.is_prompt || !s->request)
        s->request = s->ticket;
    s->cacheable |= s->work.is_prompt;
}

static void begin_turn(struct engine *e)
{
    e->busy = true;
    for (; e->incoming; e->incoming = e->incoming->next_incoming)
        take_work(e, e->incoming);
}

static void show_stats(struct engine *e)
{
    e->stats.running = e->stats.waiting = 0;
    for (const struct trit_session *s = e->roster; s; s = s->next) {
        e->stats.running += session_is_active(s);
        e->stats.waiting += !s->resident && (s->working || s->streaming);
    }
    e->stats.bytes = e->model->pool.bytes + e->tree.logit_bytes;
    e->stats.cached_bytes = tree_bytes(&e->tree);
    e->stats.cached_tokens = e->tree.tokens;
    e->stats.checkpoints = e->tree.checkpoints;
    e->stats.unsaved = saver_count_unsaved(e);
    e->shown = e->stats;
}

static void end_turn(struct engine *e, bool stalled)
{
    show_stats(e);
    for (struct trit_session *s = e->roster; s; s = s->next) {
        if (s->handover != HANDOVER_TAKEN)
            continue;
        s->shown = s->work.advance;
        if (!s->working) {
            s->handover = HANDOVER_NONE;
            set_awaited(s, s->streaming && !s->work.rc);
        }
    }
    e->busy = false;
    e->stalled = stalled && !e->incoming;
    monitor_notify(&e->monitor);
}

void turn_take(struct engine *e, struct trit_session *s)
{
    monitor_enter(&e->monitor);
    e->wanting++;
    while (e->busy)
        monitor_wait(&e->monitor, POLL);
    e->wanting--;
    if (s)
        set_awaited(s, false);
    begin_turn(e);
    monitor_leave(&e->monitor);
}

void turn_give(struct engine *e)
{
    monitor_enter(&e->monitor);
    end_turn(e, false);
    monitor_leave(&e->monitor);
}

/* Steps */

static bool lead_step(struct engine *e)
{
    /* Whoever is late for this step has lost its claim on the next. */
    for (struct trit_session *s = e->roster; s; s = s->next)
        set_awaited(s, false);
    begin_turn(e);
    monitor_leave(&e->monitor);
    const double started = clock_seconds();
    const bool moved = step_run(e);
    monitor_enter(&e->monitor);
    e->step_ended = clock_seconds();
    e->step_seconds = e->step_ended - started;
    end_turn(e, !moved);
    return moved;
}

/* How long until a step may start. A stream that missed one would wait for all of it, so it is
 * worth a fraction of a step to let the streams pick their tokens. */
static double delay(const struct engine *e)
{
    if (e->busy || e->wanting || e->stalled)
        return POLL;
    const double grace = fmin(POLL, GRACE + e->step_seconds / 4);
    return e->n_awaited ? e->step_ended + grace - clock_seconds() : 0;
}

bool engine_step(struct trit_model *model)
{
    struct engine *e = engine_of(model);
    monitor_enter(&e->monitor);
    while (e->busy)
        monitor_wait(&e->monitor, POLL);
    bool moved = lead_step(e);
    monitor_leave(&e->monitor);
    return moved;
}

void work_submit(struct trit_session *s)
{
    struct engine *e = s->engine;
    monitor_enter(&e->monitor);
    struct trit_session **link = &e->incoming;
    while (*link)
        link = &(*link)->next_incoming;
    *link = s;
    s->next_incoming = NULL;
    s->handover = HANDOVER_SUBMITTED;
    s->shown = (struct advance){0};
    set_awaited(s, false);
    e->stalled = false;
    monitor_leave(&e->monitor);
}

/* Leads a step, or waits a while for another thread's. Returns whether the work is over. */
static bool wait_once(struct trit_session *s, struct advance *advance)
{
    struct engine *e = s->engine;
    monitor_enter(&e->monitor);
    const double seconds = s->handover == HANDOVER_NONE ? 0 : delay(e);
    if (seconds > 0)
        monitor_wait(&e->monitor, seconds);
    else if (s->handover != HANDOVER_NONE)
        lead_step(e);
    const bool over = s->handover == HANDOVER_NONE;
    *advance = s->shown;
    monitor_leave(&e->monitor);
    return over;
}

static void cancel(struct trit_session *s)
{
    turn_take(s->engine, s);
    if (s->working || !s->work.rc)
        work_finish(s, fail(&s->work.error, TRIT_E_CANCELLED, "cancelled"));
    turn_give(s->engine);
}

/* The first report after admission is always of no tokens, as a progress bar expects. */
static bool report(const struct trit_progress *progress, struct advance last, struct advance now,
                   size_t length)
{
    const size_t done = now.length - now.reused, total = now.admitted ? length - now.reused : 0;
    if (now.admitted && !last.admitted && done && progress_report(progress, 0, total, NULL))
        return false;
    return !progress_report(progress, done, total, NULL);
}

void work_wait(struct trit_session *s, const struct trit_progress *progress, size_t *reused)
{
    struct advance last = {0}, now;
    double reported = clock_seconds();
    for (bool over = false; !over; last = now) {
        over = wait_once(s, &now);
        if (reused)
            *reused = now.reused;
        const bool news = now.admitted != last.admitted || now.length != last.length;
        if (!progress || (over && s->work.rc) || (!news && clock_seconds() < reported + POLL))
            continue;
        reported = clock_seconds();
        if (!report(progress, last, now, s->length)) {
            cancel(s);
            return;
        }
    }
}

void work_finish(struct trit_session *s, int rc)
{
    s->working = false;
    s->work.rc = rc;
    encoding_free(s->encoding);
    s->encoding = NULL;
    if (rc == TRIT_E_CANCELLED)
        memory_publish(s, NULL);
}

void roster_remove(struct trit_session *s)
{
    struct trit_session **link = &s->engine->roster;
    while (*link && *link != s)
        link = &(*link)->next;
    if (*link)
        *link = s->next;
}

double session_admitted_at(struct trit_session *session)
{
    monitor_enter(&session->engine->monitor);
    const double since = session->shown.since;
    monitor_leave(&session->engine->monitor);
    return since;
}

struct engine_stats engine_stats(struct trit_model *model)
{
    struct engine *e = engine_of(model);
    monitor_enter(&e->monitor);
    struct engine_stats stats = e->shown;
    for (const struct trit_session *s = e->incoming; s; s = s->next_incoming)
        stats.waiting += s->work.is_prompt;
    monitor_leave(&e->monitor);
    return stats;
}
