/* One step: a pass with a row for each stream, its drafts, and a chunk of the prompts. */
#include <math.h>

#include "base/os/os.h"
#include "engine/core.h"

enum { MIN_CHUNK = 16 };

struct step {
    struct engine *e;
    struct pass pass;
    size_t n_streams, n_drafts;
    bool looked; /* a picture has had its share of this step */
};

void step_settle(struct trit_session *s)
{
    struct engine *e = s->engine;
    struct model *m = e->model;
    if (!s->tentative)
        return;
    s->tentative = false;
    const double started = clock_seconds();
    /* If the state cannot be had, the rows are simply run again. */
    if (!page_own(&m->pool, &s->sequence.state, m->state_bytes))
        return;
    if (m->state_bytes)
        model_replay(m, s->sequence.state, s->log, s->round.kept);
    s->sequence.length += s->round.kept;
    const double seconds = clock_seconds() - started;
    e->stats.rollback_seconds += seconds;
    speculation_time_rollback(&e->speculation, seconds);
}

/* Orders in which to visit the running sessions */

typedef uint64_t rank_fn(const struct trit_session *s);

static uint64_t by_seniority(const struct trit_session *s)
{
    return s->request;
}

static uint64_t by_arrival(const struct trit_session *s)
{
    return s->ticket;
}

static uint64_t by_remaining(const struct trit_session *s)
{
    return session_remaining(s);
}

static void start_visits(struct engine *e)
{
    for (struct trit_session *s = e->roster; s; s = s->next)
        s->visited = false;
}

static bool is_stream(const struct trit_session *s)
{
    return s->work.may_draft && session_remaining(s) == 1;
}

/* The lowest that has not been visited. `only` may be NULL. */
static struct trit_session *visit(struct engine *e, rank_fn *rank,
                                  bool (*only)(const struct trit_session *))
{
    struct trit_session *best = NULL;
    for (struct trit_session *s = e->roster; s; s = s->next)
        if (s->working && s->resident && !s->visited && (!only || only(s)) &&
            (!best || rank(s) < rank(best)))
            best = s;
    if (best)
        best->visited = true;
    return best;
}

/* Filling the batch */

static void add_output(struct step *step, size_t row, float *logits)
{
    step->e->batch.outputs[step->pass.n_outputs++] = (struct output){row, logits, NULL};
}

static struct input_row input_at(const struct trit_session *s, size_t at)
{
    const struct picture *p = placed_images_from(&s->placed_images, at);
    struct input_row input = {
        .token = at < s->length ? s->tokens[at] : s->round.drafts[at - s->length],
        .place = placed_images_place(&s->placed_images, at),
    };
    if (p && p->image.position <= at)
        input.embedding = encoding_rows(s->encoding) +
                          (at - p->image.position) * s->engine->model->checkpoint->hp.embd;
    return input;
}

static void add_segment(struct step *step, struct trit_session *s, size_t count, size_t n_drafts)
{
    struct engine *e = step->e;
    struct batch *batch = &step->pass.batch;
    struct segment *segment = &e->batch.segments[batch->n_segments];
    const size_t first_output = s->length - s->work.n_outputs;
    e->batch.sessions[batch->n_segments++] = s;
    *segment = sequence_segment(&s->sequence, batch->n_rows, count + n_drafts);
    segment->log = n_drafts ? s->log : NULL;

    for (size_t at = segment->position; at < segment->position + segment->count; at++) {
        e->batch.inputs[batch->n_rows] = input_at(s, at);
        if (at >= first_output)
            add_output(step, batch->n_rows, s->work.out + (at - first_output) * e->vocabulary);
        batch->n_rows++;
    }
    s->round.n_drafts = n_drafts;
}

static bool reserve_draft_memory(struct trit_session *s, size_t count)
{
    struct engine *e = s->engine;
    const struct drafter *d = e->speculation.drafters[DRAFTER_MODEL];
    return memory_spare(e, sequence_draft_cost(&s->sequence, d, count)) &&
           !sequence_draft_reserve(e->model, &s->sequence, d, count, NULL);
}

static bool reserve_round(struct trit_session *s, size_t n_drafts)
{
    struct engine *e = s->engine;
    struct model *m = e->model;
    return memory_spare(e, sequence_reserve_cost(m, &s->sequence, 1 + n_drafts) +
                               page_own_cost(s->log, model_log_bytes(m))) &&
           page_own(&m->pool, &s->log, model_log_bytes(m)) &&
           !sequence_reserve(m, &s->sequence, 1 + n_drafts, NULL);
}

