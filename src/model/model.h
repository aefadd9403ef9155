/* A checkpoint loaded on a back end, and its forward pass. */
#ifndef TRIT_MODEL_MODEL_H
#define TRIT_MODEL_MODEL_H

#include "model/plan.h"
#include "model/rope.h"

enum { DEFAULT_BATCH = 128, MAX_BATCH = 4096, LOGIT_ROWS = 32 };

struct weight {
    struct linear linear;  /* of a matrix */
    struct buffer *vector; /* of the others */
};

/* The rows of one forward pass. The two kinds of mixer take turns with the same buffers. */
struct activations {
    struct rows x, angles;
    struct rows q, k, v, attended;
    struct rows qkv, z, alpha, beta, recalled;
    struct rows hidden, logits;
};

struct model {
    const struct checkpoint *checkpoint;
    struct backend *backend;
    size_t batch;       /* the most rows in a pass */
    const char *notice; /* why a slower path was taken, or NULL */

    struct weight (*layers)[ROLE_COUNT]; /* the model's own weights are in layer 0 */
    struct rotation rotations[MAX_ROTATIONS];
    struct rope rope;

    struct activations a;
    struct buffer *activation_memory;
    float *staging;       /* one row on its way to the back end */
    uint8_t *read_buffer; /* for a row of the embedding, which stays in its file */
};

/* The checkpoint must outlive the model. Of the options, the context and quantisation are not used.
 */
int model_load(struct model **out, const struct checkpoint *checkpoint,
               const struct trit_model_options *options, struct trit_error *err);
void model_free(struct model *m);

/* The row of a batch that is to give logits, and where they go. */
struct output {
    size_t row;
    float *logits;
};

/* Runs a batch of at most m->batch rows, one for each token; `outputs` are in rising order of row.
 * It can fail only before it has changed any sequence. */
int model_forward(struct model *m, const int32_t *tokens, const struct batch *batch,
                  const struct output *outputs, size_t n_outputs, struct trit_error *err);

#endif
