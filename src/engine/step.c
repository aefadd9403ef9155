#include "engine/step.h"

#include <assert.h>
#include <math.h>

#include "base/os/os.h"
#include "engine/admission.h"
#include "engine/drafting.h"
#include "engine/memory.h"

/* The last norm spreads a NaN over the whole row, so one logit tells. Rows that are not copied are
 * checked by their sampler. */
static int check_logits(const struct engine *e, struct task *t, size_t begin, size_t end)
{
    const size_t first_output = t->length - t->work.n_outputs;
    for (size_t at = max_size(begin, first_output); t->work.out && at < end; at++)
        if (!isfinite(t->work.out[(at - first_output) * e->vocabulary])) {
            t->uncacheable = true;
            return engine_fail_damaged(e, &t->work.error);
        }
    return 0;
}

static bool is_marked(const struct task *t, size_t position)
{
    for (size_t i = 0; i < t->n_marks; i++)
        if (t->marks[i] == position)
            return true;
    return false;
}

/* Caches the sequence, which has just reached `end`, if a later prompt may resume there. */
static void publish_if_wanted(struct engine *e, struct task *t, size_t end)
{
    const bool recurrent = e->model->state_bytes, shared = end == t->share_at;
    const bool ends_prompt = end == t->length && t->work.is_prompt;
    if (ends_prompt && (t->work.ends_at_mark || !recurrent))
        engine_publish(e, t, t->work.out);
    else if (shared || (end < t->length && recurrent && is_marked(t, end)))
        engine_publish(e, t, NULL);
    e->admission_due |= shared;
}

static void advance(struct engine *e, struct task *t, const struct segment *segment)
{
    const size_t end = segment->position + segment->count - t->round.n_drafts;
    const struct placed_image *p = placed_images_from(t->images, segment->position);
    assert(segment->position == t->sequence.length && end <= t->length);
    if (p && end == p->end) {
        encoding_free(t->encoding);
        t->encoding = NULL;
    }
    t->tentative = t->round.n_drafts;
    t->round.kept = 1;
    t->round.counts.drafted += t->round.n_drafts;
    if (!t->tentative)
        t->sequence.length = end;
    t->work.progress.length = max_size(t->work.progress.length, end);

    const int rc = check_logits(e, t, segment->position, end);
    publish_if_wanted(e, t, end);
    engine_note_change(e, t);
    if (rc || end == t->length)
        engine_finish(e, t, rc);
}

static void fail_pass(struct engine *e, const struct batching *b, const struct trit_error *error)
{
    engine_check_device(e);
    for (size_t i = 0; i < b->pass.batch.n_segments; i++) {
        b->tasks[i]->work.error = *error;
        b->tasks[i]->uncacheable = true;
        engine_finish(e, b->tasks[i], error->status);
    }
}

static void run_pass(struct engine *e, struct batching *b)
{
    const struct batch *batch = &b->pass.batch;
    struct trit_error error;
    b->pass.observer = drafting_observer(e, b->tasks, batch);
    e->stats.passes++;
    e->stats.rows += batch->n_rows;
    e->stats.segments += batch->n_segments;

    const double started = clock_seconds();
    if (model_forward(e->model, &b->pass, &error)) {
        fail_pass(e, b, &error);
        return;
    }
    const double verified = clock_seconds();
    drafting_ingest(e, b->tasks, &b->pass, b->memories);
    const double ingested = clock_seconds();

    for (size_t i = 0; i < batch->n_segments; i++) {
        pooling_add(&b->pooling, b->tasks[i], &batch->segments[i]);
        advance(e, b->tasks[i], &batch->segments[i]);
    }
    if (batch->n_segments == b->n_streams)
        speculation_time_pass(&e->speculation, batch->n_rows, b->n_drafts, ingested - started);
    if (b->n_drafts) {
        e->stats.rounds++;
        e->stats.verify_seconds += verified - started;
        e->stats.ingest_seconds += ingested - verified;
    }
}

bool step_run(struct engine *e, struct batching *b)
{
    assert(engine_is_owned(e) && !e->changed);
    e->admission_due |= e->wanted;
    e->wanted = 0;
    bool moved = admission_run(e);
    moved |= memory_reserve_all(e);
    memory_wait(e);
    batching_fill(b, e);
    if (b->pass.batch.n_rows)
        run_pass(e, b);
    return moved || b->encoded || b->pass.batch.n_rows;
}
