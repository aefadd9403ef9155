/* The seam between the model and the hardware: a few fused operations on memory that the back end
 * owns. The model never looks inside a buffer or a matrix.
 *
 * Every operation gives a row the same bits whatever rows come with it and however many threads
 * run. Operations cannot fail and allocate nothing. One thread at a time may call a back end.
 */
#ifndef TRIT_COMPUTE_BACKEND_H
#define TRIT_COMPUTE_BACKEND_H

#include "base/pool.h"
#include "compute/profile.h"
#include "format/source.h"

enum {
    KV_PAGE = 64,       /* tokens in a page of the KV cache */
    HEAD_UNIT = 32,     /* the head sizes of a language model are multiples of this */
    MAX_HEAD_DIM = 512, /* and at most this */
    CONV_TAPS = 4,
    MAX_PRODUCTS = 4,
    MAX_TENTATIVE = 16,  /* rows in a tentative segment */
    MAX_SELECTED = 1024, /* rows in one call of `select` */
    MAX_TOP = 256,       /* the largest k of a selection */
    MAX_NAMED = 4096,    /* columns that it names */
};

struct buffer;
struct matrix;
struct page;
struct sequence;

/* Rows of floats in a buffer. The offset and the stride count floats. */
struct rows {
    struct buffer *buffer;
    size_t offset, width, stride;
};

static inline struct rows rows_from(struct rows r, size_t first)
{
    r.offset += first * r.stride;
    return r;
}

/* Signs, then a normalised Walsh-Hadamard transform of each block. */
struct rotation {
    struct buffer *signs;
    size_t block;
};

enum { ADDEND_TILE = 64 };

/* A narrow product in floats, scale * weights . in, which is added to each row of a wide one. Row i
 * of `in` goes with row i of the projection. */
struct addend {
    struct buffer *weights; /* halves, placed by addend_index and padded to a whole tile of rows */
    struct rows in;
    float scale;
};

static inline size_t addend_index(size_t row, size_t column, size_t width)
{
    return (row / ADDEND_TILE * width + column) * ADDEND_TILE + row % ADDEND_TILE;
}

/* A matrix with all that belongs to it: y = matrix . rotate(x) + bias + addend. */
struct linear {
    struct matrix *matrix;
    const struct rotation *rotation; /* or NULL */
    struct buffer *bias;             /* or NULL */
    const struct addend *addend;     /* or NULL */
};

enum activation { ACTIVATION_NONE, ACTIVATION_GELU_TANH, ACTIVATION_GELU_ERF };

struct product {
    const struct linear *weights;
    const struct linear *gate; /* if not NULL, the result is multiplied by silu(gate . x) */
    struct rows out;
    bool accumulate;            /* add to `out` */
    enum activation activation; /* of the result, before it is added */
};

/* Products that share an input, which is normed, rotated and quantised once. */
struct projection {
    struct rows in;
    const struct buffer *norm; /* RMS norm weights, or NULL for none */
    size_t n_products;
    struct product products[MAX_PRODUCTS]; /* with their gates, at most MAX_PRODUCTS matrices */
    float eps;                             /* of the norm */
    /* If not NULL, a projection that runs first and gives the addends their input. It has the same
     * input and norm, and plain float matrices, so a back end may run it while it prepares. */
    const struct projection *before;
};

/* The projection that an operation's `then` stands for, given that operation's output. */
static inline struct projection sequel_of(struct rows in, const struct product *then)
{
    struct projection op = {.in = in, .n_products = 1};
    op.products[0] = *then;
    return op;
}

/* An RMS norm; with a bias, a layer norm, which takes the mean off first. `out` may be `in`. */
struct normalization {
    struct rows in, out;
    const struct buffer *weights, *bias; /* the bias may be NULL */
    float eps;
};

/* A convolution down the rows, whose taps depend on the row. With t = side * taps + j,
 *     out[i][e] = sum over j <= i of (base[t][e] + delta[i][t][e / group]) * in[i - j][e] */
struct row_mixing {
    struct rows in, out, delta; /* `out` is not `in` */
    const struct buffer *base;
    size_t taps, group, side;
    bool accumulate; /* add to `out` */
};

struct ranked {
    float value;
    uint32_t column;
};

