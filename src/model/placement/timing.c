#include "model/placement/timing.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "model/sequence.h"

enum {
    /* One run may be held up by another program, so a few are worth several budgets. */
    LEAST_RUNS = 3,
    PATIENCE = 3,
    TOP_K = 40,
    TIMED_BYTES = 96 << 20, /* Fewer weights would stay in a cache, as a whole model does not. */
    LEAST_VOCABULARY = 64,
    FIRST_BATCH = 8,
    BATCH_GROWTH = 4,
};

/* Each measurement of layers takes this long, and no batch follows one that took longer. */
static const double LAYER_BUDGET = 0.04;

int time_best(timed_work *work, void *job, double budget, double *seconds, struct trit_error *err)
{
    int rc = work(job, err);
    const double start = clock_seconds();
    *seconds = INFINITY;
    double before = start;
    for (size_t runs = 0; !rc && before - start < (runs < LEAST_RUNS ? PATIENCE : 1) * budget;
         runs++) {
        rc = work(job, err);
        const double now = clock_seconds();
        *seconds = fmin(*seconds, fmax(now - before, 1e-9));
        before = now;
    }
    return rc;
}

struct round_trip {
    struct backend *b;
    struct buffer *word;
};

static int read_word(void *job, struct trit_error *err)
{
    const struct round_trip *r = job;
    r->b->read(r->b, &(float){0}, r->word, 0, sizeof(float));
    return r->b->finish(r->b, err);
}

int time_round_trip(struct backend *b, double budget, double *seconds, struct trit_error *err)
{
    struct round_trip r = {b, b->buffer_new(b, sizeof(float))};
    const int rc = r.word ? time_best(read_word, &r, budget, seconds, err) : fail_nomem(err);
    b->buffer_free(b, r.word);
    return rc;
}

/* A pass */

/* The same pass runs again and again, since its sequences never grow. */
struct rehearsal {
    struct model *m;
    struct pass pass;
    struct sequence sequences[LOGIT_ROWS];
    struct page *logs[LOGIT_ROWS];
    struct segment segments[LOGIT_ROWS];
    struct output outputs[LOGIT_ROWS];
    struct selection selections[LOGIT_ROWS];
    struct ranked tops[LOGIT_ROWS][TOP_K];
    struct input_row inputs[];
};

/* A pass whose stream is watched runs its last layer whole, as it does the others. */
static void watch_nothing(void *user, const struct stage *s, size_t layers, size_t n_rows)
{
    (void)user, (void)s, (void)layers, (void)n_rows;
}

/* Memory that was never written may all be one page of zeros, which is read too fast. These bytes
 * are small values in every format of KV. */
static int fill_past(struct model *m, const struct sequence *s, struct trit_error *err)
{
    void *bytes = malloc(m->page_bytes);
    if (!bytes)
        return fail_nomem(err);
    memset(bytes, 0x21, m->page_bytes);
    for (size_t i = 0; i < s->length / KV_PAGE; i++)
        page_write(&m->pool, s->kv.pages[i], 0, bytes, m->page_bytes);
    free(bytes);
    return 0;
}

static void add_output(struct rehearsal *r, size_t row)
{
    const size_t i = r->pass.n_outputs++;
    r->selections[i] = (struct selection){.top = r->tops[i], .k = TOP_K};
    r->outputs[i] = (struct output){.row = row, .selection = &r->selections[i]};
}

static int add_stream(struct rehearsal *r, const struct timed_pass *p, struct trit_error *err)
{
    struct batch *batch = &r->pass.batch;
    const size_t i = batch->n_segments++;
    struct sequence *s = &r->sequences[i];
    const int rc = sequence_reserve(r->m, s, p->depth + p->rows, err);
    if (rc)
        return rc;
    if (p->logits == LOGITS_ALL && p->rows > 1 && !sequence_log_reserve(r->m, &r->logs[i]))
        return fail_nomem(err);
    s->length = p->depth;
    r->segments[i] = sequence_segment(s, batch->n_rows, p->rows);
    r->segments[i].log = r->logs[i];
    for (size_t j = 0; j < p->rows; j++, batch->n_rows++) {
        const size_t token = batch->n_rows % r->m->checkpoint->hp.vocabulary;
        r->inputs[batch->n_rows] =
            (struct input_row){.token = (int32_t)token, .place = text_place(p->depth + j)};
        if (p->logits == LOGITS_ALL || (p->logits == LOGITS_LAST && j + 1 == p->rows))
            add_output(r, batch->n_rows);
    }
    return p->depth ? fill_past(r->m, s, err) : 0;
}

