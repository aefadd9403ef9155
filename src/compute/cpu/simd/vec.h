/* The vectors that the kernels in this folder are written in, once for every instruction set.
 *
 * An instruction set defines VEC_BYTES and VEC_REGISTERS, includes this file, defines the
 * primitives declared here, and then includes the kernels that it wants.
 */
#ifndef TRIT_COMPUTE_CPU_SIMD_VEC_H
#define TRIT_COMPUTE_CPU_SIMD_VEC_H

#include "base/lanes.h"
#include "compute/cpu/kernels.h"

/* Unrolled and instrumented, the kernels would take minutes to compile. */
#ifdef __SANITIZE_ADDRESS__
#undef UNROLL
#define UNROLL
#endif

/* Arguments such as a layout or a count are constants where these functions are used. */
#define INLINE static inline __attribute__((always_inline))

typedef float vf __attribute__((vector_size(VEC_BYTES)));
typedef int32_t vi __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vu __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t vw __attribute__((vector_size(VEC_BYTES)));
typedef uint8_t vb __attribute__((vector_size(VEC_BYTES)));

enum { LANES = VEC_BYTES / sizeof(float), CACHE_LINE = 64 };

INLINE vf vf_set(float x);
INLINE vf vf_fma(vf a, vf b, vf c); /* a * b + c, rounded once */
INLINE vf vf_max(vf a, vf b);       /* NaN if b is */
INLINE vf vf_min(vf a, vf b);
INLINE vf vf_load_half(const half *p);
INLINE vf vf_load_bfloat(const uint16_t *p);
INLINE vi vi_load_bytes(const uint8_t *p); /* signed, one to a lane */
INLINE void vf_store_half(half *p, vf x);
/* Lane i gets lane i ^ distance, which is a power of two. */
INLINE vf vf_swap(vf x, int distance);
/* The lanes of four vectors, in order, as signed bytes. */
INLINE vb vb_narrow(vi a, vi b, vi c, vi d);
/* Sixteen bytes, in every 128 bits. */
INLINE vb vb_table(const uint8_t *p);
/* table[index], for an index below 16 or from vb_wrap_index, which takes one below 128. */
INLINE vb vb_lookup(vb table, vb index);
INLINE vb vb_wrap_index(vb index);
/* (a + b + 1) / 2 */
INLINE vb vb_mean(vb a, vb b);
/* a * ka + b * kb, for the lower or upper eight bytes of every 128 bits. It fits in 15 bits. */
INLINE vw vw_weigh(vb a, int8_t ka, vb b, int8_t kb, int upper);
/* low | high << 16, for the lower or upper four words of every 128 bits. */
INLINE vi vi_zip(vw low, vw high, int upper);

/* Keeps later loads from being hoisted out of the loop around them, only to be spilled. */
#define RELOAD() __asm__ volatile("" ::: "memory")

/* Hides where a pointer came from. Otherwise compilers lift a loop's loads and addresses out of it,
 * to more registers than there are. */
INLINE void *opaque(const void *p)
{
    __asm__ volatile("" : "+r"(p));
    return (void *)p;
}

/* Holds a vector in a register, where GCC would load it again for each use. */
#if defined(__aarch64__)
#define HOLD(x) __asm__("" : "+w"(x))
#elif VEC_BYTES == 32 || defined(__AVX512F__)
#define HOLD(x) __asm__("" : "+v"(x))
#else
#define HOLD(x) (void)(x)
#endif

/* Makes Clang compute a vector here, where it would put that off and spill the inputs. */
#if defined(__clang__) && defined(__aarch64__)
#define SETTLE(x) __asm__ volatile("" : "+w"(x))
#elif defined(__clang__) && (VEC_BYTES == 32 || defined(__AVX512F__))
#define SETTLE(x) __asm__ volatile("" : "+v"(x))
#else
#define SETTLE(x) (void)(x)
#endif

/* *sum += a * b. In an unrolled loop with no register to spare, GCC would move the sums about. */
INLINE void vf_accumulate(vf *sum, vf a, vf b)
{
#if VEC_BYTES == 32
    vf x = *sum;
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(x) : "x"(a), "x"(b));
    *sum = x;
#else
    *sum = vf_fma(a, b, *sum);
#endif
}

INLINE vf vf_load(const float *p)
{
    vf x;
    memcpy(&x, p, sizeof x);
    return x;
}

INLINE void vf_store(float *p, vf x)
{
    memcpy(p, &x, sizeof x);
}

/* The first `n` lanes, then zeros: tails take the same arithmetic as whole vectors. */
INLINE vf load_some(const float *p, size_t n)
{
    vf x = {0};
    memcpy(&x, p, n * sizeof *p);
    return x;
}

INLINE void store_some(float *p, vf x, size_t n)
{
    memcpy(p, &x, n * sizeof *p);
}

INLINE vf load_few_halves(const half *p, size_t n)
{
    half x[LANES] = {0};
    if (n == LANES)
        return vf_load_half(p);
    memcpy(x, p, n * sizeof *p);
    return vf_load_half(x);
}

INLINE vb vb_load(const void *p)
{
    vb x;
    memcpy(&x, p, sizeof x);
    return x;
}

INLINE void vb_store(void *p, vb x)
{
    memcpy(p, &x, sizeof x);
}