/* `rows` are in the pass for certain, and `room` more would fit. */
static size_t draft(struct step *step, struct trit_session *s, size_t rows, size_t room)
{
    struct engine *e = step->e;
    const struct drafter *d = e->speculation.drafters[DRAFTER_MODEL];
    struct draft_request request = {
        .tokens = s->tokens,
        .count = s->length,
        .place = placed_images_place(&s->placed_images, s->length - 1),
        .most = min_size(min_size(room, e->context - s->length),
                         min_size(s->round.most, e->speculation.most)),
    };
    if (!request.most || !reserve_round(s, 0))
        return 0;
    /* A drafter that has seen nothing, after a gap, sits this round out. */
    if (d && s->sequence.draft_start < s->sequence.length &&
        reserve_draft_memory(s, d->scratch_rows))
        request.memory = sequence_draft_memory(&s->sequence, 0, d->scratch_rows);
    const double started = clock_seconds();
    size_t n = speculation_draft(&e->speculation, &s->round, &request, rows);
    e->stats.draft_seconds += clock_seconds() - started;
    return n && reserve_round(s, n) ? n : 0;
}

/* Drafts ride on the time that a pass waits for its weights, and prompts leave none. */
static void add_streams(struct step *step)
{
    struct engine *e = step->e;
    size_t streams = 0, others = 0;
    for (const struct trit_session *s = e->roster; s; s = s->next)
        if (s->working && s->resident)
            *(is_stream(s) ? &streams : &others) += 1;
    /* Prompts and streams take turns at being left out of a batch that is too small. */
    const bool spare_row = others && e->stats.passes % 2;
    streams = min_size(streams, e->model->batch - spare_row);
    for (; step->n_streams < streams; step->n_streams++) {
        struct trit_session *s = visit(e, by_arrival, is_stream);
        const size_t rows = streams + step->n_drafts;
        const size_t n_drafts = others ? 0 : draft(step, s, rows, e->model->batch - rows);
        add_segment(step, s, 1, n_drafts);
        step->n_drafts += n_drafts;
    }
}

static bool another_is_looking(const struct trit_session *s)
{
    for (const struct trit_session *p = s->engine->roster; p; p = p->next)
        if (p != s && p->encoding && !encoding_done(p->encoding))
            return true;
    return false;
}

/* Whether the picture's rows are ready. One is encoded at a time, a piece in each step. */
static bool look(struct step *step, struct trit_session *s, const struct trit_image *image)
{
    if (s->encoding && encoding_done(s->encoding))
        return true;
    if (step->looked || another_is_looking(s))
        return false;
    step->looked = true;
    int rc = vision_encode(&step->e->vision_encoder, &s->encoding, image, &s->work.error);
    if (rc)
        work_finish(s, rc);
    else
        step->e->stats.images_encoded += encoding_done(s->encoding);
    return !rc && encoding_done(s->encoding);
}

static void add_prompt(struct step *step, struct trit_session *s, size_t room)
{
    const size_t at = s->sequence.length;
    const struct picture *p = placed_images_from(&s->placed_images, at);
    size_t stop = s->stop;
    if (p && p->image.position <= at && !look(step, s, &p->image))
        return;
    if (p) /* a segment goes no further than the picture that is at hand */
        stop = min_size(stop, p->image.position <= at ? p->end : p->image.position);
    add_segment(step, s, min_size(room, stop - at), 0);
}

/* Beside streams the chunk is short, since they wait for it. The oldest prompt and the shortest
 * take turns at going first, so that neither a long one nor a flood of short ones holds the other
 * up. */
static void add_prompts(struct step *step)
{
    struct engine *e = step->e;
    const struct batch *batch = &step->pass.batch;
    const size_t chunk = max_size(e->model->batch / 4, MIN_CHUNK);
    size_t rows = e->model->batch;
    if (step->n_streams)
        rows = min_size(rows, max_size(chunk, step->n_streams + chunk / 2));
    rank_fn *rank = e->stats.passes / 2 % 2 ? by_remaining : by_arrival;
    for (struct trit_session *s; batch->n_rows < rows && (s = visit(e, rank, NULL));)
        add_prompt(step, s, rows - batch->n_rows);
}

/* The pass, and what follows from it */

/* Rows that will have left the drafter's window by the end of the prompt are not shown to it. */
static bool feeds_drafter(const struct engine *e, size_t i)
{
    const struct drafter *d = e->speculation.drafters[DRAFTER_MODEL];
    const struct segment *segment = &e->batch.segments[i];
    const struct trit_session *s = e->batch.sessions[i];
    return d && d->ingest && s->round.most &&
           (!d->window || segment->position + segment->count + d->window >= s->length);
}

