/* What the host tells the kernels. This file is C, CUDA and GLSL: members are ordered so that all
 * lay them out alike. In Vulkan PARAMS are in a uniform buffer, which aligns structs to 16 bytes;
 * the plain structs are in tables, which do not. */
#ifndef TRIT_COMPUTE_GPU_PARAMS_H
#define TRIT_COMPUTE_GPU_PARAMS_H

#ifdef VULKAN /* the GLSL compiler's */
#define device_address uvec2
#define uint32_t uint
#define PARAMS(name) struct name
#define NESTED(name) name
#else
#include <stdint.h>
typedef uint64_t device_address;
#define PARAMS(name) struct __attribute__((aligned(16))) name
#define NESTED(name) struct name
#endif

#define WORKGROUP 256

/* Rows of floats. */
PARAMS(view)
{
    device_address at;
    uint32_t stride, width;
};

/* Products */

/* A matrix is cut into tiles of SLAB_ROWS rows, and a tile into slabs of columns. A slab holds the
 * first 16 bytes of each row, then the second 16 and so on, and then what is left, a word or half a
 * word at a time. Neighbouring threads take neighbouring rows, so every read is coalesced.
 *
 * For tensor cores the same words are in the order of fragments. A thread (g, t) takes a quarter of
 * the rows g, g + 8, g + 16 and g + 24, so each of its 16 bytes holds a word of these four, and so
 * does what is left. It takes word t of every four, but of floats the t-th quarter of the row. */
#define SLAB_ROWS 32

#define SLAB_BITS1 0 /* the codes of Q1_0, and a scale */
#define SLAB_BITS2 1 /* of PQ2_0 */
#define SLAB_TRITS 2 /* six words of five trits to a byte; eight trits and a scale in a seventh */
#define SLAB_Q8 3
#define SLAB_Q4 4
#define SLAB_Q4M 5 /* a scale and an offset */
#define SLAB_Q5M 6 /* and then a word of fifth bits: bit q of byte i is that of column 4q + i */
#define SLAB_K2 7  /* to SLAB_K6: the folded codes of a k_group, its factors and its two scales */
#define SLAB_K6 11
#define SLAB_F32 12
#define SLAB_F16 13
#define SLAB_BF16 14

#define SLAB_IS_FLOAT(kind) ((kind) >= SLAB_F32)
#define SLAB_IS_K(kind) ((kind) >= SLAB_K2 && (kind) <= SLAB_K6)
#define SLAB_HAS_OFFSETS(kind) ((kind) == SLAB_Q4M || (kind) == SLAB_Q5M)
#define SLAB_COLUMNS(kind) ((kind) <= SLAB_TRITS || SLAB_IS_K(kind) ? 128 : 32)
#define SLAB_VECTORS(kind)                                           \
    ((kind) == SLAB_F32                          ? 8                 \
     : SLAB_IS_FLOAT(kind)                       ? 4                 \
     : SLAB_IS_K(kind)                           ? SLAB_K_BITS(kind) \
     : (kind) == SLAB_BITS2 || (kind) == SLAB_Q8 ? 2                 \
                                                 : 1)
#define SLAB_REST(kind)                             \
    (SLAB_IS_FLOAT(kind)                       ? 0  \
     : (kind) == SLAB_TRITS || SLAB_IS_K(kind) ? 12 \
     : (kind) == SLAB_Q5M                      ? 8  \
     : (kind) == SLAB_Q4M                      ? 4  \
                                               : 2)
#define SLAB_BYTES(kind) (SLAB_ROWS * (16 * SLAB_VECTORS(kind) + SLAB_REST(kind)))
/* A shift and a mask take four codes from a word, which are this many columns apart. The input is
 * stored in that order, so that the codes can stay in the file's. 0 stands for floats. */
#define SLAB_SPREAD(kind) \
    (SLAB_IS_FLOAT(kind) ? 0 : (kind) == SLAB_BITS1 ? 8 : SLAB_COLUMNS(kind) == 128 ? 4 : 1)

/* What kquant.h says of a K-quant. Before its codes are folded, the four operands of each 16
 * columns are brought to one word of four consecutive vectors. */
#define SLAB_K_BITS(kind) ((kind)-SLAB_K2 + 2)
#define SLAB_K_LONG_RUNS(bits) ((bits) == 4 || (bits) == 5)
#define SLAB_K_ZERO(bits) ((bits) == 3 ? 4 : (bits) == 6 ? 32 : 0)

/* A row's slabs are shared among this many sums, which are then added in order. */
#define SLICES (WORKGROUP / SLAB_ROWS)

