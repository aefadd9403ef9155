/* One run of a check on one back end. */
#ifndef TRIT_COMPUTE_CHECK_TRIAL_H
#define TRIT_COMPUTE_CHECK_TRIAL_H

#include "base/bytes.h"
#include "compute/check/check.h"

enum { TRIAL_BUFFERS = 192 };

/* A step that allocates does nothing once one has failed, so a trial tests `rc` once, before its
 * operations. */
struct trial {
    struct backend *b;
    size_t chunk; /* the most rows of a sequence in one operation */
    uint32_t random;
    struct buffer *buffers[TRIAL_BUFFERS];
    size_t n_buffers;
    struct bytes results; /* floats */
    int rc;
    struct trit_error *err;
};

static inline uint32_t random_word(uint32_t *state)
{
    uint32_t x = *state += 0x9e3779b9;
    x = (x ^ x >> 16) * 0x21f0aaad;
    x = (x ^ x >> 15) * 0x735a2d97;
    return x ^ x >> 15;
}

/* From -1 to 1. */
static inline float random_float(uint32_t *state)
{
    return (float)(random_word(state) >> 8) * 0x1p-23f - 1;
}

enum fill {
    FILL_CENTRED,  /* from -1 to 1 */
    FILL_NEAR_ONE, /* from 0.5 to 1.5 */
    FILL_NEGATIVE, /* from -1 to 0 */
    FILL_SIGNS,
    FILL_BYTES, /* sixty-fourths, whose scale as bytes is exact in any block of 32 */
};

void trial_reserve(struct trial *t, struct workload workload);
/* Zeros, freed with the trial. */
struct buffer *trial_buffer(struct trial *t, size_t bytes);
/* With an offset and a gap between rows, which hold values too. */
struct rows trial_rows(struct trial *t, size_t width, size_t n_rows, enum fill fill);
struct buffer *trial_vector(struct trial *t, size_t count, enum fill fill);
/* Adds rows to the results, with their gaps, where a stray write would show. */
void trial_keep(struct trial *t, struct rows r, size_t n_rows);

void try_product(struct trial *t, const struct product_check *c, size_t n_rows);
void try_rows(struct trial *t, size_t n_rows);
void try_attention(struct trial *t, const struct attention_check *c, size_t n_rows);
void try_delta(struct trial *t, const struct delta_check *c, size_t n_rows);

#endif
