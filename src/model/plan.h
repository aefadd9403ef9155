/* Which tensor plays which part, and what must be done to it on the way in. A plan holds all the
 * differences between containers, so that every container gives the same model. */
#ifndef TRIT_MODEL_PLAN_H
#define TRIT_MODEL_PLAN_H

#include "compute/check/check.h"
#include "model/checkpoint.h"

enum tensor_role {
    /* Of the model. */
    ROLE_EMBEDDING,
    ROLE_HEAD,
    ROLE_OUTPUT_NORM,
    ROLE_ROPE_DIVISORS,
    /* Of every layer. */
    ROLE_MIXER_NORM,
    ROLE_FFN_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    /* Of an attention layer. */
    ROLE_Q,
    ROLE_K,
    ROLE_V,
    ROLE_ATTENTION_OUT,
    ROLE_Q_NORM,
    ROLE_K_NORM,
    /* Of a recurrent layer. */
    ROLE_QKV,
    ROLE_Z,
    ROLE_ALPHA,
    ROLE_BETA,
    ROLE_GDN_OUT,
    ROLE_TAPS,
    ROLE_A,
    ROLE_DT_BIAS,
    ROLE_GDN_NORM,
    ROLE_COUNT,
};

/* The MTP head is an attention layer, a ROLE_OUTPUT_NORM, perhaps an embedding and a head, and: */
enum { MTP_JOIN = ROLE_COUNT, MTP_EMBEDDING_NORM, MTP_HIDDEN_NORM, MTP_ROLE_COUNT };

enum { MAX_ROTATIONS = 64 };

/* What happens to a vector's values. */
enum fixup { FIX_NONE, FIX_PLUS_ONE, FIX_NEGATIVE_EXP };

struct weight_plan {
    struct source source; /* no tensor if the model lacks this weight; a vector has width 1 */
    struct source bias;
    bool is_matrix;
    enum fixup fixup;
    const struct rotation_plan *rotation;
};

struct rotation_plan {
    size_t width, block;
    float *signs;
};

struct model_plan {
    const struct tensor_table *tensors; /* These are a folder's own, or else `separate`. */
    struct tensor_table separate;       /* A GGUF's fused tensors are cut up here. */
    bool *claimed;                      /* for each tensor */
    const char *prefix;                 /* of the decoder's tensors in a folder */
    struct rotation_plan rotations[MAX_ROTATIONS];
    size_t n_rotations;
    bool grouped_heads; /* a rotated ROLE_GDN_OUT wants its input in grouped order */

    /* A fault in the MTP head stops only those who draft with it. */
    struct weight_plan mtp[MTP_ROLE_COUNT];
    struct trit_error mtp_fault; /* TRIT_E_NOT_FOUND if there is no head */

    size_t n_weights;
    struct weight_plan weights[]; /* [layer][role]; the model's own are in layer 0 */
};

/* Makes c->plan, which the caller frees even after a failure. */
int plan_new(struct checkpoint *c, bool quantize, struct trit_error *err);
/* Plans the MTP head in an MLX pack's folder mtp/, if the plan has none yet. It fails only if
 * memory runs out, and leaves any other fault in the plan. */
int plan_mtp_folder(struct checkpoint *c, bool quantize, struct trit_error *err);
void plan_free(struct model_plan *plan);

/* What these weights take once loaded. */
uint64_t plan_bytes(const struct weight_plan *weights, size_t count);

/* The kernels that the checkpoint runs on, with KV of that format. */
struct model_kernels plan_kernels(const struct checkpoint *c, struct kv_format kv);
/* Reads every weight, the MTP head's too, and fails on one that is not finite or on a fault in that
 * head. `progress` counts bytes. */
int plan_check_weights(const struct checkpoint *c, const struct trit_progress *progress,
                       struct trit_error *err);

/* A GGUF tensor's name is any "blk.N.", the stem, and the suffix. `mtp` is for the head's roles. */
const char *plan_gguf_stem(const struct hparams *hp, size_t role, bool mtp);
/* A folder's tensor has this stem, after its prefix and any "layers.N.". */
const char *plan_folder_stem(size_t role, bool mtp);
const char *plan_suffix(size_t role);

/* Returns the order that brings the rows of a weight from a GGUF, or else from a folder, to ours.
 */
struct reorder plan_row_order(const struct hparams *hp, size_t role, bool gguf);

/* Finds a tensor and marks it as accounted for. */
const struct tensor *plan_claim(struct model_plan *plan, const char *stem, const char *suffix);

#endif
