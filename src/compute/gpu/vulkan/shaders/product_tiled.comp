// Products for many tokens, where arithmetic sets the pace. A workgroup unpacks a slab of 64 rows
// to shared memory once for 64 tokens, and each thread multiplies four rows by four tokens.
// Workgroups: runs of TILED_SIDE tokens, runs of TILED_SIDE rows.
#version 450
#extension GL_EXT_spirv_intrinsics : enable
#ifdef MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_shader_explicit_arithmetic_types_int32 : require
#endif
#include "common.glsl"
#include "product.glsl"
#include "tiles.glsl"

shared vec2 scales[TILED_SIDE], cells[TILED_SIDE];
shared uvec2 factors[TILED_SIDE];

// All threads fetch inputs, and a quarter of them weights. Every load starts before the first store.
void fill_tiles(uint kind, factor_params f, uint row, uint first_token, uint slab)
{
    uint count = operand_count(kind), last = p.n_tokens - 1;
    uvec2 tokens = (thread + uvec2(0, THREADS)) / count;
    packed_row loaded;
    vec2 cell;
    if (thread < TILED_SIDE) {
        loaded = load_slab(kind, f, row, slab);
        cell = load_cell(kind, f, min(first_token + thread, last), slab);
    }
    uvec4 x[2];
    [[unroll]] for (uint i = 0; i < 2; i++)
        if (i * THREADS < count * TILED_SIDE)
            x[i] = load_input(kind, f, min(first_token + tokens[i], last), slab, thread % count);
    if (thread < TILED_SIDE) {
        slab_row w = unpack_slab(kind, loaded, row);
        [[unroll]] for (uint i = 0; i < 8; i++)
            if (i < count)
                put_operand(WEIGHTS, thread, i, w.operands[i]);
        if (SLAB_IS_K(kind))
            factors[thread] = w.factors;
        scales[thread] = w.scale;
        cells[thread] = cell;
    }
    [[unroll]] for (uint i = 0; i < 2; i++)
        if ((i + 1) * THREADS <= count * TILED_SIDE || tokens[i] < TILED_SIDE)
            put_operand(INPUTS, tokens[i], thread % count, x[i]);
}

void add_tiles(uint kind, inout mat4 totals)
{
    uint row = thread % APART, token = thread / APART;
    ivec4 sums[4];
    sum_tiles(kind, sums);
    vec2 scale[4];
    [[unroll]] for (uint r = 0; r < 4; r++)
        scale[r] = scales[row + r * APART];
    [[unroll]] for (uint t = 0; t < 4; t++) {
        vec2 cell = cells[token + t * APART];
        [[unroll]] for (uint r = 0; r < 4; r++)
            totals[t][r] = add_slab(kind, totals[t][r], sums[t][r], scale[r], cell);
    }
}

void add_k_tiles(uint kind, inout mat4 totals)
{
    uint row = thread % APART, token = thread / APART;
    ivec2 sums[16];
    [[unroll]] for (uint j = 0; j < 16; j++)
        sums[j] = ivec2(0);
    [[dont_unroll]] for (uint i = 0; i < 8; i++) {
        uvec4 x[4];
        [[unroll]] for (uint t = 0; t < 4; t++)
            x[t] = get_operand(INPUTS, token + t * APART, i);
        [[unroll]] for (uint r = 0; r < 4; r++) {
            uvec4 w = get_operand(WEIGHTS, row + r * APART, i);
            ivec2 terms = k_terms(kind, factors[row + r * APART], i);
            [[unroll]] for (uint t = 0; t < 4; t++)
                sums[4 * t + r] += terms * k_products(kind, w, x[t]);
        }
    }
    [[unroll]] for (uint j = 0; j < 16; j++)
        totals[j / 4][j % 4] = add_k_slab(totals[j / 4][j % 4], sums[j], scales[row + j % 4 * APART],
                                          cells[token + j / 4 * APART]);
}

// `row` is the one that this thread unpacks.
mat4 multiply(uint kind, factor_params f, uint row, uint first_token, uint slices)
{
    precise mat4 totals = mat4(0);
    [[dont_unroll]] for (uint slice = 0; slice < slices; slice++) {
        mat4 sums = mat4(0);
        for (uint slab = slice; slab < f.per_tile; slab += slices) {
            fill_tiles(kind, f, row, first_token, slab);
            barrier();
            if (SLAB_IS_K(kind))
                add_k_tiles(kind, sums);
            else
                add_tiles(kind, sums);
            barrier();
        }
        [[unroll]] for (uint t = 0; t < 4; t++)
            totals[t] += sums[t];
    }
    return totals;
}

void main()
{
    uint index = find_result(gl_WorkGroupID.y), first_token = gl_WorkGroupID.x * TILED_SIDE;
    uint first_row = (gl_WorkGroupID.y - p.results[index].first_group) * TILED_SIDE;
    uint row = min(first_row + thread, p.results[index].y.width - 1);
    mat4 sums = mat4(0), gates;
    for (int side = int(p.results[index].gated); side >= 0; side--) {
        factor_params f = p.factors[2 * index + side];
        gates = sums;
        if (KIND_A == KIND_B || f.kind == KIND_A)
            sums = multiply(KIND_A, f, row, first_token, slices_of(index));
        else
            sums = multiply(KIND_B, f, row, first_token, slices_of(index));
    }
    // The results move up to the front in turn: indexed, they could not stay in registers.
    [[dont_unroll]] for (uint i = 0; i < 16; i++) {
        store_result(index, first_token + thread / APART + i % 4 * APART,
                     first_row + thread % APART + i / 4 * APART, sums[0].x, gates[0].x);
        sums = mat4(sums[1], sums[2], sums[3], sums[0].yzwx);
        gates = mat4(gates[1], gates[2], gates[3], gates[0].yzwx);
    }
}
