/* The table of CPU kernels. A kernel has no state, and neither allocates nor schedules.
 *
 * scalar/ defines what each must compute. The quantisers and the integer products match it bit for
 * bit on every instruction set; float kernels may round differently, but always in the same way
 * for one row, whatever other rows they are given.
 */
#ifndef TRIT_COMPUTE_CPU_KERNELS_H
#define TRIT_COMPUTE_CPU_KERNELS_H

#include "compute/backend.h"
#include "compute/cpu/kv_page.h"
#include "compute/cpu/layout.h"

enum {
    PANEL_ROWS = 2 * TILE, /* the most matrix rows in one call of a product */
    PANEL_TOKENS = 32,     /* and the most input rows */
    FEW_TOKENS = 3,        /* up to here, reading the weights costs more than multiplying */
    MAX_QUERIES = 48,      /* in one call of attend */
    STRIPE = HEAD_UNIT,    /* columns of a recurrent state that lie together */
};

/* Writes the cells of x to cells[0], cells[step], ... */
typedef void encode_fn(void *cells, size_t step, const float *x, size_t n_cells);

/* out[t][r] = dot(row r, token t). In the integer layouts each slab gives an exact integer, and in
 * order of slabs out = fma(integer, weight scale * input scale, out); Q4M and Q5M then do
 * out = fma(offset, input sum * input scale, out). In a K layout the integer includes the factors.
 * With `mins` the exact sum of each run's min times its input sum,
 * out = fma(fma(integer, scale, mins * -min scale), input scale, out); without, the inner fma is a
 * plain product. */
struct panel {
    float (*out)[PANEL_ROWS]; /* aligned to 64 bytes */
    struct slabs slabs;       /* of the whole matrix; see slab_at, and simd/vec.h for prefetching */
    const void *cells;        /* [slabs.per_tile][n_tokens] */
    size_t first_tile, n_tiles, n_tokens;
};

/* The number of slab `s` of the panel's tile `tile`. */
static inline size_t slab_number(const struct panel *p, size_t tile, size_t s)
{
    return (p->first_tile + tile) * p->slabs.per_tile + s;
}

struct matmul_kernel {
    void (*run)(const struct panel *p);
    enum form form;
};

/* A product is written once for a family of layouts, as f(panel, layout). DEFINE_ compiles it for
 * each member, and SET_ enters those in a table. */
