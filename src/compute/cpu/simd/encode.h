/* Quantising inputs. */
#include <float.h>

INLINE vf inverse_of(float scale)
{
    return vf_set(scale >= FLT_MIN ? 1 / scale : 0);
}

/* Writes `n` values, or a vector's worth if that is fewer, and adds them to *sum. */
INLINE vb quantise(const float *x, size_t n, vf inverse, vu *sum)
{
    vi v[4] = {0};
    UNROLL
    for (size_t j = 0; j < 4; j++)
        if (j * LANES < n) {
            v[j] = vi_round(vf_load(x + j * LANES) * inverse);
            *sum += (vu)v[j];
        }
    return vb_narrow(v[0], v[1], v[2], v[3]);
}

INLINE int32_t lane_total(vu x)
{
    UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        x += (vu)vf_swap((vf)x, distance);
    return (int32_t)x[0];
}

INLINE float group_scale(const float *x)
{
    vf value = {0}, quad = {0};
    UNROLL
    for (size_t j = 0; j < GROUP; j += LANES) {
        vf one = vf_abs(vf_load(x + j)), two = one + vf_swap(one, 1);
        value = vf_max(value, one);
        quad = vf_max(quad, two + vf_swap(two, 2));
    }
    return vf_largest(vf_max(value * (1.0f / VALUE_LIMIT), quad * (1.0f / QUAD_LIMIT)));
}

INLINE int32_t quantise_all(int8_t *values, const float *x, size_t n, float scale)
{
    vf inverse = inverse_of(scale);
    vu sum = {0};
    UNROLL
    for (size_t j = 0; j < n; j += VEC_BYTES) {
        vb bytes = quantise(x + j, n - j, inverse, &sum);
        memcpy(values + j, &bytes, min_size(n - j, VEC_BYTES));
    }
    return lane_total(sum);
}

static void encode_group(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += GROUP) {
        struct cell_group *cell = (struct cell_group *)cells + i * step;
        cell->scale = group_scale(x);
        cell->sum = quantise_all(cell->values, x, GROUP, cell->scale);
    }
}

static void encode_block(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += BLOCK) {
        struct cell_block *cell = (struct cell_block *)cells + i * step;
        vf top = {0};
        UNROLL
        for (size_t j = 0; j < BLOCK; j += LANES) {
            vf one = vf_load(x + j);
            top = vf_max(top, vf_max(vf_abs(one), vf_abs(one + vf_swap(one, 1))));
        }
        cell->scale = vf_largest(top) * (1.0f / VALUE_LIMIT);
        cell->sum = quantise_all(cell->values, x, BLOCK, cell->scale);
    }
}

/* With 128 added to each, the bytes are summed in pairs, and the product sums the four words. */
INLINE int sum_of_16(const int8_t *values)
{
    const u16x8 bytes = (u16x8)(u8x16_load(values) ^ 0x80), pairs = (bytes & 255) + (bytes >> 8);
    uint64_t words[2];
    memcpy(words, &pairs, sizeof words);
    return (int)((words[0] + words[1]) * 0x0001000100010001 >> 48) - 16 * 128;
}

static void encode_runs(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += GROUP) {
        struct cell_runs *cell = (struct cell_runs *)cells + i * step;
        vf top = {0};
        UNROLL
        for (size_t j = 0; j < GROUP; j += LANES)
            top = vf_max(top, vf_abs(vf_load(x + j)));
        cell->scale = vf_largest(top) * (1.0f / VALUE_LIMIT);
        quantise_all(cell->values, x, GROUP, cell->scale);
        UNROLL
        for (size_t run = 0; run < GROUP / 32; run++) {
            const int first = sum_of_16(cell->values + 32 * run);
            const int second = sum_of_16(cell->values + 32 * run + 16);
            cell->short_sums[run_place(2 * run)] = (int16_t)first;
            cell->short_sums[run_place(2 * run + 1)] = (int16_t)second;
            cell->long_sums[run_place(run)] = (int16_t)(first + second);
        }
    }
}

/* The tables of the quads in 16 values. Entry 0 is the magnitude of the negative values, and each
 * set bit adds its value. */
INLINE void build_tables(uint8_t (*sums)[16], const uint8_t *values, const uint8_t *negatives)
{
    static const uint8_t entries[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vb entry = vb_table(entries), quad_start = (vb)((vu)(vi_lane_numbers() & ~3) * 0x01010101);
    UNROLL
    for (size_t q = 0; q < 4; q += VEC_BYTES / 16) {
        vb first = quad_start + (uint8_t)(4 * q), sum = vb_lookup(vb_table(negatives), first);
        UNROLL
        for (uint8_t j = 0; j < 4; j++)
            sum += vb_lookup(vb_table(values), first + j) & (vb)((entry & (uint8_t)(1 << j)) != 0);
        vb_store(sums[q], sum);
    }
}

static void encode_tables(void *cells, size_t step, const float *x, size_t n_cells)
{
    for (size_t i = 0; i < n_cells; i++, x += GROUP) {
        struct cell_tables *cell = (struct cell_tables *)cells + i * step;
        alignas(VEC_BYTES) uint8_t values[GROUP], negatives[GROUP]; /* a quad's total, first */
        cell->scale = group_scale(x);
        int32_t sum = quantise_all((int8_t *)values, x, GROUP, cell->scale);
        vu negative = {0};
        UNROLL
        for (size_t j = 0; j < GROUP; j += VEC_BYTES) {
            vb v = vb_load(values + j);
            vu quad = (vu)(-v & (vb)(v > INT8_MAX));
            quad += quad >> 16;
            quad = (quad + (quad >> 8)) & UINT8_MAX;
            negative += quad;
            vb_store(negatives + j, (vb)quad);
        }
        cell->negative = lane_total(negative);
        cell->positive = (int32_t)((uint32_t)sum + (uint32_t)cell->negative);
        for (size_t j = 0; j < GROUP; j += 16)
            build_tables(cell->sums + j / 4, values + j, negatives + j);
    }
}

static void set_encode_kernels(struct kernels *k)
{
    k->encode[FORM_GROUP] = encode_group;
    k->encode[FORM_TABLES] = encode_tables;
    k->encode[FORM_BLOCK] = encode_block;
    k->encode[FORM_RUNS] = encode_runs;
}