/* What the host wants of a row of logits, in place of all of it. Either count may be 0. */
struct selection {
    /* Receives the k largest values, largest first, and of equal ones the lower column first. A NaN
     * counts as minus infinity, and is returned as that. The row has at least k columns. */
    struct ranked *top;
    size_t k;
    /* values[i] receives column named[i], whatever it holds. */
    const int32_t *named;
    float *values;
    size_t n_named;
};

/* Consecutive tokens of one sequence, as consecutive rows of a batch. */
struct segment {
    size_t row, count;
    size_t position;             /* of the first */
    struct buffer *const *pages; /* KV, through the last of them */
    struct buffer *state;        /* recurrent */

    size_t start;   /* attention sees no position before this, whose pages may be NULL */
    size_t end;     /* 0: a row sees up to its own position. Else every row sees up to this one */
    bool tentative; /* delta_net leaves the state as it was */

    /* These two are what the model is given, and back ends ignore them. It takes each stage's pages
     * and state from the sequence. With a log the segment is tentative, and the model notes there
     * what it needs to run some of the rows again. */
    const struct sequence *sequence;
    const struct page *log;
};

struct batch {
    const struct segment *segments;
    size_t n_segments, n_rows;
};

/* Quantised keys and values are rotated first if the head size allows, which spreads outliers. */
struct kv_format {
    enum trit_kv_type keys, values;
};

/* Norms q and k, turns them, stores k and v, and attends. If q has no buffer it only stores, and if
 * k has none it only attends. With F16 KV the head size may be any multiple of 8. */
struct attention {
    struct rows q, k, v, out; /* q is overwritten, and k is left normed and turned */
    struct rows angles;       /* for each row, the cosines and then the sines of its pairs */
    const struct buffer *q_norm, *k_norm; /* or NULL */
    size_t heads, kv_heads, head_dim;
    bool gated;   /* each query is followed by the gate of its head's output */
    size_t index; /* among the attention layers: selects this one's part of each page */
    float eps;
    struct kv_format format;
    const struct buffer *key_mean; /* [kv_heads][head_dim], taken off each turned key; or NULL */
    size_t window;                 /* if not 0, position p sees position q only if p - q < window */
    /* If not NULL, a product of `out` that follows, with the bits that `project` would give. It has
     * no gate, and the segments then cover rows 0 to n_rows. */
    const struct product *then;
};

/* Gated DeltaNet, from the convolution to the gated norm. The offsets and strides of its rows are
 * multiples of 4. */
struct delta_net {
    struct rows qkv, z, alpha, beta, out; /* qkv, alpha and beta are overwritten */
    const struct buffer *taps;            /* [CONV_TAPS][channels] */
    const struct buffer *a, *dt_bias, *norm;
    size_t key_heads, value_heads, head_dim;
    bool grouped; /* write the heads in grouped order, not tiled */
    size_t index; /* among the recurrent layers: selects this one's part of the state */
    float eps;
    const struct product *then; /* as in struct attention */
};

/* What a type takes for KV_PAGE values: the quantised ones have an F16 scale for each 32. */
static inline size_t kv_type_bytes(enum trit_kv_type type)
{
    return (size_t)KV_PAGE / 32 * (type == TRIT_KV_F16 ? 64 : type == TRIT_KV_Q8_0 ? 34 : 18);
}

/* One attention layer's part of a page. How it is laid out is the back end's business. */
static inline size_t kv_layer_bytes(struct kv_format format, size_t kv_heads, size_t head_dim)
{
    return kv_heads * head_dim * (kv_type_bytes(format.keys) + kv_type_bytes(format.values));
}

/* One recurrent layer's part of a state: a matrix for each value head, then the last inputs of the
 * convolution. Zeros are the state of an empty sequence. */
static inline size_t state_layer_floats(size_t key_heads, size_t value_heads, size_t head_dim)
{
    return (value_heads * head_dim + (CONV_TAPS - 1) * (2 * key_heads + value_heads)) * head_dim;
}

/* What the operations will be asked for, so that their working memory can be set aside. */
struct workload {
    size_t rows, width; /* the most rows in a batch, and the widest input of a product */
    size_t heads, head_dim;
    size_t gdn_dim, gdn_channels;
    size_t vocabulary; /* the widest row that `select` takes */
};