/* Vulkan's tiles. */
#define FEW_AT_ONCE 4    /* the tokens of a workgroup of the product for few */
#define FEW_FLOAT_ROWS 8 /* and its rows, where the weights are floats */
#define TILED_SIDE 64    /* the rows and the tokens of a workgroup of the tiled product */

/* Of a workgroup, unless the rotation's block is larger. */
#define PREPARE_COLUMNS (4 * WORKGROUP)
#define MAX_ROTATION_BLOCK 4096

/* An input as one kind of slab wants it. Bytes have a cell for each slab: a scale and their sum. */
PARAMS(prepared)
{
    device_address values, cells, signs;
    uint32_t block; /* of the rotation, or 0 */
    uint32_t spread, columns, slabs;
    uint32_t pitch; /* its tokens, made even */
};

PARAMS(prepare_params)
{
    NESTED(view) x;
    NESTED(prepared) forms[4];
    device_address norm;
    uint32_t columns; /* of a workgroup */
    float eps;
};

PARAMS(factor_params)
{
    device_address slabs, values, cells, bias;
    uint32_t kind, per_tile;
};

#define ADDEND_ROWS 64 /* in a tile of an addend's weights */

/* A factor without an addend has an x of width 0. */
PARAMS(addend_params)
{
    NESTED(view) x;
    device_address weights;
    float scale;
};

#define GELU_TANH 1
#define GELU_ERF 2

PARAMS(result_params)
{
    NESTED(view) y;
    uint32_t first_group, gated, accumulate, activation;
};

PARAMS(product_params)
{
    NESTED(factor_params) factors[8]; /* for each result, its matrix and then its gate's */
    NESTED(result_params) results[4];
    NESTED(addend_params) addends[8]; /* of the factors */
    uint32_t n_results, n_tokens;
};

/* Operations on rows */

PARAMS(unrotate_params)
{
    NESTED(view) x;
    device_address signs;
    uint32_t block, columns;
};

PARAMS(normalize_params)
{
    NESTED(view) x, y;
    device_address weights, bias;
    float eps;
};

#define SORT_RUN (4 * WORKGROUP) /* the entries that a workgroup sorts */

struct sort_entry {
    float value;
    uint32_t column;
};

PARAMS(sort_params)
{
    NESTED(view) x;
    device_address from; /* `count` entries for each row; or none, to take the columns of x */
    device_address to;   /* k entries for each workgroup */
    uint32_t count, k;
};

PARAMS(gather_params)
{
    NESTED(view) x;
    device_address places, to; /* a place counts floats from the start of x */
    uint32_t count;
};

PARAMS(mix_params)
{
    NESTED(view) x, y, delta;
    device_address base;
    uint32_t taps, group, side, accumulate;
};

    /* Attention */

#define PAGE_TOKENS 64
#define SPAN WORKGROUP /* positions with a softmax of their own */
#define QUERIES 8      /* that a workgroup takes through a span */
#define MAX_DIM 512
#define VALUE_BLOCK 64 /* of the rotation of values */

#define KV_F16 0
#define KV_Q8 1
#define KV_Q4 2

/* A segment's part in one dispatch. */
struct segment_params {
    device_address pages; /* their addresses, from first_page on */
    uint32_t first_page;
    uint32_t row, count, position, start, end;
    uint32_t ordinal; /* the rows in the segments before it */
    uint32_t first_span, n_spans;
};

PARAMS(attention_params)
{
    NESTED(view) q, k, v, y, angles;
    NESTED(prepared) form; /* of y, for the merge to make; or zeros */
    device_address segments, partials, q_norm, k_norm, key_mean;
    uint32_t heads, kv_heads, dim, gated, window;
    uint32_t key_type, value_type, key_block, value_block; /* a block of 1 is no rotation */
    uint32_t layer_offset, key_bytes, head_bytes;          /* within a page */
    uint32_t n_rows, first_wave, last_wave, one_span;
    uint32_t columns;        /* of a workgroup of the merge */
    uint32_t queries;        /* of a workgroup that attends */
    uint32_t sweeps;         /* it takes all its segment's spans, and leaves one partial result */
    uint32_t partial_floats; /* from one partial result to the next */
    float eps;
};

/* Gated DeltaNet */

struct delta_segment {
    device_address state; /* this layer's */
    uint32_t row, count, tentative;
};

PARAMS(delta_params)
{
    NESTED(view) qkv, z, alpha, beta, y;
    NESTED(prepared) form; /* of y, for a gated norm that runs apart to make; or zeros */
    device_address segments, arrivals, taps, a, dt_bias, norm;
    uint32_t key_heads, value_heads, dim, grouped;
    float eps;
};

#endif
