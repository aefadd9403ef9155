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
    struct block_layer *layers; /* Weights that belong to no layer are in the first. */

    struct segment *near;     /* These are net.segments, with the pages of the near layers. */
    size_t group, logit_rows; /* A group has at most this many sequences, and drafts. */

    struct rows taps; /* Each row joins the taps of one row of the target's last pass. */
    /* DFlash2's convolutions work in these, and other steps use the first two as scratch. */
    struct rows normed, mixed, delta;
    struct rows low; /* These are as wide as the rank of the Markov head or the selector. */

    float *noise_levels; /* If any, the first row is added to the anchor and the next to masks. */
    struct buffer *scaling; /* If any, it has the embedding's scale by channel, and then a 0. */
    struct lookup predecessors, successors;
    float *confidence, *confidence_bias; /* Either may be NULL. */
    float *gate;                         /* It is as wide as a row of `low`. */
    float *host_rows;   /* Each draft has its h here in DSpark, and its `low` in DFlash2. */
    struct ranked *top; /* Each draft has its candidates here. */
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
