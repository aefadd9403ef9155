/* The reference for quantising inputs and for matrix products. */
#include <float.h>
#include <math.h>

#include "compute/cpu/kernels.h"

/* Unlike fmaxf, lets a NaN through, so that a broken input cannot pass for zeros. */
static float larger(float a, float b)
{
    return a > b ? a : b;
}

static float largest_magnitude(const float *x, size_t n)
{
    float top = 0;
    for (size_t i = 0; i < n; i++)
        top = larger(top, fabsf(x[i]));
    return top;
}

/* Returns the sum of the values. */
static int32_t quantise(int8_t *values, const float *x, size_t n, float scale)
{
    float inverse = scale >= FLT_MIN ? 1 / scale : 0;
    int32_t sum = 0;
    for (size_t i = 0; i < n; i++) {
        values[i] = (int8_t)lrintf(x[i] * inverse);
        sum += values[i];
    }
    return sum;
}

static void encode_group(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += GROUP) {
        struct cell_group *cell = (struct cell_group *)cells + i * step;
        float quad = 0;
        for (const float *q = x; q < x + GROUP; q += 4)
            quad = larger(quad, (fabsf(q[0]) + fabsf(q[1])) + (fabsf(q[2]) + fabsf(q[3])));
        cell->scale =
            larger(largest_magnitude(x, GROUP) * (1.0f / VALUE_LIMIT), quad * (1.0f / QUAD_LIMIT));
        cell->sum = quantise(cell->values, x, GROUP, cell->scale);
    }
}

static void encode_tables(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += GROUP) {
        struct cell_tables *cell = (struct cell_tables *)cells + i * step;
        struct cell_group group;
        encode_group(&group, 1, x, 1);
        *cell = (struct cell_tables){.scale = group.scale};
        for (size_t j = 0; j < GROUP; j++) {
            int positive = group.values[j] > 0 ? group.values[j] : 0;
            int negative = positive - group.values[j];
            cell->positive += positive;
            cell->negative += negative;
            for (size_t n = 0; n < 16; n++)
                cell->sums[j / 4][n] += (uint8_t)(n >> j % 4 & 1 ? positive : negative);
        }
    }
}

static void encode_block(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += BLOCK) {
        struct cell_block *cell = (struct cell_block *)cells + i * step;
        float top = largest_magnitude(x, BLOCK);
        for (size_t j = 0; j < BLOCK; j += 2)
            top = larger(top, fabsf(x[j] + x[j + 1]));
        cell->scale = top * (1.0f / VALUE_LIMIT);
        cell->sum = quantise(cell->values, x, BLOCK, cell->scale);
    }
}

static void encode_runs(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += GROUP) {
        struct cell_runs *cell = (struct cell_runs *)cells + i * step;
        *cell = (struct cell_runs){.scale = largest_magnitude(x, GROUP) * (1.0f / VALUE_LIMIT)};
        for (size_t j = 0; j < GROUP; j += 16) {
            const int16_t sum = (int16_t)quantise(cell->values + j, x + j, 16, cell->scale);
            int16_t *both = &cell->long_sums[run_place(j / 32)];
            cell->short_sums[run_place(j / 16)] = sum;
            *both = (int16_t)(*both + sum);
        }
    }
}

static void encode_float(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++)
        memcpy((struct cell_float *)cells + i * step, x + i * BLOCK, sizeof(struct cell_float));
}

/* One row of a slab, in plain numbers. */
struct decoded {
    int8_t weights[GROUP];
    float scale, offset;
};

static unsigned nibble(unsigned byte, size_t which)
{
    return byte >> which % 2 * 4 & 15;
}

static unsigned trit_step(const struct slab_trits *slab, size_t quad, size_t lane)
{
    const uint8_t(*lines)[TILE] = slab->octets[quad / 8].steps;
    if (quad % 8 < 6)
        return TRIT_STEPS[nibble(lines[quad % 8 / 2][lane], quad)];
    unsigned number = 0;
    for (unsigned j = 0; j < 3; j++)
        number |= nibble(lines[j][lane], quad) >> 3 << j;
    return TRIT_STEPS[number];
}

