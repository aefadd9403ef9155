/* Nothing here sorts or copies the logits. One pass finds the peak of each block of them; every
 * filter then only raises a floor, and later passes skip the blocks that lie below it. A block that
 * holds a biased or penalised token is read from a private copy. */
#include "engine/sample/sampler.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK = 64, LANES = 4 };

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef uint32_t masks __attribute__((vector_size(4 * LANES)));

/* A million tokens this far below the best have together a probability of 1e-7. */
static const float NEGLIGIBLE = 30;

struct sampler {
    struct sampling settings;
    size_t vocabulary, n_blocks;

    /* By token. Only the entries of patched blocks are ever touched. */
    float *bias;
    uint32_t *uses; /* in the penalties' window */
    float *patched;

    /* By block. */
    uint32_t *patches;  /* how many reasons there are to patch it */
    const float **rows; /* its logits in this pick */
    float *peaks;
    double *cumulative; /* weights of the peaks */

    int32_t *window; /* a ring; NULL if no token ever leaves it */
    size_t window_size, accepted;
    float *heap; /* top_k values; NULL if top-k is off */
    float top;   /* the best logit of this pick */
};

static bool has_penalties(const struct sampling *s)
{
    return s->penalty_last_n &&
           (s->repeat_penalty != 1 || s->presence_penalty != 0 || s->frequency_penalty != 0);
}

static bool allocate(struct sampler *s, size_t context)
{
    size_t padded = s->n_blocks * BLOCK;
    s->bias = calloc(padded, sizeof *s->bias);
    s->uses = calloc(padded, sizeof *s->uses);
    s->patched = calloc(padded, sizeof *s->patched);
    s->patches = calloc(s->n_blocks, sizeof *s->patches);
    s->rows = calloc(s->n_blocks, sizeof *s->rows);
    s->peaks = calloc(s->n_blocks, sizeof *s->peaks);
    s->cumulative = calloc(s->n_blocks, sizeof *s->cumulative);
    bool ok =
        s->bias && s->uses && s->patched && s->patches && s->rows && s->peaks && s->cumulative;

    int last_n = s->settings.penalty_last_n, top_k = s->settings.top_k;
    if (ok && has_penalties(&s->settings) && last_n > 0 && (size_t)last_n < context) {
        s->window_size = (size_t)last_n;
        s->window = calloc(s->window_size, sizeof *s->window);
        ok = s->window;
    }
    if (ok && top_k > 0 && (size_t)top_k < s->vocabulary) {
        s->heap = calloc((size_t)top_k, sizeof *s->heap);
        ok = s->heap;
    }
    return ok;
}

static bool is_token(const struct sampler *s, int32_t token)
{
    return token >= 0 && (size_t)token < s->vocabulary;
}

static int add_biases(struct sampler *s, struct trit_error *err)
{
    for (size_t i = 0; i < s->settings.n_biases; i++) {
        struct logit_bias b = s->settings.biases[i];
        if (!is_token(s, b.token))
            return fail(err, TRIT_E_ARGUMENT, "logit bias: token %d is not between 0 and %zu",
                        b.token, s->vocabulary - 1);
        s->bias[b.token] += b.bias;
        s->patches[b.token / BLOCK]++;
    }
    return 0;
}

int sampler_new(struct sampler **out, const struct sampling *settings, size_t vocabulary,
                size_t context, struct trit_error *err)
{
    int rc = sampling_check(settings, err);
    if (rc)
        return rc;
    struct sampler *s = calloc(1, sizeof *s);
    if (!s)
        return fail_nomem(err);
    s->settings = *settings;
    s->vocabulary = vocabulary;
    s->n_blocks = ceil_div(vocabulary, BLOCK);
    rc = allocate(s, context) ? add_biases(s, err) : fail_nomem(err);
    if (rc) {
        sampler_free(s);
        return rc;
    }
    s->patches[s->n_blocks - 1]++; /* its copy is padded */
    *out = s;
    return 0;
}

