/* The file of a drafter that proposes a block of tokens in one pass: DSpark, DFlash or DFlash2. It
 * is described and checked against a target, but not loaded. */
#ifndef TRIT_MODEL_DRAFT_BLOCK_FILE_H
#define TRIT_MODEL_DRAFT_BLOCK_FILE_H

#include "model/draft/draft.h"

enum { MAX_TAPS = 64, MAX_BLOCK = 64, SNR_FEATURES = 128 };

enum variant { VARIANT_DSPARK, VARIANT_DFLASH, VARIANT_DFLASH2 };

/* The weights that an ordinary layer has no role for. */
enum block_part {
    /* Of the drafter. */
    PART_FUSE,
    PART_FUSED_NORM,
    PART_HEAD, /* with a reduced vocabulary */
    PART_MARKOV_OUT,
    PART_SELECTOR,
    /* Of each DFlash2 layer: the fixed taps of a convolution, then the matrix that adds to them. */
    PART_ATTENTION_BASE,
    PART_ATTENTION_DELTA,
    PART_FFN_BASE,
    PART_FFN_DELTA,
    PART_COUNT,
};

/* What the host reads for itself. A weight that the drafter lacks has no tensor. */
struct block_sources {
    struct source predecessors; /* DSpark's Markov table A, or the selector's P */
    struct source successors;
    struct source confidence, confidence_bias;
    struct source snr[2], snr_bias[2];
};

struct block_file {
    struct checkpoint *c; /* its layers and final norm, as of a Qwen3 without embedding or head */
    struct weight_plan (*parts)[PART_COUNT]; /* by layer; the drafter's own are in layer 0 */
    struct block_sources host;

    enum variant variant;
    size_t block;     /* rows: the anchor, then masks */
    size_t first_row; /* the one that gives the first draft */
    int32_t mask;
    size_t taps[MAX_TAPS], n_taps; /* each is the target's stream after so many layers */
    int32_t *tokens; /* of a reduced vocabulary, by row of the drafter's head; or NULL */
    size_t n_tokens;
    bool causal;
    size_t windows[MAX_LAYERS]; /* as in struct attention */

    size_t rank; /* of the Markov head or the selector; 0 if there is neither */
    size_t candidates, conv_taps, conv_group;
    float embedding_scale, logit_scale, logit_cap; /* 0 for none */
};

/* `f` starts zeroed, and is to be closed even after a failure. */
int block_file_open(struct block_file *f, const struct checkpoint *target, const char *path,
                    struct trit_error *err);
void block_file_close(struct block_file *f);
/* Whether the layer sees less far back than another, so that its pages can go sooner. */
bool block_layer_is_near(const struct block_file *f, size_t layer);
/* The most sequences that draft at once. */
size_t block_file_group(const struct block_file *f);
struct drafter_info block_file_info(const struct block_file *f);

#endif