static void decode_planes(struct decoded *d, enum matrix_layout layout, const void *slab,
                          size_t row)
{
    const struct slab_bits1 *bits1 = slab;
    const struct slab_bits2 *bits2 = slab;
    const struct slab_trits *trits = slab;
    size_t lane = plane_row(row);
    for (size_t q = 0; q < QUADS; q++) {
        unsigned p0, p1, weight1 = 1; /* one bit is two equal planes */
        if (layout == LAYOUT_BITS1) {
            p0 = p1 = nibble(bits1->codes[q / 2][lane], q);
        } else if (layout == LAYOUT_BITS2) {
            p0 = nibble(bits2->codes[q][lane], 0);
            p1 = nibble(bits2->codes[q][lane], 1);
            weight1 = 2;
        } else {
            p0 = nibble(trits->octets[q / 8].planes[q % 8 / 2][lane], q);
            p1 = p0 + trit_step(trits, q, lane);
        }
        for (size_t i = 0; i < 4; i++)
            d->weights[4 * q + i] = (int8_t)((int)((p0 >> i & 1) + weight1 * (p1 >> i & 1)) - 1);
    }
}

static void decode_block(struct decoded *d, enum matrix_layout layout, const void *slab, size_t row)
{
    const struct slab_q8 *q8 = slab;
    const struct slab_q4 *q4 = slab;
    for (size_t j = 0; j < BLOCK; j++) {
        int code = layout == LAYOUT_Q8 ? q8->codes[j / 4][row][j % 4]
                                       : (int)nibble(q4->codes[j % 16 / 4][row][j % 4], j / 16);
        if (layout == LAYOUT_Q5M)
            code += (((const struct slab_q5m *)slab)->tops[row][j % 4] >> j / 4 & 1) << 4;
        d->weights[j] = (int8_t)(code - (layout == LAYOUT_Q8 ? 128 : layout == LAYOUT_Q4 ? 8 : 0));
    }
    if (layout_has_offsets(layout))
        d->offset = half_to_float(((const struct slab_q4m *)slab)->offsets[row]);
}

static inline float dot(const int8_t *a, const int8_t *b, size_t n)
{
    int32_t sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += a[i] * b[i];
    return (float)sum;
}

static void add_integers(const struct panel *p, enum matrix_layout layout, const void *slab,
                         size_t s, size_t row)
{
    struct decoded d = {.scale = half_to_float(((const half *)slab)[row % TILE])};
    (layout < LAYOUT_Q8 ? decode_planes : decode_block)(&d, layout, slab, row % TILE);
    for (size_t t = 0; t < p->n_tokens; t++) {
        float *out = &p->out[t][row];
        if (layout < LAYOUT_Q8) {
            const struct cell_group *x = (const struct cell_group *)p->cells + s * p->n_tokens + t;
            *out = fmaf(dot(d.weights, x->values, GROUP), d.scale * x->scale, *out);
            continue;
        }
        const struct cell_block *x = (const struct cell_block *)p->cells + s * p->n_tokens + t;
        *out = fmaf(dot(d.weights, x->values, BLOCK), d.scale * x->scale, *out);
        if (layout_has_offsets(layout))
            *out = fmaf(d.offset, (float)x->sum * x->scale, *out);
    }
}

static int k_code(const struct slab_k *slab, size_t bits, size_t row, size_t j)
{
    int code = 0;
    for (size_t width = 4; width; width /= 2) {
        const struct k_field f = k_field(bits, width, j / 16);
        if (bits & width)
            code |=
                (slab->codes[4 * f.line + j / 4 % 4][row][j % 4] >> f.shift & ((1 << width) - 1))
                << f.place;
    }
    return code;
}

/* As a k_group has them. */
static void k_factors(uint8_t *factors, const struct slab_k *slab, size_t bits, size_t row)
{
    const uint8_t *more = slab_more_factors(slab, bits);
    for (size_t i = 0; i < 4; i++) {
        const uint8_t own = slab->factors[row][i];
        factors[i] = k_run(bits) == 16 ? own : own & 63;
        factors[4 + i] = k_run(bits) == 16
                             ? more[4 * row + i]
                             : (uint8_t)(own >> 6 << 4 | nibble(more[2 * row + i / 2], i));
    }
}

