/* A checkpoint loaded on one or two back ends, and its forward pass. One thread at a time may call
 * a model. */
#ifndef TRIT_MODEL_MODEL_H
#define TRIT_MODEL_MODEL_H

#include "base/digest.h"
#include "model/activations.h"
#include "model/memory_plan.h"
#include "model/pages.h"
#include "model/plan.h"
#include "model/rope.h"

/* The adapters of one matrix, as in model/lora/lora.h. */
struct lora_factors {
    struct addend b; /* It comes first, so that a matrix's addend leads to `a`. */
    struct linear a; /* Its product goes to b.in. */
};

struct weight {
    struct linear linear;  /* of a matrix */
    struct buffer *vector; /* of the others */
    struct lora_factors lora;
};

/* A stage is a range of layers on one back end. A layer never changes stage, since that would
 * change its bits. */
struct stage {
    struct backend *backend; /* It is NULL if the stage has no layers. */
    size_t first, end;
    struct rotation rotations[MAX_ROTATIONS];
    struct activations a;
    struct buffer *activation_memory;
    struct rows narrow;           /* The adapters' A x go here, in a buffer of their own. */
    struct linear lora_embedding; /* This is the B of the embedding's adapters. */
};

struct model {
    const struct checkpoint *checkpoint;
    struct gguf mmproj; /* A tower may come from this file alone, if the options named one. */
    struct memory_plan plan;
    /* The model's one thread pool. The back ends borrow it, and between operations so may the
     * thread that calls the model. */
    struct pool *workers;
    struct stage stages[MAX_STAGES];
    struct backend *backend; /* This is the main stage's. */
    size_t batch;            /* A pass has at most this many rows, */
    size_t logit_rows;       /* and this many outputs stay readable after it. */
    const char *notice;      /* This says why the device or a slower path was taken, or is NULL. */
    char placement[2048];    /* This holds the notice. */

    struct weight (*layers)[ROLE_COUNT]; /* Weights that belong to no layer are in the first. */
    struct rope rope;

    struct {
        size_t count;         /* of adapters */
        struct digest digest; /* This covers all that they add, with their scales. */
        uint16_t *table;      /* The embedding's A has `rank` halves for each token, */
        size_t rank;
        float scale; /* which are to be multiplied by this. */
    } lora;

    struct kv_format kv;
    /* Each attention layer may have one, on its stage. The model frees them. */
    struct buffer *key_means[MAX_LAYERS];
    struct page_size page_size, state_size, log_size;
    size_t page_bytes, state_bytes; /* These total the first two sizes. Either may be 0. */
    struct page_pool pool;

    struct segment *segments; /* These are a pass's segments, as one stage takes them. */
    float *staging;           /* This holds one row on its way to a back end. */
    uint8_t *read_buffer;     /* A row of the embedding is read from its file into this. */
};

/* Returns the stage of a weight, by its index in the plan. The embedding's is the main one, which
 * is where drafters use it. */
static inline size_t model_stage_of(const struct model *m, size_t index)
{
    const bool in_layer = index % ROLE_COUNT >= ROLE_MIXER_NORM;
    return in_layer && index / ROLE_COUNT < m->stages[STAGE_FRONT].end ? STAGE_FRONT : STAGE_MAIN;
}

/* The checkpoint must outlive the model. The options that count are those that memory_plan_place
 * reads, the threads, the instruction set and the progress. The device is the GPU that they name,
 * unchecked, or else the CPU. placement/choice.h has the loader that chooses. */
int model_load(struct model **out, const struct checkpoint *checkpoint,
               const struct trit_model_options *options, struct trit_error *err);
/* Does the same, but the first `split` layers, which are not all, form a stage of their own even if
 * the main one is on the CPU too. */
int model_load_split(struct model **out, const struct checkpoint *checkpoint,
                     const struct trit_model_options *options, size_t split,
                     struct trit_error *err);
/* Does the same, but "auto" stands for the choice, if there is one, and a GPU must pass the
 * self-check of those kernels. If a GPU that is not named cannot be used, the result is
 * MODEL_GPU_REFUSED, and *err says why. */
enum { MODEL_GPU_REFUSED = 2 };
int model_load_on(struct model **out, const struct checkpoint *checkpoint,
                  const struct trit_model_options *options, const struct device_choice *choice,
                  const struct model_kernels *checked, struct trit_error *err);
void model_free(struct model *m);

/* Changes the format of KV. No sequence may hold any. */
void model_set_kv(struct model *m, struct kv_format format);
/* Adds the time of each later operation to *profile, until called with NULL. */
void model_profile(struct model *m, struct profile *profile);
/* Returns the back end of an attention layer, by its number among those. */
struct backend *model_attention_backend(const struct model *m, size_t index);
/* Returns the host's memory that the weights take, with a drafter or tower of that size. */
static inline uint64_t model_host_weights(const struct model *m, uint64_t companion_bytes)
{
    const struct footprint *host = &m->plan.on[MEMORY_HOST];
    return host->weights - host->drafter + (m->plan.gpu_layers ? 0 : companion_bytes);
}

struct input_row {
    int32_t token;
    struct place place;
    const float *embedding; /* Unless NULL, it replaces the token's, and is not rotated. */
};

/* A row of a batch that is to give logits, and what the host wants of them at once. */
struct output {
    size_t row;
    float *logits;                     /* receives them all, unless it is NULL */
    const struct selection *selection; /* or NULL */
};

/* Looks at the activations in the course of a pass, and changes nothing there. Either function may
 * be NULL. */
struct observer {
    /* s->a.k holds the turned keys of this attention layer, by its number among those. */
    void (*keys)(void *user, const struct stage *s, size_t index, size_t n_rows);
    /* s->a.x holds the stream after this many layers, from 0 to all of them. */
    void (*stream)(void *user, const struct stage *s, size_t layers, size_t n_rows);
    void *user;
};

struct pass {
    struct batch batch; /* It has at most m->batch rows, in segments from sequence_segment. */
    const struct input_row *inputs; /* There is one for each row. */
    const struct output *outputs;   /* They are in rising order of row. */
    size_t n_outputs;
    /* Unless this is NULL, states[i] is NULL or receives row i as it leaves the last norm. */
    float *const *states;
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

/* Writes the inputs' embeddings to rows of the main stage, as the first layer takes them. */
int model_embed(struct model *m, const struct input_row *inputs, size_t n_rows, struct rows x,
                struct trit_error *err);

/* Brings the state to where the first `count` rows of a tentative segment would have, with the same
 * bits. It reads no weights but the smallest, and uses the log up. */
void model_replay(struct model *m, const struct page *state, const struct page *log, size_t count);

#endif
