#include "engine/sample/row.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "engine/sample/random.h"

enum { LANES = 4 };

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef uint32_t masks __attribute__((vector_size(4 * LANES)));

/* A million tokens this far below the best have together a probability of 1e-7. */
static const float NEGLIGIBLE = 30;

/* Passes over a NaN in `x`, and compiles to one vector instruction. */
static float larger(float x, float best)
{
    return x > best ? x : best;
}

static float block_peak(const float *block)
{
    float best[LANES] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    for (size_t i = 0; i < ROW_BLOCK; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            best[lane] = larger(block[i + lane], best[lane]);
    return larger(larger(best[0], best[1]), larger(best[2], best[3]));
}

int32_t row_survey(struct logit_row *row)
{
    size_t best = 0;
    const float *best_block = NULL;
    row->top = -INFINITY;
    for (size_t b = 0; b < row->n_blocks; b++) {
        row->peaks[b] = row->blocks[b] ? block_peak(row->blocks[b]) : -INFINITY;
        if (row->peaks[b] > row->top) {
            row->top = row->peaks[b];
            best = b;
            best_block = row->blocks[b];
        }
    }
    for (size_t i = 0; best_block && i < ROW_BLOCK; i++)
        if (best_block[i] == row->top)
            return (int32_t)(best * ROW_BLOCK + i);
    return -1;
}

/* Top-n-sigma */

float row_sigma_floor(const struct logit_row *row, float n)
{
    double count = 0, sum = 0, squares = 0;
    for (size_t b = 0; b < row->n_blocks; b++) {
        for (size_t i = 0; row->peaks[b] > -INFINITY && i < ROW_BLOCK; i++) {
            double below = (double)row->top - row->blocks[b][i];
            if (below < INFINITY) {
                count++;
                sum += below;
                squares += below * below;
            }
        }
    }
    double mean = sum / count, variance = fmax(squares / count - mean * mean, 0);
    return (float)fmax(row->top - n * sqrt(variance), -FLT_MAX);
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

/* The k-th largest peak bounds the result, and rules out all but k blocks. */
float row_top_k_floor(const struct logit_row *row, float *heap, size_t k)
{
    heap_fill(heap, k, -FLT_MAX);
    heap_offer(heap, k, row->peaks, row->n_blocks);
    heap_fill(heap, k, heap[0]);
    for (size_t b = 0; b < row->n_blocks; b++)
        if (row->peaks[b] > heap[0])
            heap_offer(heap, k, row->blocks[b], ROW_BLOCK);
    return heap[0];
}

/* Drawing */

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

static float logit_of(const struct logit_row *row, size_t token)
{
    const float *block = row->blocks[token / ROW_BLOCK];
    return block ? block[token % ROW_BLOCK] : -INFINITY;
}

/* Draws from the softmax of the logits from `floor` up, without computing it: propose a token as
 * if its whole block were as likely as the peak, and accept it with the chance that corrects that.
 * On average this takes at most ROW_BLOCK proposals. */
static size_t draw(struct logit_row *row, float temperature, float floor, uint64_t *random)
{
    double total = 0;
    for (size_t b = 0; b < row->n_blocks; b++) {
        if (row->peaks[b] >= floor)
            total += expf((row->peaks[b] - row->top) / temperature);
        row->cumulative[b] = total;
    }
    for (;;) {
        size_t b = first_above(row->cumulative, row->n_blocks, next_uniform(random) * total);
        size_t token = b * ROW_BLOCK + next_random(random) % ROW_BLOCK;
        float logit = logit_of(row, token);
        if (logit >= floor && next_uniform(random) < expf((logit - row->peaks[b]) / temperature))
            return token;
    }
}

/* Top-p */

/* Returns e^x for x in [-80, 0], with a relative error of 1e-4. */
static inline floats exp_lanes(floats x)
{
    const float rounder = 0x1.8p23F; /* Adding it leaves the nearest integer in the low bits. */
    floats power = x * (float)M_LOG2E, shifted = power + rounder, f = power - (shifted - rounder);
    floats y = (1 + f * 0.69328293F) + f * f * (0.24221097F + f * 0.05500893F);
    return (floats)((masks)y + ((masks)shifted << 23));
}

/* Sums of e^(logit - top): over the logits from `floor` up, and over those of them above `split`.
 */
struct mass {
    double all, above;
};

static struct mass weigh(const struct logit_row *row, float floor, float split)
{
    struct mass mass = {0};
    floor = larger(floor, row->top - NEGLIGIBLE);
    for (size_t b = 0; b < row->n_blocks; b++) {
        if (row->peaks[b] < floor)
            continue;
        floats all = {0}, above = {0};
#pragma GCC unroll 4
        for (size_t i = 0; i < ROW_BLOCK; i += LANES) {
            floats x;
            memcpy(&x, row->blocks[b] + i, sizeof x);
            masks weight = (masks)exp_lanes(x - row->top) & (masks)(x >= floor);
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
static size_t draw_from_nucleus(struct logit_row *row, const struct sampling *p, float k_floor,
                                float floor, uint64_t *random)
{
    double top_p = p->top_p, total = 0;
    for (;;) {
        size_t token = draw(row, p->temperature, floor, random);
        float logit = logit_of(row, token);
        if (logit == row->top)
            return token;
        struct mass mass = weigh(row, total > 0 ? logit : k_floor, logit);
        total = total > 0 ? total : mass.all;
        if (mass.above < top_p * total)
            return token;
        /* Tokens lighter than this could not, all together, fill the share that is left out. */
        float lightest = (float)((1 - top_p) * total / (double)row->vocabulary);
        floor = larger(row->top + logf(lightest), nextafterf(logit, INFINITY));
    }
}

int32_t row_draw(struct logit_row *row, const struct sampling *settings, float floor,
                 uint64_t *random)
{
    float least = larger(row->top + logf(settings->min_p), floor);
    return (int32_t)(settings->top_p < 1 ? draw_from_nucleus(row, settings, floor, least, random)
                                         : draw(row, settings->temperature, least, random));
}