static void add_k(const struct panel *p, enum matrix_layout layout, size_t s, size_t row)
{
    const size_t bits = layout_k_bits(layout), r = row % TILE,
                 number = slab_number(p, row / TILE, s);
    const struct slab_k *slab = slab_at(&p->slabs, layout, number);
    const float scale = half_to_float(k_scales_at(&p->slabs, layout, number, false)[r]);
    const float min_scale = half_to_float(k_scales_at(&p->slabs, layout, number, true)[r]);
    uint8_t factors[K_FACTOR_BYTES];
    int16_t weights[GROUP];
    k_factors(factors, slab, bits, r);
    for (size_t j = 0; j < GROUP; j++)
        weights[j] = (int16_t)(k_factor(factors, bits, j / k_run(bits)) *
                               (k_code(slab, bits, r, j) - k_zero(bits)));
    for (size_t t = 0; t < p->n_tokens; t++) {
        const struct cell_runs *x = (const struct cell_runs *)p->cells + s * p->n_tokens + t;
        int32_t sum = 0, mins = 0;
        for (size_t j = 0; j < GROUP; j++)
            sum += weights[j] * x->values[j];
        for (size_t run = 0; run < GROUP / k_run(bits); run++)
            mins += k_min(factors, bits, run) * run_sums(x, bits)[run_place(run)];
        const float y = k_has_mins(bits) ? fmaf((float)sum, scale, (float)mins * -min_scale)
                                         : (float)sum * scale;
        p->out[t][row] = fmaf(y, x->scale, p->out[t][row]);
    }
}

static void add_floats(const struct panel *p, enum matrix_layout layout, const void *slab, size_t s,
                       size_t row)
{
    const struct cell_float *x = (const struct cell_float *)p->cells + s * p->n_tokens;
    for (size_t j = 0, at = row % FLOAT_TILE; j < BLOCK; j++, at += FLOAT_TILE) {
        float w = layout == LAYOUT_F32   ? ((const float *)slab)[at]
                  : layout == LAYOUT_F16 ? half_to_float(((const half *)slab)[at])
                                         : bfloat_to_float(((const uint16_t *)slab)[at]);
        for (size_t t = 0; t < p->n_tokens; t++)
            p->out[t][row] += w * x[t].values[j];
    }
}

static void matmul(const struct panel *p, enum matrix_layout layout)
{
    struct layout_info info = layout_info(layout);
    memset(p->out, 0, p->n_tokens * sizeof *p->out);
    for (size_t tile = 0; tile < p->n_tiles; tile++)
        for (size_t s = 0; s < p->slabs.per_tile; s++) {
            const void *slab = slab_at(&p->slabs, layout, slab_number(p, tile, s));
            for (size_t r = tile * info.tile_rows; r < (tile + 1) * info.tile_rows; r++)
                if (layout_is_k(layout))
                    add_k(p, layout, s, r);
                else
                    (layout < LAYOUT_F32 ? add_integers : add_floats)(p, layout, slab, s, r);
        }
}

DEFINE_PLANE_KERNELS(matmul)
DEFINE_BLOCK_KERNELS(matmul)
DEFINE_K_KERNELS(matmul)
DEFINE_FLOAT_KERNELS(matmul)

static void add_tile(const struct addend_tile *a)
{
    for (size_t t = 0; t < a->n_tokens; t++)
        for (size_t r = 0; r < ADDEND_TILE; r++) {
            float sum = 0;
            for (size_t j = 0; j < a->width; j++)
                sum += half_to_float(a->weights[j * ADDEND_TILE + r]) * a->in[t * a->stride + j];
            a->out[t * PANEL_ROWS + r] += a->scale * sum;
        }
}

void kernels_matmul_scalar(struct kernels *k)
{
    k->add_tile = add_tile;
    k->encode[FORM_GROUP] = encode_group;
    k->encode[FORM_TABLES] = encode_tables;
    k->encode[FORM_BLOCK] = encode_block;
    k->encode[FORM_RUNS] = encode_runs;
    k->encode[FORM_FLOAT] = encode_float;
    SET_PLANE_KERNELS(k->few, matmul, FORM_GROUP);
    SET_BLOCK_KERNELS(k->few, matmul);
    SET_K_KERNELS(k->few, matmul);
    SET_FLOAT_KERNELS(k->few, matmul);
    memcpy(k->many, k->few, sizeof k->many);
}
