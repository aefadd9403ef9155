/* A vision tower loaded on a back end, and what it makes of a patch before its first layer. */
#ifndef TRIT_MODEL_VISION_VISION_TOWER_H
#define TRIT_MODEL_VISION_VISION_TOWER_H

#include "model/vision/vision_plan.h"

enum { TOWER_BATCH = 192 }; /* patches in one operation: whole pages, and whole tokens */

struct tower {
    struct model *model;
    struct backend *backend;
    struct tower_plan *plan; /* It is NULL once all is loaded. */
    size_t next;             /* This part is loaded next; it is layer * PART_COUNT + part. */
    struct tower_shape shape;
    /* Weights of no layer are in the first. A norm's bias is where a matrix's would be. */
    struct weight layers[MAX_TOWER_LAYERS][PART_COUNT];
    size_t input_widths[MAX_TOWER_LAYERS][PART_COUNT]; /* of the matrices */
    float *positions;                                  /* [grid][grid][embd], on the host */
    struct rope rope;                                  /* for one of the two axes */
};

/* Each fills in a row for the patch of this number. Patches are numbered token by token. */
typedef void patch_fn(float *out, const struct tower *t, const struct trit_image *image,
                      size_t number);

patch_fn patch_values;   /* FRAMES * PATCH_VALUES */
patch_fn patch_position; /* embd */
patch_fn patch_angles;   /* head_dim */

#endif