static void ingest(struct engine *e, size_t i)
{
    struct drafter *d = e->speculation.drafters[DRAFTER_MODEL];
    const struct segment *segment = &e->batch.segments[i];
    struct trit_session *s = e->batch.sessions[i];
    if (feeds_drafter(e, i) && reserve_draft_memory(s, segment->count)) {
        struct draft_memory memory =
            sequence_draft_memory(&s->sequence, segment->row, segment->count);
        if (!d->ingest(d, e->batch.inputs, &memory, 1, NULL))
            return;
    }
    if (d && d->ingest)
        sequence_draft_restart(e->model, &s->sequence, segment->position + segment->count);
}

/* The last norm spreads a NaN over the whole row. */
static int check_logits(struct trit_session *s, size_t begin, size_t end)
{
    const struct engine *e = s->engine;
    const size_t first_output = s->length - s->work.n_outputs;
    for (size_t at = max_size(begin, first_output); at < end; at++)
        if (!isfinite(s->work.out[(at - first_output) * e->vocabulary])) {
            s->uncacheable = true;
            return fail(
                &s->work.error, TRIT_E_FORMAT,
                "%s: damaged: its weights give results that are not numbers; download it again",
                e->model->checkpoint->path);
        }
    return 0;
}

static bool is_marked(const struct work *w, size_t position)
{
    for (size_t i = 0; i < w->n_marks; i++)
        if (w->marks[i] == position)
            return true;
    return false;
}

static void advance(struct trit_session *s, const struct segment *segment)
{
    struct work *w = &s->work;
    const bool recurrent = s->engine->model->state_bytes;
    const size_t end = segment->position + segment->count - s->round.n_drafts;
    const struct picture *p = placed_images_from(&s->placed_images, segment->position);
    if (p && end == p->end) {
        encoding_free(s->encoding);
        s->encoding = NULL;
    }
    s->tentative = s->round.n_drafts;
    s->round.kept = 1;
    s->round.counts.drafted += s->round.n_drafts;
    if (!s->tentative)
        s->sequence.length = end;
    w->advance.length = max_size(w->advance.length, end);

    int rc = check_logits(s, segment->position, end);
    if (end < s->length && recurrent && is_marked(w, end))
        memory_publish(s, NULL);
    if (end == s->length && w->is_prompt && (w->ends_at_mark || !recurrent))
        memory_publish(s, w->out);
    if (rc || end == s->length)
        work_finish(s, rc);
}

static void run_pass(struct step *step)
{
    struct engine *e = step->e;
    const struct batch *batch = &step->pass.batch;
    struct trit_error error;
    for (size_t i = 0; i < batch->n_segments; i++)
        if (feeds_drafter(e, i))
            step->pass.observer = e->speculation.drafters[DRAFTER_MODEL]->observer;

    const double started = clock_seconds();
    const int rc = model_forward(e->model, &step->pass, &error);
    const double verified = clock_seconds();
    for (size_t i = 0; !rc && i < batch->n_segments; i++)
        ingest(e, i);
    const double ingested = clock_seconds();

    for (size_t i = 0; i < batch->n_segments; i++) {
        struct trit_session *s = e->batch.sessions[i];
        if (!rc) {
            advance(s, &batch->segments[i]);
            continue;
        }
        s->work.error = error;
        s->uncacheable = true;
        work_finish(s, rc);
    }
    if (!rc && batch->n_segments == step->n_streams)
        speculation_time_pass(&e->speculation, batch->n_rows, step->n_drafts, ingested - started);
    e->stats.passes++;
    e->stats.rows += batch->n_rows;
    e->stats.segments += batch->n_segments;
    if (step->n_drafts) {
        e->stats.rounds++;
        e->stats.verify_seconds += verified - started;
        e->stats.ingest_seconds += ingested - verified;
    }
}

bool step_run(struct engine *e)
{
    struct step step = {
        .e = e,
        .pass = {.batch.segments = e->batch.segments,
                 .inputs = e->batch.inputs,
                 .outputs = e->batch.outputs},
    };
    for (struct trit_session *s = e->roster; s; s = s->next)
        if (s->working)
            step_settle(s);
    bool moved = admit_sessions(e);

    start_visits(e);
    for (struct trit_session *s; (s = visit(e, by_seniority, NULL));)
        moved |= !memory_reserve(s);

    start_visits(e);
    add_streams(&step);
    add_prompts(&step);
    if (step.pass.batch.n_rows)
        run_pass(&step);
    return moved || step.looked || step.pass.batch.n_rows;
}
