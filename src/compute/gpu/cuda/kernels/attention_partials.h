/* A query's softmax over some positions, and how two of them become one.
 *
 * A partial result is the weighted sum of the values, the top score and the total of the weights.
 * Scores are in powers of two. A row's output is the fold of its spans from first to last. Several
 * kernels fold, all with the arithmetic here, so it does not matter which of them takes a span. */
#ifndef TRIT_COMPUTE_CUDA_ATTENTION_PARTIALS_H
#define TRIT_COMPUTE_CUDA_ATTENTION_PARTIALS_H

#include "compute/gpu/cuda/attention_shape.h"
#include "compute/gpu/cuda/kernels/common.h"

/* The top score of no positions. It is finite, so that the difference of two tops is a number.
 * Folding in such a result, whose sums are zeros, can change nothing but the sign of a zero. */
#define NO_TOP (-3e38f)

struct fold_factors {
    float fade, weight; /* of what came before, and of the span */
};

DEVICE fold_factors factors_for(float top_before, float span_top)
{
    const float top = fmaxf(top_before, span_top);
    return {power_of_two(top_before - top), power_of_two(span_top - top)};
}

DEVICE float fold(float before, float span, fold_factors f)
{
    return fmaf(before, f.fade, span * f.weight);
}

DEVICE float4 fold(float4 before, float4 span, fold_factors f)
{
    return multiply_add(before, four_of(f.fade), span * four_of(f.weight));
}

/* Place 0 holds the waves folded so far, and the others the spans of this wave. */
DEVICE float *partial_at(const attention_params &p, uint32_t place, uint32_t ordinal, uint32_t head)
{
    return pointer<float>(p.partials) +
           static_cast<size_t>((place * p.n_rows + ordinal) * p.heads + head) * p.partial_floats;
}

/* The top and the total, which follow the sums. Place 0 has them for each cell across the head,
 * since each cell is read and then rewritten apart from the others. */
DEVICE float2 &top_and_total(const attention_params &p, float *partial, uint32_t place,
                             uint32_t channel)
{
    return reinterpret_cast<float2 *>(partial + p.dim)[place ? 0 : channel / CELL];
}

#endif
