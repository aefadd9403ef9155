/* A checkpoint loaded on a back end, and its forward pass. */
#ifndef TRIT_MODEL_MODEL_H
#define TRIT_MODEL_MODEL_H

#include "model/gpu_needs.h"
#include "model/pages.h"
#include "model/plan.h"
#include "model/rope.h"

enum { DEFAULT_BATCH = 128, MAX_BATCH = 4096, LOGIT_ROWS = 128 };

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
    struct file mmproj; /* A tower may come from this file alone, if the options named one. */
    /* The model's one thread pool. The back ends borrow it, and between operations so may the
     * thread that calls the model. */
    struct pool *workers;
    struct backend *backend;
    size_t batch;               /* the most rows in a pass */
    size_t logit_rows;          /* the most outputs that stay readable after one */
    const char *notice;         /* why a slower path was taken, or NULL */
    struct trit_error fallback; /* why a GPU was passed over, which the notice then says */

    struct weight (*layers)[ROLE_COUNT]; /* the model's own weights are in layer 0 */
    struct rotation rotations[MAX_ROTATIONS];
    struct rope rope;

    struct kv_format kv;
    struct buffer
        *key_means[MAX_LAYERS];     /* for each attention layer, or NULL; the model frees them */
    size_t page_bytes, state_bytes; /* of a sequence; either may be 0 */
    struct page_pool pool;

    struct activations a;
    struct buffer *activation_memory;
    float *staging;       /* one row on its way to the back end */
    uint8_t *read_buffer; /* for a row of the embedding, which stays in its file */
};

/* The checkpoint must outlive the model. The options that count are those for the back end,
 * the batch, the KV types and the progress. */
int model_load(struct model **out, const struct checkpoint *checkpoint,
               const struct trit_model_options *options, struct trit_error *err);
void model_free(struct model *m);

/* What model_load checks a GPU against. */
struct gpu_plan model_gpu_plan(const struct checkpoint *c,
                               const struct trit_model_options *options);

struct input_row {
    int32_t token;
    struct place place;
    const float *embedding; /* if not NULL, it stands in for the token's, and is not rotated */
};

/* A row of a batch that is to give logits, and what the host wants of them at once. */
struct output {
    size_t row;
    float *logits;                     /* receives them all, unless it is NULL */
    const struct selection *selection; /* or NULL */
};

/* Looks at m->a in the course of a pass, and changes nothing there. Either function may be NULL. */
struct observer {
    /* m->a.k holds the turned keys of this attention layer, by its number among those. */
    void (*keys)(void *user, size_t index, size_t n_rows);
    /* m->a.x holds the stream after this many layers, from 0 to all of them. */
    void (*stream)(void *user, size_t layers, size_t n_rows);
    void *user;
};

struct pass {
    struct batch batch;             /* of at most m->batch rows */
    const struct input_row *inputs; /* one for each */
    const struct output *outputs;   /* in rising order of row */
    size_t n_outputs;
    const struct observer *observer; /* or NULL */
};

/* Unless the device is lost, it can fail only before it has changed any sequence. */
int model_forward(struct model *m, const struct pass *pass, struct trit_error *err);

/* After a pass with at most m->logit_rows outputs, their logits stay readable until the next pass,
 * whatever a drafter does. The first function returns those of an output in place, for any thread
 * to read, or NULL if they are in a device's memory. The second copies them from anywhere. */
const float *model_logits(const struct model *m, size_t output);
int model_read_logits(struct model *m, size_t output, float *to, struct trit_error *err);

/* Waits for all that was asked of the model's devices. After a failure they are lost. */
int model_finish(struct model *m, struct trit_error *err);
bool model_is_lost(const struct model *m);

/* Writes the inputs' embeddings to `x`, as the first layer takes them. */
int model_embed(struct model *m, const struct input_row *inputs, size_t n_rows, struct rows x,
                struct trit_error *err);

/* The size of a tentative segment's log; 0 if the model has no recurrent layer. */
size_t model_log_bytes(const struct model *m);
/* Brings the state to where the first `count` rows of a tentative segment would have, with the same
 * bits. It reads no weights but the smallest, and uses the log up. */
void model_replay(struct model *m, const struct page *state, const struct page *log, size_t count);

#endif
