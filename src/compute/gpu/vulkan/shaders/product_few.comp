// Products for a few tokens, where reading the weights sets the pace. A thread takes one slice of
// one row, straight from memory to registers.
// Workgroups: runs of FEW_AT_ONCE tokens, tiles of rows.
#version 450
#extension GL_EXT_spirv_intrinsics : enable
#include "common.glsl"
#include "product.glsl"

shared float slice_sums[2][FEW_AT_ONCE][THREADS];

uint first_token, n_tokens;

void sum_slice(uint kind, factor_params f, uint side, uint row)
{
    for (uint slab = thread / SLAB_ROWS; slab < f.per_tile; slab += SLICES) {
        slab_row w = load_slab(kind, f, row, slab);
        for (uint t = 0; t < n_tokens; t++) {
            uint token = first_token + t;
            int sum = 0;
            [[unroll]] for (uint i = 0; i < 8; i++)
                if (i < operand_count(kind))
                    sum = multiply_add(kind, sum, w.operands[i], load_input(kind, f, token, slab, i));
            slice_sums[side][t][thread] =
                add_slab(kind, slice_sums[side][t][thread], sum, w.scale, load_cell(kind, f, token, slab));
        }
    }
}

float add_slices(uint side, uint t, uint lane)
{
    precise float total = 0;
    [[dont_unroll]] for (uint i = 0; i < SLICES; i++)
        total += slice_sums[side][t][i * SLAB_ROWS + lane];
    return total;
}

void main()
{
    uint index = find_result(gl_WorkGroupID.y), gated = p.results[index].gated;
    uint lane = thread % SLAB_ROWS;
    uint row = (gl_WorkGroupID.y - p.results[index].first_group) * SLAB_ROWS + lane;
    first_token = gl_WorkGroupID.x * FEW_AT_ONCE;
    n_tokens = min(FEW_AT_ONCE, p.n_tokens - first_token);
    for (uint side = 0; side <= gated; side++) {
        for (uint t = 0; t < n_tokens; t++)
            slice_sums[side][t][thread] = 0;
        factor_params f = p.factors[2 * index + side];
        if (KIND_A == KIND_B || f.kind == KIND_A)
            sum_slice(KIND_A, f, side, row);
        else
            sum_slice(KIND_B, f, side, row);
    }
    barrier();
    uint t = thread / SLAB_ROWS;
    if (t < n_tokens)
        store_result(index, first_token + t, row, add_slices(0, t, lane), add_slices(gated, t, lane));
}
