// Products for a few tokens, where reading the weights sets the pace. A thread takes one slice of
// one row, straight from memory to registers.
// Workgroups: runs of TOKENS tokens, tiles of rows.
#version 450
#extension GL_EXT_spirv_intrinsics : enable
#include "common.glsl"
#include "product.glsl"

layout(constant_id = 2) const uint TOKENS = 1;

shared float slice_sums[2][TOKENS][THREADS];

void sum_slice(uint kind, factor_params f, uint side, uint row, uint first_token)
{
    float totals[TOKENS];
    [[unroll]] for (uint t = 0; t < TOKENS; t++)
        totals[t] = 0;
    for (uint slab = thread / SLAB_ROWS; slab < f.per_tile; slab += SLICES) {
        slab_row w = load_slab(kind, f, row, slab);
        [[unroll]] for (uint t = 0; t < TOKENS; t++) {
            uint token = min(first_token + t, p.n_tokens - 1);
            int sum = 0;
            [[unroll]] for (uint i = 0; i < 8; i++)
                if (i < operand_count(kind))
                    sum = multiply_add(kind, sum, w.operands[i], load_input(kind, f, token, slab, i));
            totals[t] = add_slab(kind, totals[t], sum, w.scale, load_cell(kind, f, token, slab));
        }
    }
    [[unroll]] for (uint t = 0; t < TOKENS; t++)
        slice_sums[side][t][thread] = totals[t];
}

float add_slices(uint side, uint t, uint lane)
{
    precise float total = 0;
    for (uint i = 0; i < SLICES; i++)
        total += slice_sums[side][t][i * SLAB_ROWS + lane];
    return total;
}

void main()
{
    uint index = find_result(gl_WorkGroupID.y), gated = p.results[index].gated;
    uint lane = thread % SLAB_ROWS, first_token = gl_WorkGroupID.x * TOKENS;
    uint row = (gl_WorkGroupID.y - p.results[index].first_group) * SLAB_ROWS + lane;
    for (uint side = 0; side <= gated; side++) {
        factor_params f = p.factors[2 * index + side];
        if (KIND_A == KIND_B || f.kind == KIND_A)
            sum_slice(KIND_A, f, side, row, first_token);
        else
            sum_slice(KIND_B, f, side, row, first_token);
    }
    barrier();
    uint t = thread / SLAB_ROWS;
    if (t < TOKENS)
        store_result(index, first_token + t, row, add_slices(0, t, lane), add_slices(gated, t, lane));
}