static inline struct workload workload_union(const struct workload *a, const struct workload *b)
{
    return (struct workload){
        max_size(a->rows, b->rows),
        max_size(a->width, b->width),
        max_size(a->heads, b->heads),
        max_size(a->head_dim, b->head_dim),
        max_size(a->gdn_dim, b->gdn_dim),
        max_size(a->gdn_channels, b->gdn_channels),
        max_size(a->vocabulary, b->vocabulary),
    };
}

struct backend {
    const char *device, *kernels;
    const char *notice;   /* why this is slower than it might be, or NULL */
    struct pool *workers; /* borrowed; NULL is the calling thread alone */
    /* The device's memory that was free when it opened; 0 if the back end takes the host's. */
    uint64_t memory;
    bool lost;               /* the device has failed, and `finish` will fail from now on */
    struct profile *profile; /* if not NULL, operations add their time to it */

    void (*free)(struct backend *b);

    /* Must come before any operation. Later calls only ever add room. */
    int (*reserve)(struct backend *b, const struct workload *workload, struct trit_error *err);
    /* Waits for what was asked so far. After a failure, which only a GPU has, all is lost. */
    int (*finish)(struct backend *b, struct trit_error *err);

    /* Zeroed; NULL if memory ran out. Both destructors ignore NULL. */
    struct buffer *(*buffer_new)(struct backend *b, size_t bytes);
    void (*buffer_free)(struct backend *b, struct buffer *buffer);
    /* A buffer that every pass reads. It lies with the matrices, and is freed with them. */
    struct buffer *(*weights_new)(struct backend *b, size_t bytes);
    void (*write)(struct backend *b, struct buffer *to, size_t offset, const void *from,
                  size_t bytes);
    void (*read)(struct backend *b, void *to, const struct buffer *from, size_t offset,
                 size_t bytes);
    /* Reads row i to to[i]. A GPU waits once for them all. */
    void (*read_rows)(struct backend *b, float *const *to, struct rows from, size_t n_rows);
    /* Returns where the first row lies, for any thread to read. The function is NULL if the host
     * cannot address the back end's memory. */
    const float *(*view)(struct rows from);
    /* With `from` NULL, writes zeros. Offsets are in bytes, and the ranges may overlap. */
    void (*copy)(struct backend *b, struct buffer *to, size_t to_offset, const struct buffer *from,
                 size_t from_offset, size_t bytes);

    /* A matrix lasts as long as the back end. Fails as source_read does. */
    int (*matrix_new)(struct backend *b, struct matrix **out, const struct source *source,
                      struct trit_error *err);

    /* The inverse of a rotation, in place. */
    void (*unrotate)(struct backend *b, struct rows x, size_t n_rows, const struct rotation *r);
    void (*project)(struct backend *b, const struct projection *op, size_t n_rows);
    void (*normalize)(struct backend *b, const struct normalization *op, size_t n_rows);
    void (*mix_rows)(struct backend *b, const struct row_mixing *op, size_t n_rows);
    /* Fills selections[i] from row i. A GPU waits once for them all, and not if they are empty. */
    void (*select)(struct backend *b, struct rows x, const struct selection *selections,
                   size_t n_rows);
    void (*attend)(struct backend *b, const struct attention *op, const struct batch *batch);
    void (*delta_net)(struct backend *b, const struct delta_net *op, const struct batch *batch);
};

/* Runs an operation's `then`, if it has one, as a projection of its own. */
static inline void project_sequel(struct backend *b, struct rows in, const struct product *then,
                                  size_t n_rows)
{
    if (!then)
        return;
    const struct projection sequel = sequel_of(in, then);
    b->project(b, &sequel, n_rows);
}

/* The pool must outlive the back end. `isa` may be NULL, as in trit_model_options. */
int backend_open_cpu(struct backend **out, struct pool *workers, const char *isa,
                     struct trit_error *err);

/* The memory that a matrix takes on the CPU, and about what the CPU reserves for a workload. */
size_t cpu_matrix_bytes(const struct source *source);
uint64_t cpu_working_bytes(const struct workload *workload);

#endif