INLINE vb vb_nibble(vb x, size_t upper)
{
    return upper ? x >> 4 : x & 15;
}

/* The field of `width` bits at bit `from` of each byte, moved to bit `to`. */
INLINE vb vb_field(vb x, size_t width, int from, int to)
{
    const vu moved = from > to ? (vu)x >> (from - to) : (vu)x << (to - from);
    return (vb)(moved & (0x01010101U * ((1U << width) - 1) << to));
}

INLINE vi vi_lane_numbers(void)
{
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vi)vb_load(numbers);
}

INLINE vf vf_from_int(vi x)
{
    return __builtin_convertvector(x, vf);
}

INLINE vf vf_abs(vf x)
{
    return (vf)((vi)x & INT32_MAX);
}

INLINE float vf_sum(vf x)
{
    UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        x += vf_swap(x, distance);
    return x[0];
}

INLINE float vf_largest(vf x)
{
    UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        x = vf_max(x, vf_swap(x, distance));
    return x[0];
}

/* Adding this to a float below 2^22 rounds it to an integer, left in the low bits. */
static const float ROUNDER = 0x1.8p23f;

INLINE vi vi_round(vf x)
{
    return (vi)((vu)(x + ROUNDER) - float_bits(ROUNDER));
}

/* For x up to 80, within two units in the last place. Below -60 it gives 0, so that products with
 * it stay clear of subnormals, which are slow. */
INLINE vf vf_exp_unchecked(vf x)
{
    vi negligible = x < -60.0f;
    x = vf_max(vf_set(-60), x);
    vf shifted = vf_fma(x, vf_set(0x1.715476p0f), vf_set(ROUNDER)), n = shifted - ROUNDER;
    vf r = vf_fma(n, vf_set(-0x1.7f7d1cp-20f), vf_fma(n, vf_set(-0x1.62e4p-1f), x));
    vf series = vf_fma(vf_set(1.0f / 720), r, vf_set(1.0f / 120));
    series = vf_fma(series, r, vf_set(1.0f / 24));
    series = vf_fma(series, r, vf_set(1.0f / 6));
    series = vf_fma(series, r, vf_set(0.5f));
    series = vf_fma(vf_fma(series, r, vf_set(1)), r, vf_set(1));
    vf power = (vf)(((vu)shifted + 127) << 23);
    return (vf)((vi)(series * power) & ~negligible);
}

/* Saturates above 80. */
INLINE vf vf_exp(vf x)
{
    return vf_exp_unchecked(vf_min(vf_set(80), x));
}

/* x * sigmoid(y) */
INLINE vf vf_gate(vf x, vf y)
{
    return x / (1 + vf_exp(-y));
}

/* Memory to prefetch, as BANKS streams `stride` apart. It may reach past the end of its object. */
struct ahead {
    const char *start;
    size_t stride;
};

/* Consecutive lines are in different streams. Spread the calls evenly over the work: a burst only
 * waits for the ones before it. */
INLINE void prefetch_line(struct ahead a, size_t line)
{
    __builtin_prefetch(a.start + line % BANKS * a.stride + line / BANKS * CACHE_LINE);
}

/* What to prefetch while working on a slab: slab_lines of it keep pace with the reading. */
INLINE struct ahead slab_ahead(const struct slabs *s, enum matrix_layout layout, size_t number)
{
    const size_t bytes = layout_info(layout).slab_bytes;
    return (struct ahead){(const char *)s->banks + number * (bytes / BANKS) + bytes, s->bank_bytes};
}

/* The same for a kernel that goes through a panel's tiles side by side. Near its end, each tile
 * looks ahead to the one that takes its place in the next panel. */
INLINE struct ahead panel_ahead(const struct panel *p, enum matrix_layout layout, size_t tile,
                                size_t s)
{
    const size_t skip = s + BANKS < p->slabs.per_tile ? 0 : p->n_tiles - 1;
    return slab_ahead(&p->slabs, layout, slab_number(p, tile + skip, s));
}

INLINE size_t slab_lines(enum matrix_layout layout)
{
    return round_up(layout_info(layout).slab_bytes / CACHE_LINE, BANKS);
}

/* Step `step` of `steps`, in work on `rows` of a slab's rows. */
INLINE void prefetch_share(struct ahead a, enum matrix_layout layout, size_t rows, size_t step,
                           size_t steps)
{
    const size_t lines = ceil_div(slab_lines(layout) * rows, TILE * BANKS) * BANKS;
    const size_t end = lines * (step + 1) / steps;
    UNROLL
    for (size_t line = lines * step / steps; line < end; line++)
        prefetch_line(a, line);
}

/* One line of each stream. */
INLINE void prefetch_round(struct ahead a, size_t round)
{
    UNROLL
    for (size_t i = 0; i < BANKS; i++)
        __builtin_prefetch(a.start + i * a.stride + round * CACHE_LINE);
}

/* Prefetches parts `from` to `to` of what goes with a slab, where there are `parts` in all. */
INLINE void prefetch_parts(struct ahead ahead, enum matrix_layout layout, size_t from, size_t to,
                           size_t parts)
{
    const size_t rounds = slab_lines(layout) / BANKS, each = ceil_div(rounds, parts);
    for (size_t i = from * each; i < min_size(to * each, rounds); i++)
        prefetch_round(ahead, i);
}

#endif
