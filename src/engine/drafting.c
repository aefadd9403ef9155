#include "engine/drafting.h"

#include <assert.h>

#include "base/os/os.h"
#include "engine/memory.h"

static struct drafter *model_drafter(const struct engine *e)
{
    return e->speculation.drafter;
}

static bool reserve_draft_memory(struct engine *e, struct task *t, size_t count)
{
    const struct drafter *d = model_drafter(e);
    const uint64_t cost = sequence_draft_cost(&t->sequence, d, count);
    const bool taken = t->cache.is_ahead ? memory_take_ahead(e, cost) : memory_take_spare(e, cost);
    const bool reserved = taken && !sequence_draft_reserve(e->model, &t->sequence, d, count, NULL);
    engine_account(e);
    return reserved;
}

static bool reserve_round(struct engine *e, struct task *t, size_t n_drafts)
{
    struct model *m = e->model;
    const uint64_t cost =
        sequence_reserve_cost(m, &t->sequence, 1 + n_drafts) + sequence_log_cost(m, t->log);
    const bool reserved = memory_take_spare(e, cost) && sequence_log_reserve(m, &t->log) &&
                          !sequence_reserve(m, &t->sequence, 1 + n_drafts, NULL);
    engine_account(e);
    return reserved;
}

/* Proposing */

static size_t most_drafts(const struct engine *e, const struct task *t, size_t room)
{
    return min_size(min_size(room, e->context - t->length),
                    min_size(t->round.most, e->speculation.most));
}

/* The result's `most` is 0 if the stream cannot have drafts. */
static struct draft_request request_for(struct engine *e, struct task *t, size_t room)
{
    const struct drafter *d = model_drafter(e);
    const size_t most = most_drafts(e, t, room);
    if (!most || !reserve_round(e, t, 0))
        return (struct draft_request){0};
    struct draft_request request = {
        .tokens = t->tokens,
        .count = t->length,
        .place = placed_images_place(t->images, t->length - 1),
        .most = most,
    };
    /* A drafter that has seen no position since it was restarted is not asked. */
    if (d && t->sequence.draft_start < t->sequence.length &&
        reserve_draft_memory(e, t, d->scratch_rows))
        request.memory = sequence_draft_memory(&t->sequence, 0, d->scratch_rows);
    return request;
}

void drafting_propose(struct engine *e, struct task *const *streams, size_t count, size_t rows)
{
    struct draft_request requests[LOGIT_ROWS];
    struct draft_round *rounds[LOGIT_ROWS];
    bool planned[LOGIT_ROWS];
    size_t n_asking = 0, expected = count, taken = count;
    assert(count <= rows && rows <= LOGIT_ROWS);
    const double started = clock_seconds();
    for (size_t i = 0; i < count; i++) {
        struct draft_request request = request_for(e, streams[i], rows - expected);
        const struct tenant *tenant = streams[i]->recalls ? &streams[i]->cache.tenant : NULL;
        planned[i] = request.most;
        if (planned[i])
            request.most =
                speculation_plan(&e->speculation, &streams[i]->round, &request, tenant, expected);
        if (!request.most)
            continue;
        expected += request.most;
        rounds[n_asking] = &streams[i]->round;
        requests[n_asking++] = request;
    }
    if (n_asking)
        speculation_propose(&e->speculation, rounds, requests, n_asking);

    for (size_t i = 0; i < count; i++) {
        struct task *t = streams[i];
        const size_t most = planned[i] ? most_drafts(e, t, rows - taken) : 0;
        const size_t n = speculation_choose(&e->speculation, &t->round, most, taken);
        t->round.n_drafts = n && reserve_round(e, t, n) ? n : 0;
        taken += t->round.n_drafts;
    }
    e->stats.draft_seconds += clock_seconds() - started;
}

/* Ingesting */

/* Rows that will have left the drafter's window by the end of the prompt are not shown to it. */
static bool feeds_drafter(const struct engine *e, const struct task *t, const struct segment *s)
{
    const struct drafter *d = model_drafter(e);
    return d && d->ingest && t->round.most &&
           (!d->window || s->position + s->count + d->window >= t->length);
}

const struct observer *drafting_observer(const struct engine *e, struct task *const *tasks,
                                         const struct batch *batch)
{
    for (size_t i = 0; i < batch->n_segments; i++)
        if (feeds_drafter(e, tasks[i], &batch->segments[i]))
            return model_drafter(e)->observer;
    return NULL;
}

static void leave_gap(struct engine *e, struct task *t, const struct segment *s)
{
    sequence_draft_restart(e->model, &t->sequence, s->position + s->count);
}

void drafting_ingest(struct engine *e, struct task *const *tasks, const struct pass *pass,
                     struct draft_memory *memories)
{
    struct drafter *d = model_drafter(e);
    const struct batch *batch = &pass->batch;
    size_t count = 0;
    if (!d || !d->ingest)
        return;
    for (size_t i = 0; i < batch->n_segments; i++) {
        const struct segment *s = &batch->segments[i];
        if (feeds_drafter(e, tasks[i], s) && reserve_draft_memory(e, tasks[i], s->count))
            memories[count++] = sequence_draft_memory(&tasks[i]->sequence, s->row, s->count);
        else
            leave_gap(e, tasks[i], s);
    }
    if (count && d->ingest(d, pass->inputs, memories, count, NULL))
        for (size_t i = 0; i < batch->n_segments; i++)
            leave_gap(e, tasks[i], &batch->segments[i]);
}