void sampler_free(struct sampler *s)
{
    if (!s)
        return;
    free(s->bias);
    free(s->uses);
    free(s->patched);
    free(s->patches);
    free(s->rows);
    free(s->peaks);
    free(s->cumulative);
    free(s->window);
    free(s->heap);
    free(s);
}

void sampler_forbid(struct sampler *s, int32_t token)
{
    if (is_token(s, token)) {
        s->bias[token] = -INFINITY;
        s->patches[token / BLOCK]++;
    }
}

void sampler_accept(struct sampler *s, int32_t token)
{
    if (!has_penalties(&s->settings) || !is_token(s, token))
        return;
    if (s->window) {
        int32_t *slot = &s->window[s->accepted % s->window_size];
        if (s->accepted >= s->window_size) {
            s->uses[*slot]--;
            s->patches[*slot / BLOCK]--;
        }
        *slot = token;
    }
    s->accepted++;
    s->uses[token]++;
    s->patches[token / BLOCK]++;
}

/* The first pass */

static const float *patch_block(struct sampler *s, const float *logits, size_t first)
{
    const struct sampling *p = &s->settings;
    for (size_t i = first; i < first + BLOCK; i++) {
        float x = i < s->vocabulary ? logits[i] + s->bias[i] : -INFINITY;
        if (s->uses[i]) {
            x = x > 0 ? x / p->repeat_penalty : x * p->repeat_penalty;
            x -= (float)s->uses[i] * p->frequency_penalty + p->presence_penalty;
        }
        s->patched[i] = x;
    }
    return s->patched + first;
}

/* Passes over a NaN in `x`, and compiles to one vector instruction. */
static float larger(float x, float best)
{
    return x > best ? x : best;
}

static float block_peak(const float *row)
{
    float best[LANES] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    for (size_t i = 0; i < BLOCK; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            best[lane] = larger(row[i + lane], best[lane]);
    return larger(larger(best[0], best[1]), larger(best[2], best[3]));
}

/* Sets rows, peaks and top, and gives the first token with that logit. */
static int32_t survey(struct sampler *s, const float *logits)
{
    size_t best = 0;
    s->top = -INFINITY;
    for (size_t b = 0; b < s->n_blocks; b++) {
        s->rows[b] = s->patches[b] ? patch_block(s, logits, b * BLOCK) : logits + b * BLOCK;
        s->peaks[b] = block_peak(s->rows[b]);
        if (s->peaks[b] > s->top) {
            s->top = s->peaks[b];
            best = b;
        }
    }
    for (size_t i = 0; s->top > -INFINITY && i < BLOCK; i++)
        if (s->rows[best][i] == s->top)
            return (int32_t)(best * BLOCK + i);
    return -1;
}

/* Top-k */

/* Keeps the `size` largest values so far, with the least of them first. */
static void heap_offer(float *heap, size_t size, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!(values[i] > heap[0]))
            continue;
        size_t at = 0;
        for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
            child += child + 1 < size && heap[child + 1] < heap[child];
            if (values[i] <= heap[child])
                break;
            heap[at] = heap[child];
        }
        heap[at] = values[i];
    }
}

static void heap_fill(float *heap, size_t size, float value)
{
    for (size_t i = 0; i < size; i++)
        heap[i] = value;
}

/* The k-th largest logit. The k-th largest peak bounds it, and rules out all but k blocks. */
static float top_k_floor(struct sampler *s)
{
    size_t k = (size_t)s->settings.top_k;
    heap_fill(s->heap, k, -FLT_MAX);
    heap_offer(s->heap, k, s->peaks, s->n_blocks);
    heap_fill(s->heap, k, s->heap[0]);
    for (size_t b = 0; b < s->n_blocks; b++)
        if (s->peaks[b] > s->heap[0])
            heap_offer(s->heap, k, s->rows[b], BLOCK);
    return s->heap[0];
}

/* Drawing */

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t x = *state += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static double next_uniform(uint64_t *state)
{
    return (double)(next_random(state) >> 11) * 0x1p-53;
}

static size_t first_above(const double *rising, size_t count, double value)
{
    size_t low = 0, high = count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rising[middle] > value)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static float logit_of(const struct sampler *s, size_t token)
{
    return s->rows[token / BLOCK][token % BLOCK];
}