#define DEFINE_KERNEL(f, layout)                    \
    static void f##_##layout(const struct panel *p) \
    {                                               \
        f(p, LAYOUT_##layout);                      \
    }
#define SET_KERNEL(table, f, layout, form) \
    ((table)[LAYOUT_##layout] = (struct matmul_kernel){f##_##layout, (form)})

#define DEFINE_PLANE_KERNELS(f) \
    DEFINE_KERNEL(f, BITS1) DEFINE_KERNEL(f, BITS2) DEFINE_KERNEL(f, TRITS)
#define DEFINE_BLOCK_KERNELS(f) \
    DEFINE_KERNEL(f, Q8) DEFINE_KERNEL(f, Q4) DEFINE_KERNEL(f, Q4M) DEFINE_KERNEL(f, Q5M)
#define DEFINE_K_KERNELS(f) \
    DEFINE_KERNEL(f, K2)    \
    DEFINE_KERNEL(f, K3) DEFINE_KERNEL(f, K4) DEFINE_KERNEL(f, K5) DEFINE_KERNEL(f, K6)
#define DEFINE_FLOAT_KERNELS(f) DEFINE_KERNEL(f, F32) DEFINE_KERNEL(f, F16) DEFINE_KERNEL(f, BF16)
#define SET_PLANE_KERNELS(table, f, form)                                  \
    (SET_KERNEL(table, f, BITS1, form), SET_KERNEL(table, f, BITS2, form), \
     SET_KERNEL(table, f, TRITS, form))
#define SET_BLOCK_KERNELS(table, f)                                              \
    (SET_KERNEL(table, f, Q8, FORM_BLOCK), SET_KERNEL(table, f, Q4, FORM_BLOCK), \
     SET_KERNEL(table, f, Q4M, FORM_BLOCK), SET_KERNEL(table, f, Q5M, FORM_BLOCK))
#define SET_K_KERNELS(table, f)                                                \
    (SET_KERNEL(table, f, K2, FORM_RUNS), SET_KERNEL(table, f, K3, FORM_RUNS), \
     SET_KERNEL(table, f, K4, FORM_RUNS), SET_KERNEL(table, f, K5, FORM_RUNS), \
     SET_KERNEL(table, f, K6, FORM_RUNS))
#define SET_FLOAT_KERNELS(table, f)                                                \
    (SET_KERNEL(table, f, F32, FORM_FLOAT), SET_KERNEL(table, f, F16, FORM_FLOAT), \
     SET_KERNEL(table, f, BF16, FORM_FLOAT))

/* out[t][r] += scale * dot(row r, token t), for the ADDEND_TILE rows of one tile of an addend. */
struct addend_tile {
    float *out; /* [n_tokens][PANEL_ROWS] */
    const half *weights;
    const float *in;
    size_t width, stride, n_tokens; /* of `in` */
    float scale;
};

/* The positions of a page that a query sees: at least one. */
struct visible {
    uint8_t begin, end;
};

/* One page of one KV head (see kv_page.h), folded into the running softmax of some queries. What no
 * query sees may hold any bytes. */
struct page_attention {
    const float *queries;          /* [n_queries][dim], scaled already */
    const struct visible *visible; /* for each; the bounds never fall, and leave no gap */
    size_t n_queries, dim;
    struct kv_format format;
    const uint8_t *keys, *values; /* the values follow the keys */
    const uint8_t *next;          /* the keys of the page that is likely to follow */
    float *top, *total;           /* the largest score so far, and the sum of exp(score - top) */
    float *out;                   /* [n_queries][dim]: the values, weighted likewise */
};

/* A causal convolution and SiLU, in place, on `width` channels (a multiple of HEAD_UNIT). */
struct convolution {
    float *x;
    size_t stride, n_tokens, width;
    const float *taps; /* [CONV_TAPS][channels] */
    float *history;    /* [CONV_TAPS - 1][channels], oldest first */
    size_t channels;
};

/* The delta rule for one value head, one token after another:
 *     S = decay S;  S += k (beta (v - S'k))';  out = S'q */
struct delta_rule {
    float *state; /* [dim / STRIPE][dim][STRIPE] */
    const float *q, *k, *v;
    size_t stride; /* of those three */
    const float *decay, *beta;
    float *out;
    size_t out_stride, n_tokens, dim;
};

struct kernels {
    const char *name;

    encode_fn *encode[FORM_COUNT];
    struct matmul_kernel few[LAYOUT_COUNT], many[LAYOUT_COUNT]; /* by FEW_TOKENS */
    void (*add_tile)(const struct addend_tile *a);

    void (*attend)(const struct page_attention *a);
    void (*convolve)(const struct convolution *c);
    void (*delta_rule)(const struct delta_rule *d);

    /* The rest take any length and alignment. `out` may be `x`. */

    /* out = weights * x / sqrt(mean(x^2) + eps) * gain; NULL weights are ones. */
    void (*norm)(float *out, const float *x, const float *weights, size_t n, float eps, float gain);
    /* The normalised Walsh-Hadamard transform of each block, in place. */
    void (*hadamard)(float *x, size_t n, size_t block);
    /* Turns each pair (x[i], x[i + n]). */
    void (*rope)(float *x, const float *cos, const float *sin, size_t n);
    /* out = x * y, x * silu(y) and x * sigmoid(y). */
    void (*multiply)(float *out, const float *x, const float *y, size_t n);
    void (*silu_gate)(float *out, const float *x, const float *y, size_t n);
    void (*sigmoid_gate)(float *out, const float *x, const float *y, size_t n);
    /* out = a x + b y */
    void (*blend)(float *out, const float *x, float a, const float *y, float b, size_t n);
    /* Saturates. */
    void (*to_half)(half *out, const float *x, size_t n);
};

/* Fills the table for a set of cpu_feature flags. */
void kernels_init(struct kernels *k, unsigned cpu);

/* The instruction sets of all architectures, from "scalar" at 0; NULL after the last. */
const char *kernels_set_name(size_t index);
/* The features that `isa` allows; NULL allows all. */
int kernels_cap(const char *isa, unsigned *mask, struct trit_error *err);

/* Each level replaces only the kernels that it makes faster. */
void kernels_matmul_scalar(struct kernels *k);
void kernels_float_scalar(struct kernels *k);
void kernels_init_avx2(struct kernels *k);
void kernels_init_avxvnni(struct kernels *k);
void kernels_init_avx512(struct kernels *k);
void kernels_init_armv8(struct kernels *k);
void kernels_init_dotprod(struct kernels *k);
void kernels_init_neon(struct kernels *k);

#endif
