#include "engine/batching.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/drafting.h"

enum { MIN_CHUNK = 16 };

int batching_init(struct batching *b, struct model *m, struct trit_error *err)
{
    b->tasks = calloc(m->batch, sizeof(struct task *));
    b->segments = calloc(m->batch, sizeof *b->segments);
    b->inputs = calloc(m->batch, sizeof *b->inputs);
    b->wanted = calloc(m->batch, sizeof *b->wanted);
    b->memories = calloc(m->batch, sizeof *b->memories);
    if (!b->tasks || !b->segments || !b->inputs || !b->wanted || !b->memories)
        return fail_nomem(err);
    const int rc = pooling_init(&b->pooling, m, err);
    return rc ? rc : outputs_init(&b->outputs, m, err);
}

void batching_free(struct batching *b)
{
    free(b->tasks);
    free(b->segments);
    free(b->inputs);
    free(b->wanted);
    free(b->memories);
    outputs_free(&b->outputs);
    pooling_free(&b->pooling);
}

/* Segments */

static struct input_row input_at(const struct engine *e, const struct task *t, size_t at)
{
    const struct placed_image *p = placed_images_from(t->images, at);
    struct input_row input = {
        .token = at < t->length ? t->tokens[at] : t->round.drafts[at - t->length],
        .place = placed_images_place(t->images, at),
    };
    if (p && p->image.position <= at)
        input.embedding =
            encoding_rows(t->encoding) + (at - p->image.position) * e->model->checkpoint->hp.embd;
    return input;
}

/* The batch's next row is to give the task's output of this number. */
static void add_output(struct batching *b, const struct engine *e, struct task *t, size_t number)
{
    struct work *w = &t->work;
    const size_t index = b->pass.n_outputs++, row = b->pass.batch.n_rows;
    assert(index < b->most_outputs);
    if (!number)
        w->first_output = index;
    b->wanted[index] = w->out
                           ? (struct output){.row = row, .logits = w->out + number * e->vocabulary}
                           : outputs_request(&b->outputs, index, row, w->needs);
}

/* The segment has `count` of the task's tokens, and then its round's drafts. */
static void add_segment(struct batching *b, const struct engine *e, struct task *t, size_t count)
{
    struct batch *batch = &b->pass.batch;
    struct segment *segment = &b->segments[batch->n_segments];
    const size_t first_output = t->length - t->work.n_outputs;
    assert(count && count <= task_remaining(t) && !t->tentative);
    assert(!sequence_reserve_cost(e->model, &t->sequence, count + t->round.n_drafts));
    b->tasks[batch->n_segments++] = t;
    *segment = sequence_segment(&t->sequence, batch->n_rows, count + t->round.n_drafts);
    segment->log = t->round.n_drafts ? t->log : NULL;
    for (size_t at = segment->position; at < segment->position + segment->count; at++) {
        b->inputs[batch->n_rows] = input_at(e, t, at);
        if (at >= first_output)
            add_output(b, e, t, at - first_output);
        batch->n_rows++;
    }
    assert(batch->n_rows <= e->model->batch);
}

/* Streams */

/* A stream goes to the back of the list with each token, so those that are left out of a full batch
 * lead the next. */
static void add_streams(struct batching *b, struct engine *e, size_t rows, bool may_draft)
{
    for (struct task *t = e->tasks[TASK_RUNNING].first; t && b->n_streams < rows; t = t->next)
        if (task_is_ready(t) && task_is_stream(t))
            b->tasks[b->n_streams++] = t;
    if (may_draft && e->speculation.most)
        drafting_propose(e, b->tasks, b->n_streams, rows);
    for (size_t i = 0; i < b->n_streams; i++) {
        b->n_drafts += b->tasks[i]->round.n_drafts;
        add_segment(b, e, b->tasks[i], 1);
    }
}

/* Prompts */

static bool another_is_encoding(const struct engine *e, const struct task *t)
{
    for (const struct task *p = e->tasks[TASK_RUNNING].first; p; p = p->next)
        if (p != t && p->encoding && !encoding_done(p->encoding) && task_is_ready(p))
            return true;
    return false;
}