static int rehearse(void *job, struct trit_error *err)
{
    const struct rehearsal *r = job;
    return model_forward(r->m, &r->pass, err);
}

int time_pass(struct model *m, const struct timed_pass *pass, double budget, double *seconds,
              struct trit_error *err)
{
    static const struct observer watcher = {.stream = watch_nothing};
    const size_t n_rows = pass->streams * pass->rows;
    assert(n_rows <= m->batch);
    assert((pass->logits == LOGITS_ALL ? n_rows : pass->streams) <= LOGIT_ROWS);
    struct rehearsal *r = calloc(1, sizeof *r + n_rows * sizeof *r->inputs);
    if (!r)
        return fail_nomem(err);
    r->m = m;
    r->pass = (struct pass){.batch.segments = r->segments,
                            .inputs = r->inputs,
                            .outputs = r->outputs,
                            .observer = pass->logits == LOGITS_NONE ? &watcher : NULL};
    int rc = 0;
    for (size_t i = 0; !rc && i < pass->streams; i++)
        rc = add_stream(r, pass, err);
    if (!rc)
        rc = model_finish(m, err);
    if (!rc)
        rc = time_best(rehearse, r, budget, seconds, err);
    for (size_t i = 0; i < pass->streams; i++) {
        page_drop(&m->pool, &r->logs[i]);
        sequence_free(m, &r->sequences[i]);
    }
    free(r);
    return rc;
}

/* Layers */

/* A hybrid keeps a layer of each kind. */
static struct model_shape few_layers_of(const struct model_shape *shape)
{
    const struct packing_info *p = packing_info(shape->packing);
    const double bytes =
        model_shape_layer_weights(shape) * (double)p->block_bytes / (double)p->block_values;
    const size_t wanted = max_size((size_t)ceil(TIMED_BYTES / bytes), shape->gdn_dim ? 2 : 1);
    struct model_shape few = *shape;
    few.layers = min_size(shape->layers, wanted);
    few.vocabulary = LEAST_VOCABULARY;
    return few;
}

/* Gives the time of a whole pass, and lowers *each to that of one row in one layer. */
static int time_rows(struct model *m, size_t rows, double round_trip, double *each, double *seconds,
                     struct trit_error *err)
{
    const struct timed_pass pass = {.streams = 1, .rows = rows};
    const int rc = time_pass(m, &pass, LAYER_BUDGET, seconds, err);
    const double work = fmax(*seconds - round_trip, *seconds / 2);
    *each = fmin(*each, work / (double)(rows * m->checkpoint->hp.layers));
    return rc;
}

/* Batches grow while they are quick, so a slow device is not given one that would take long. */
static int time_loaded(struct layer_times *out, struct model *m, struct trit_error *err)
{
    double seconds = 0;
    *out = (struct layer_times){.decode = INFINITY};
    int rc = time_round_trip(m->backend, LAYER_BUDGET / 10, &out->round_trip, err);
    if (!rc)
        rc = time_rows(m, 1, out->round_trip, &out->decode, &seconds, err);
    out->prefill = out->decode;
    seconds /= BATCH_GROWTH; /* One row says little about a batch, so it may have taken longer. */
    for (size_t rows = FIRST_BATCH; !rc && rows <= m->batch; rows *= BATCH_GROWTH)
        if (seconds < LAYER_BUDGET)
            rc = time_rows(m, rows, out->round_trip, &out->prefill, &seconds, err);
    return rc;
}

int time_layers(struct layer_times *out, const struct model_shape *shape,
                const struct model_kernels *kernels, const struct trit_model_options *options,
                struct trit_error *err)
{
    const struct model_shape few = few_layers_of(shape);
    const struct trit_model_options whole = {.device = options->device,
                                             .threads = options->threads,
                                             .context = KV_PAGE,
                                             .speculation = TRIT_SPEC_OFF,
                                             .gpu_layers = few.layers};
    struct checkpoint *c = NULL;
    struct model *m = NULL;
    int rc = random_model_open(&c, &few, err);
    if (!rc)
        rc = model_load_on(&m, c, &whole, NULL, kernels, err);
    if (!rc)
        rc = time_loaded(out, m, err);
    model_free(m);
    random_model_close(c);
    return rc;
}
