/* Choosing among the variants of a driver's kernels. Each is tried on a small layer, and kept if it
 * gives the plain kernels' bits in less time. Since the bits are the same, the choice may differ
 * from one start to the next. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "compute/check/trial.h"
#include "compute/gpu/gpu.h"

enum { BLOCK = 1024, WIDTH = 2 * BLOCK, ROUNDS = 4 };

/* A rotated ternary projection, which is most of a Bonsai's work. */
struct layer_trial {
    struct trial trial;
    struct rotation rotation;
    struct linear weights;
    struct projection op;
    struct tuning_size size;
};

struct timing {
    double token, batch; /* seconds */
};

static void make_layer(struct layer_trial *l)
{
    struct trial *t = &l->trial;
    trial_reserve(t, (struct workload){.rows = l->size.tokens, .width = WIDTH});
    l->rotation = (struct rotation){trial_vector(t, WIDTH, FILL_SIGNS), BLOCK};
    l->weights.rotation = &l->rotation;
    l->op = (struct projection){.n_products = 1, .eps = 0.01f};
    l->op.in = trial_rows(t, WIDTH, l->size.tokens, FILL_CENTRED);
    l->op.norm = trial_vector(t, WIDTH, FILL_NEAR_ONE);
    l->op.products[0] = (struct product){
        .weights = &l->weights, .out = trial_rows(t, l->size.rows, l->size.tokens, FILL_CENTRED)};
    if (!t->rc)
        t->rc = random_matrix(t->b, &l->weights.matrix, PACK_PQ2_0, WIDTH, l->size.rows, 1, t->err);
}

/* The working memory goes too, so that the model starts with what its plan counts on. */
static void free_layer(struct gpu *g, struct layer_trial *l)
{
    for (size_t i = 0; i < l->trial.n_buffers; i++)
        gpu_release(l->trial.buffers[i]);
    if (l->weights.matrix)
        gpu_release(l->weights.matrix->slabs);
    for (enum scratch which = 0; which < SCRATCH_COUNT; which++) {
        gpu_release(g->scratch[which]);
        g->scratch[which] = NULL;
    }
    g->workload = (struct workload){0};
    bytes_free(&l->trial.results);
}

/* Appends the results for a batch and for one token. Earlier ones are wiped first, so that a kernel
 * which writes nothing cannot pass. */
static void keep_results(struct gpu *g, struct layer_trial *l)
{
    const struct rows out = l->op.products[0].out;
    const size_t counts[] = {l->size.tokens, 1};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const struct buffer *inputs = g->scratch[SCRATCH_INPUTS];
        gpu_copy(&g->backend, g->scratch[SCRATCH_INPUTS], 0, NULL, 0, inputs->bytes);
        gpu_copy(&g->backend, out.buffer, 0, NULL, 0, out.buffer->bytes);
        gpu_project(&g->backend, &l->op, counts[i]);
        trial_keep(&l->trial, out, counts[i]);
    }
}

/* The trial's results are those of the plain kernels, before and after. */
static bool gives_plain_bits(struct gpu *g, struct layer_trial *l)
{
    struct bytes *results = &l->trial.results;
    const size_t size = results->size;
    keep_results(g, l);
    const bool same = !results->failed && !memcmp(results->data, results->data + size, size);
    results->size = size;
    return same;
}

static double seconds_for(struct gpu *g, const struct layer_trial *l, size_t tokens, size_t times)
{
    const double start = clock_seconds();
    for (size_t i = 0; i < times; i++)
        gpu_project(&g->backend, &l->op, tokens);
    gpu_submit(g);
    return (clock_seconds() - start) / (double)times;
}

static void time_round(struct gpu *g, const struct layer_trial *l, struct timing *best)
{
    best->token = fmin(best->token, seconds_for(g, l, 1, l->size.repeats));
    best->batch = fmin(best->batch, seconds_for(g, l, l->size.tokens, 1));
}

/* The two sets take turns, because a GPU's clock is still rising at this point. */
static void try_variant(struct gpu *g, struct layer_trial *l, size_t number)
{
    const unsigned without = g->variants, with = without | 1u << number;
    const char *name = g->driver->variant_names[number];
    const size_t used = strlen(g->facts.variants), room = sizeof g->facts.variants - used;
    char *report = g->facts.variants + used;
    g->variants = with;
    if (!gives_plain_bits(g, l) || g->variants != with) {
        snprintf(report, room, "%s: dropped, as it %s. ", name,
                 g->variants != with ? "does not compile" : "computes wrongly");
        g->variants = without;
        return;
    }
    struct timing before = {INFINITY, INFINITY}, after = before;
    for (size_t round = 0; round < ROUNDS; round++) {
        g->variants = without;
        time_round(g, l, &before);
        g->variants = with;
        time_round(g, l, &after);
    }
    const bool faster = after.token * after.batch < before.token * before.batch;
    g->variants = faster ? with : without;
    snprintf(report, room, "%s: %s; %.1f us for %.1f with one token, %.0f for %.0f with %zu. ",
             name, faster ? "in use" : "slower", after.token * 1e6, before.token * 1e6,
             after.batch * 1e6, before.batch * 1e6, l->size.tokens);
}

int gpu_tune(struct gpu *g, struct tuning_size size, struct trit_error *err)
{
    const unsigned offered = g->variants;
    struct layer_trial l = {.trial = {.b = &g->backend, .err = err}, .size = size};
    g->variants = 0;
    make_layer(&l);
    if (!l.trial.rc)
        keep_results(g, &l);
    for (size_t i = 0; !l.trial.rc && !l.trial.results.failed && offered >> i; i++)
        if (offered >> i & 1)
            try_variant(g, &l, i);
    const int rc = !l.trial.rc && l.trial.results.failed ? fail_nomem(err) : l.trial.rc;
    free_layer(g, &l);
    return rc ? rc : g->backend.finish(&g->backend, err);
}
