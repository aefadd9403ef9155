/* A vision tower on disk, described and checked but not loaded. The plan holds all the differences
 * between an mmproj file, a Hugging Face folder and an MLX pack. */
#ifndef TRIT_MODEL_VISION_VISION_PLAN_H
#define TRIT_MODEL_VISION_VISION_PLAN_H

#include "model/vision/vision.h"

enum {
    PATCH = 16, /* pixels along a side */
    PATCH_VALUES = 3 * PATCH * PATCH,
    FRAMES = 2, /* the tower was made for video, and takes a picture as two equal frames */
    MERGED = 4, /* patches in a token, two by two */
    MAX_TOWER_LAYERS = 64,
};

enum { TOWER_ROPE_BASE = 10000 }; /* This holds unless the model's files give another. */

enum vision_part {
    /* Of the tower. */
    PART_PATCH,
    PART_PATCH_AGAIN, /* for the second frame, where a file keeps that apart */
    PART_POSITIONS,
    PART_MERGER_NORM,
    PART_MERGER_UP,
    PART_MERGER_DOWN,
    /* Of every layer. */
    PART_ATTENTION_NORM,
    PART_Q,
    PART_K,
    PART_V,
    PART_ATTENTION_OUT,
    PART_FFN_NORM,
    PART_UP,
    PART_DOWN,
    PART_COUNT,
};

/* How far apart a patch's values lie in the input of PART_PATCH. */
struct patch_strides {
    size_t channel, frame, pixel;
};

struct tower_shape {
    size_t layers, embd, ff, heads, head_dim;
    size_t padded_ff; /* the width of PART_DOWN, whose input goes on with zeros */
    size_t output;    /* the width of a token's row */
    size_t grid;      /* the side of the table of positions */
    float eps;
    double rope_base;
    float mean[3], deviation[3]; /* of each channel, from 0 to 1 */
    struct patch_strides strides;
};

struct tower_plan {
    struct gguf gguf; /* of an mmproj file */
    struct tower_shape shape;
    size_t min_pixels, max_pixels;
    /* The tower's own are in layer 0. A vector has width 1. */
    struct weight_plan weights[MAX_TOWER_LAYERS][PART_COUNT];
    struct tensor thirds[MAX_TOWER_LAYERS][3][2]; /* files join q, k and v, and their biases */
};

/* As vision_probe. The checkpoint must outlive the plan. */
int tower_plan_new(struct tower_plan **out, const struct checkpoint *c, const char *mmproj,
                   bool quantize, struct trit_error *err);
void tower_plan_free(struct tower_plan *plan);

/* A part's name in an mmproj file, after any "v.blk.N."; NULL for k and v, which lie within q's. */
const char *tower_gguf_stem(enum vision_part part);

/* Its first steps. The first two fill in the shape, but for what the tensors decide. */
int tower_shape_from_gguf(struct tower_shape *s, const struct gguf *g, struct trit_error *err);
int tower_shape_from_config(struct tower_shape *s, const json_t *config, struct trit_error *err);
int tower_shape_check(const struct tower_shape *s, const struct hparams *hp,
                      struct trit_error *err);
/* Takes from the mmproj file each pixel limit that the plan lacks. */
void tower_limits_from_gguf(struct tower_plan *plan);
/* The folder's pixel limits, means and deviations, if it has them. */
int tower_read_preprocessor(struct tower_plan *plan, const char *folder, struct trit_error *err);

#endif