/* Returns whether the image's rows are ready. One is encoded at a time, a piece in each step. */
static bool encode(struct batching *b, struct engine *e, struct task *t,
                   const struct trit_image *image)
{
    if (t->encoding && encoding_done(t->encoding))
        return true;
    if (b->encoded || (!t->encoding && another_is_encoding(e, t)) ||
        !vision_encoder_prepare(&e->vision_encoder, e->cache))
        return false;
    b->encoded = true;
    const int rc = vision_encode(&e->vision_encoder, &t->encoding, image, &t->work.error);
    if (rc) {
        engine_check_device(e);
        engine_finish(e, t, rc);
    }
    const bool done = t->encoding && encoding_done(t->encoding);
    e->stats.images_encoded += done;
    return done;
}

/* A segment ends where the sequence is to be cached, and where the outputs run out. */
static size_t next_stop(const struct batching *b, const struct engine *e, const struct task *t)
{
    const size_t at = t->sequence.length;
    const size_t first_output = max_size(at, t->length - t->work.n_outputs);
    size_t stop = min_size(t->length, first_output + b->most_outputs - b->pass.n_outputs);
    if (t->cache.is_ahead)
        stop = min_size(stop, max_size(at, t->work.stop_at));
    if (t->share_at > at)
        stop = min_size(stop, t->share_at);
    for (size_t i = 0; e->model->state_bytes && t->cacheable && i < t->n_marks; i++)
        if (t->marks[i] > at)
            stop = min_size(stop, t->marks[i]);
    return stop;
}

static void add_prompt(struct batching *b, struct engine *e, struct task *t, size_t room)
{
    const size_t at = t->sequence.length;
    const struct placed_image *p = placed_images_from(t->images, at);
    size_t stop = next_stop(b, e, t);
    if (stop == at || (p && p->image.position <= at && !encode(b, e, t, &p->image)))
        return;
    if (p) /* A segment goes no further than the image that is at hand. */
        stop = min_size(stop, p->image.position <= at ? p->end : p->image.position);
    add_segment(b, e, t, min_size(room, stop - at));
}

static struct task *next_prompt(struct engine *e, bool shortest)
{
    struct task *best = NULL;
    for (struct task *t = e->tasks[TASK_RUNNING].first; t; t = t->next)
        if (!t->batched && (!best || (shortest && task_remaining(t) < task_remaining(best))))
            best = t;
    if (best)
        best->batched = true;
    return best;
}

/* Beside streams the chunk is short, since they wait for it. The oldest prompt and the shortest
 * alternate at going first, so that neither a long one nor a flood of short ones holds the other
 * up. */
static void add_prompts(struct batching *b, struct engine *e)
{
    const struct batch *batch = &b->pass.batch;
    const size_t chunk = max_size(e->model->batch / 4, MIN_CHUNK);
    size_t rows = e->model->batch;
    if (b->n_streams)
        rows = min_size(rows, max_size(chunk, b->n_streams + chunk / 2));
    const bool shortest = e->stats.passes / 2 % 2;
    for (struct task *t; batch->n_rows < rows && (t = next_prompt(e, shortest));)
        add_prompt(b, e, t, rows - batch->n_rows);
}

void batching_fill(struct batching *b, struct engine *e)
{
    bool has_prompts = false;
    b->pass =
        (struct pass){.batch.segments = b->segments, .inputs = b->inputs, .outputs = b->wanted};
    b->n_streams = b->n_drafts = 0;
    b->encoded = false;
    b->most_outputs = e->model->batch;
    for (struct task *t = e->tasks[TASK_RUNNING].first; t; t = t->next) {
        t->round.n_drafts = 0;
        t->batched = !task_is_ready(t) || task_is_stream(t);
        has_prompts |= !t->batched;
        if (!t->work.out) /* Its logits must stay readable. */
            b->most_outputs = e->model->logit_rows;
    }
    /* Every other pass keeps a row for the prompts, which streams could otherwise crowd out. Drafts
     * use the time in which a pass waits for its weights, and prompts leave none of that. */
    const size_t kept_row = has_prompts && e->stats.passes % 2;
    add_streams(b, e, e->model->logit_rows - kept_row, !has_prompts);
    add_prompts(b, e);
    if (!b->pass.batch.n_rows) /* The prompts are waiting for an image, and left that row empty. */
        add_streams(b, e, kept_row, false);
    pooling_request(&b->pooling, b->tasks, &b->pass);
}
