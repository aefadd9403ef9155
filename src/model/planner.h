/* The steps of making a plan, which a drafter's file shares with a model's. Each does nothing once
 * one has failed. */
#ifndef TRIT_MODEL_PLANNER_H
#define TRIT_MODEL_PLANNER_H

#include "model/plan.h"

struct planner {
    struct checkpoint *c;
    bool quantize;
    bool affine;                 /* matrices may be in any of MLX's ordinary quantisations */
    size_t mlx_bits;             /* 0 if this is no MLX pack */
    const char *prefix;          /* of the tensors' names in a folder; NULL in a GGUF */
    size_t layer;                /* as the names number it */
    struct weight_plan *weights; /* of that layer, by role */
    int rc;
    struct trit_error *err;
};

/* Gives p->c an empty plan, which the caller frees even after a failure. */
void planner_start(struct planner *p);
/* planner_start() makes a GGUF's table with this, which gives each weight a tensor of its own under
 * llama.cpp's name. The caller frees *out, even after a failure. */
int plan_separate_tensors(struct tensor_table *out, const struct tensor_table *stored,
                          const struct hparams *hp, struct trit_error *err);
/* The final norm and every layer. */
void planner_trunk(struct planner *p);
/* The MTP head, whose faults go to the plan. */
void planner_mtp(struct planner p);
/* STEM.weight with its .scales and .biases, in an ordinary MLX quantisation. */
struct source planner_affine(struct planner *p, const char *stem, size_t width, size_t rows);
/* Tensor STEM.weight, in any packing. */
struct source planner_matrix(struct planner *p, const char *stem, size_t width, size_t rows);
/* A tensor that must be floating point. */
struct source planner_floats(struct planner *p, const char *stem, const char *suffix, size_t width,
                             size_t rows);

#endif
