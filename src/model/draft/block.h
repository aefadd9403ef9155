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

    struct segment *near;     /* net.segments again, with the pages of the near layers */
    size_t group, logit_rows; /* the most sequences in a group, and the most drafts for them all */

    struct rows taps; /* joined, for the rows of the target's last pass */
    struct rows normed, mixed,
        delta;       /* around DFlash2's convolutions; the first two are also spare */
    struct rows low; /* of the rank of the Markov head or the selector */

    float *noise_levels; /* DSpark adds one row to the anchor and the next to the masks; or NULL */
    struct buffer *scaling; /* the embedding's scale for each channel, and then a zero; or NULL */
    struct lookup predecessors, successors;
    float *confidence, *confidence_bias; /* either may be NULL */
    float *gate;                         /* one row of `low` */
    float *host_rows;   /* for each draft, its h in DSpark and its `low` in DFlash2 */
    struct ranked *top; /* for each draft, its candidates */
};

/* Takes over the file, even if it fails. */
int block_open(struct drafter **out, struct model *target, struct block_file *file,
               struct trit_error *err);

int block_load_input(struct draft_block *d, struct trit_error *err);
/* Writes a block for each request of a group to d->net.a.x. */
int block_input(struct draft_block *d, const struct draft_request *requests, size_t count,
                struct trit_error *err);

int block_load_heads(struct draft_block *d, struct trit_error *err);
/* Fills the requests from the same blocks, once they have been through the layers. */
int block_heads(struct draft_block *d, struct draft_request *requests, size_t count,
                struct trit_error *err);

#endif
