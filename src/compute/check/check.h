/* Checks of one back end against another, through backend.h alone. A check gives both the same
 * random input. They run when a GPU is chosen, in `trit validate`, in the tests, and in `trit
 * doctor`. */
#ifndef TRIT_COMPUTE_CHECK_CHECK_H
#define TRIT_COMPUTE_CHECK_CHECK_H

#include "compute/backend.h"

/* A projection of four matrices: one with a bias that accumulates, a gated one, and a plain one.
 * The first and the gate have addends. */
struct product_check {
    enum packing packing, other; /* the gate and the plain one are of `other`, and never rotated */
    size_t width, height;
    /* Without a norm the input is integers that every back end quantises exactly. */
    bool normed;
    size_t rotation; /* the block, or 0 */
    enum activation activation;
};

/* Two sequences, of which the first has a past. */
struct attention_check {
    size_t heads, kv_heads, head_dim;
    struct kv_format format;
    size_t past, start, window;
    bool qwen;    /* with norms and gates */
    bool centred; /* with key means */
    bool open;    /* every row sees every row */
    /* A product of the output follows: as part of the attention, or after it if the rows are cut.
     */
    bool projected;
    enum packing packing;
    size_t rotation; /* the block, or 0 */
};

/* Two sequences: a pass, one that is tentative for the first, and one that shows what they left. */
struct delta_check {
    size_t key_heads, value_heads, head_dim;
    bool grouped;
    bool projected; /* a rotated product of floats follows, as in struct attention_check */
};

enum check_kind { CHECK_PRODUCT, CHECK_ROWS, CHECK_ATTENTION, CHECK_DELTA };

struct check {
    const char *name;
    enum check_kind kind;
    size_t rows;
    union {
        struct product_check product;
        struct attention_check attention;
        struct delta_check delta;
    };
};

/* Fails with TRIT_E_UNSUPPORTED if `tested` is further from `reference` than rounding explains, or
 * gives a row other bits in batches of another size. *error, if given, gets the RMS of the
 * difference over that of the reference. Both back ends keep the check's matrices. */
int check_run(const struct check *c, struct backend *tested, struct backend *reference,
              double *error, struct trit_error *err);

/* The kernels that a model uses. A packing here is a plain one (format/codec.h) or PTQ1_0. */
struct model_kernels {
    struct {
        size_t width, rotation; /* the width is 0 if no matrix has this packing */
    } products[PACK_COUNT];     /* for each, one matrix that stands for the rest */
    enum packing packing;       /* of most weights */
    size_t rotation_block;      /* the largest, or 0 */
    size_t head_dim;
    struct kv_format kv;
    size_t gdn_dim; /* or 0 */
};

/* The self-check: check_run for those kernels and no others, so that little is compiled only for
 * this. *error, if given, gets the largest of the checks' errors. */
int check_model_kernels(const struct model_kernels *k, struct backend *tested,
                        struct backend *reference, double *error, struct trit_error *err);

/* Checks that between them reach every kernel. */
const struct check *check_list(size_t *count);

/* A matrix of random weights near 1 / sqrt(width) in size, the same for the same arguments. The
 * packing is a plain one (format/codec.h) or PTQ1_0. */
int random_matrix(struct backend *b, struct matrix **out, enum packing packing, size_t width,
                  size_t rows, uint32_t seed, struct trit_error *err);
/* Fills whole blocks with such weights, and advances the generator. */
void random_blocks(uint8_t *out, size_t bytes, enum packing packing, size_t width,
                   uint32_t *random);

#endif
