/* The rows that a pass works in. Their sizes follow from the header, so the memory plan uses them
 * too. */
#ifndef TRIT_MODEL_ACTIVATIONS_H
#define TRIT_MODEL_ACTIVATIONS_H

#include "model/hparams.h"

enum { LOGIT_ROWS = 128 }; /* A pass keeps at most this many rows of logits. */

/* The two kinds of mixer, the feed-forward block and the last norm take turns with the same memory.
 */
struct activations {
    struct rows x, angles;
    struct rows q, k, v, attended;
    struct rows qkv, z, alpha, beta, recalled;
    struct rows hidden, normed, logits;
};

/* Takes the next `n_rows` rows, of a buffer that may be NULL while its size is being found. A
 * stride of an odd number of cache lines keeps the rows of a batch out of each other's cache sets.
 */
struct rows take_rows(struct buffer *buffer, size_t *used, size_t width, size_t n_rows);

/* Returns the bytes that the buffer needs. Only a stage with the head has rows of logits. */
size_t activations_lay_out(struct activations *a, struct buffer *buffer, const struct hparams *hp,
                           size_t batch, bool head);
struct workload activations_workload(const struct hparams *hp, size_t batch);

#endif
