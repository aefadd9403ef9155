/* A block drafter, loaded. block.c runs its layers, block_input.c makes the rows that enter them,
 * and block_heads.c turns those that leave them into drafts. */
#ifndef TRIT_MODEL_DRAFT_BLOCK_H
#define TRIT_MODEL_DRAFT_BLOCK_H

#include "model/draft/block_file.h"
#include "model/draft/network.h"

struct block_layer {
    struct weight roles[ROLE_COUNT], parts[PART_COUNT];
};

struct draft_block {
    struct network net;
    struct block_file file;
    struct rope rope;
    struct block_layer *layers; /* the drafter's own weights are in layer 0 */

    struct rows taps;                 /* joined, for the rows of the target's last pass */
    struct rows normed, mixed, delta; /* around DFlash2's convolutions */
    struct rows low;                  /* of the rank of the Markov head or the selector */

    float *noise_levels; /* DSpark adds one row to the anchor and the next to the masks; or NULL */
    struct lookup predecessors, successors;
    float *confidence, *confidence_bias; /* either may be NULL */
    float *gate;                         /* one row of `low` */
};

/* Takes over the file, even if it fails. */
int block_open(struct drafter **out, struct model *target, struct block_file *file,
               struct trit_error *err);

int block_load_input(struct draft_block *d, struct trit_error *err);
/* Writes the block's rows to d->net.a.x. */
int block_input(struct draft_block *d, int32_t anchor, struct trit_error *err);

int block_load_heads(struct draft_block *d, struct trit_error *err);
/* `h` has `most` rows, after the final norm. */
int block_heads(struct draft_block *d, struct rows h, int32_t anchor, size_t most, int32_t *drafts,
                size_t *count, struct trit_error *err);

#endif