/* Draws from the softmax of the logits from `floor` up, without computing it: propose a token as
 * if its whole block were as likely as the peak, and accept it with the chance that corrects that.
 * On average this takes at most BLOCK proposals. */
static size_t draw(struct sampler *s, float floor, uint64_t *random)
{
    float temperature = s->settings.temperature;
    double total = 0;
    for (size_t b = 0; b < s->n_blocks; b++) {
        if (s->peaks[b] >= floor)
            total += expf((s->peaks[b] - s->top) / temperature);
        s->cumulative[b] = total;
    }
    for (;;) {
        size_t b = first_above(s->cumulative, s->n_blocks, next_uniform(random) * total);
        size_t token = b * BLOCK + next_random(random) % BLOCK;
        float logit = logit_of(s, token);
        if (logit >= floor && next_uniform(random) < expf((logit - s->peaks[b]) / temperature))
            return token;
    }
}

/* Top-p */

/* e^x for x in [-80, 0], with a relative error of 1e-4. */
static inline floats exp_lanes(floats x)
{
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the low bits */
    floats power = x * (float)M_LOG2E, shifted = power + rounder, f = power - (shifted - rounder);
    floats y = (1 + f * 0.69328293F) + f * f * (0.24221097F + f * 0.05500893F);
    return (floats)((masks)y + ((masks)shifted << 23));
}

/* Sums of e^(logit - top): over the logits from `floor` up, and over those of them above `split`.
 */
struct mass {
    double all, above;
};

static struct mass weigh(const struct sampler *s, float floor, float split)
{
    struct mass mass = {0};
    floor = larger(floor, s->top - NEGLIGIBLE);
    for (size_t b = 0; b < s->n_blocks; b++) {
        if (s->peaks[b] < floor)
            continue;
        floats all = {0}, above = {0};
#pragma GCC unroll 4
        for (size_t i = 0; i < BLOCK; i += LANES) {
            floats x;
            memcpy(&x, s->rows[b] + i, sizeof x);
            masks weight = (masks)exp_lanes(x - s->top) & (masks)(x >= floor);
            all += (floats)weight;
            above += (floats)(weight & (masks)(x > split));
        }
        mass.all += (all[0] + all[1]) + (all[2] + all[3]);
        mass.above += (above[0] + above[1]) + (above[2] + above[3]);
    }
    return mass;
}

/* Top-p keeps a token if the better ones have less than that share of what top-k left. Finding the
 * boundary would take a sort, so draw first and test the one token. If it fails, so does every
 * token that is no better, and the next draw is from the rest. */
static size_t draw_from_nucleus(struct sampler *s, float k_floor, float floor, uint64_t *random)
{
    double top_p = s->settings.top_p, total = 0;
    for (;;) {
        size_t token = draw(s, floor, random);
        float logit = logit_of(s, token);
        if (logit == s->top)
            return token;
        struct mass mass = weigh(s, total > 0 ? logit : k_floor, logit);
        total = total > 0 ? total : mass.all;
        if (mass.above < top_p * total)
            return token;
        /* Tokens lighter than this could not, all together, fill the share that is left out. */
        float lightest = (float)((1 - top_p) * total / (double)s->vocabulary);
        floor = larger(s->top + logf(lightest), nextafterf(logit, INFINITY));
    }
}

int32_t sampler_pick(struct sampler *s, const float *logits, size_t position)
{
    const struct sampling *p = &s->settings;
    int32_t best = survey(s, logits);
    if (isinf(s->top) || p->temperature == 0 || p->top_k == 1 || p->top_p == 0)
        return best;

    uint64_t random = p->seed;
    random = next_random(&random) + position;
    random = next_random(&random);
    float k_floor = s->heap ? top_k_floor(s) : -FLT_MAX;
    float floor = larger(s->top + logf(p->min_p), k_floor);
    return (int32_t)(p->top_p < 1 ? draw_from_nucleus(s, k_floor, floor, &random)
                                  : draw(s, floor, &random));
}
