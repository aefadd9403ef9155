/* Kernels on one row of floats. */
#include <math.h>

/* Runs the statement for each vector of `count` floats, which has `n` of them from index `i`. */
#define FOR_VECTORS(count, ...)                    \
    do {                                           \
        size_t i = 0;                              \
        for (; i + LANES <= (count); i += LANES) { \
            const size_t n = LANES;                \
            __VA_ARGS__;                           \
        }                                          \
        if (i < (count)) {                         \
            const size_t n = (count) % LANES;      \
            __VA_ARGS__;                           \
        }                                          \
    } while (0)

static void norm(float *out, const float *x, const float *weights, size_t count, float eps,
                 float gain)
{
    vf squares = {0};
    FOR_VECTORS(count, squares += load_some(x + i, n) * load_some(x + i, n));
    float scale = gain / sqrtf(vf_sum(squares) / (float)count + eps);
    if (weights)
        FOR_VECTORS(
            count, store_some(out + i, load_some(x + i, n) * scale * load_some(weights + i, n), n));
    else
        FOR_VECTORS(count, store_some(out + i, load_some(x + i, n) * scale, n));
}

/* The stages that stay within a vector, as far as the block reaches. */
INLINE vf hadamard_lanes(vf x, size_t block)
{
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2) {
        vf sign = vf_from_int(((vi_lane_numbers() & distance) != 0) | 1);
        if ((size_t)distance < block)
            x = vf_fma(x, sign, vf_swap(x, distance));
    }
    return x;
}

INLINE void butterfly(vf *a, vf *b)
{
    vf sum = *a + *b;
    *b = *a - *b;
    *a = sum;
}

/* One stage across vectors, or two. */
INLINE void hadamard_stages(float *x, size_t count, size_t stride, size_t radix)
{
    for (float *run = x; run < x + count; run += radix * stride)
        for (float *p = run; p < run + stride; p += LANES) {
            vf v[4];
            UNROLL
            for (size_t j = 0; j < radix; j++)
                v[j] = vf_load(p + j * stride);
            butterfly(&v[0], &v[1]);
            if (radix == 4) {
                butterfly(&v[2], &v[3]);
                butterfly(&v[0], &v[2]);
                butterfly(&v[1], &v[3]);
            }
            UNROLL
            for (size_t j = 0; j < radix; j++)
                vf_store(p + j * stride, v[j]);
        }
}

static void hadamard(float *x, size_t count, size_t block)
{
    float scale = 1 / sqrtf((float)block);
    FOR_VECTORS(count, store_some(x + i, hadamard_lanes(load_some(x + i, n) * scale, block), n));
    size_t stride = LANES;
    for (; 4 * stride <= block; stride *= 4)
        hadamard_stages(x, count, stride, 4);
    if (stride < block)
        hadamard_stages(x, count, stride, 2);
}

static void rope(float *x, const float *cos, const float *sin, size_t count)
{
    FOR_VECTORS(count, {
        vf a = load_some(x + i, n), b = load_some(x + count + i, n);
        vf c = load_some(cos + i, n), s = load_some(sin + i, n);
        store_some(x + i, a * c - b * s, n);
        store_some(x + count + i, a * s + b * c, n);
    });
}

static void multiply(float *out, const float *x, const float *y, size_t count)
{
    FOR_VECTORS(count, store_some(out + i, load_some(x + i, n) * load_some(y + i, n), n));
}

static void silu_gate(float *out, const float *x, const float *y, size_t count)
{
    FOR_VECTORS(count, {
        vf gate = load_some(y + i, n);
        store_some(out + i, vf_gate(load_some(x + i, n) * gate, gate), n);
    });
}

static void sigmoid_gate(float *out, const float *x, const float *y, size_t count)
{
    FOR_VECTORS(count, store_some(out + i, vf_gate(load_some(x + i, n), load_some(y + i, n)), n));
}

static void blend(float *out, const float *x, float a, const float *y, float b, size_t count)
{
    FOR_VECTORS(count, store_some(out + i, a * load_some(x + i, n) + b * load_some(y + i, n), n));
}

static void to_half(half *out, const float *x, size_t count)
{
    FOR_VECTORS(count, {
        half halves[LANES];
        vf_store_half(halves,
                      vf_min(vf_set(HALF_MAX), vf_max(vf_set(-HALF_MAX), load_some(x + i, n))));
        memcpy(out + i, halves, n * sizeof *out);
    });
}

static void set_elementwise_kernels(struct kernels *k)
{
    k->norm = norm;
    k->hadamard = hadamard;
    k->rope = rope;
    k->multiply = multiply;
    k->silu_gate = silu_gate;
    k->sigmoid_gate = sigmoid_gate;
    k->blend = blend;
    k->to_half = to_half;
}
