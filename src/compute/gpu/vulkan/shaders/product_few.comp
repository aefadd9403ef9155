// Products for a few tokens, where reading the weights sets the pace. A thread takes one slice of
// one row, straight from memory to registers, and asks for each slab before it adds the one before.
// Workgroups: runs of FEW_AT_ONCE tokens, runs of as many rows as have a thread for each slice.
#version 450
#extension GL_EXT_spirv_intrinsics : enable
#include "common.glsl"
#include "product.glsl"

// Where a dispatch has one token this may be 1, which takes fewer registers.
layout(constant_id = 2) const uint TOKENS = FEW_AT_ONCE;
const uint STAGED = TOKENS == 1 ? 64 : 32; // slabs of each token's input on the board

shared uvec4 board[TOKENS * STAGED * 8]; // the inputs, and at last the sums of each thread
shared vec2 cells[TOKENS][STAGED];

uint first_token, n_tokens;

// Brings the inputs of the STAGED slabs from `first`. Every thread must call it.
void stage_inputs(uint kind, factor_params f, uint first)
{
    uint slabs = min(STAGED, f.per_tile - first), last = slabs * operand_count(kind) - 1;
    barrier();
    [[unroll]] for (uint t = 0; t < ROLLED_IN_SOFTWARE(TOKENS); t++) {
        uint token = first_token + min(t, n_tokens - 1);
        vec2 cell = load_cell(kind, f, token, first + min(thread, slabs - 1));
        [[unroll]] for (uint i = 0; i < STAGED * 8; i += THREADS)
            board[t * STAGED * 8 + i + thread] = load_input(kind, f, token, first, min(i + thread, last));
        if (thread < STAGED)
            cells[t][thread] = cell;
    }
    barrier();
}

ivec2 sum_k_row(uint kind, slab_row w, uint first)
{
    ivec2 sums = ivec2(0);
    [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(8); i++)
        sums += k_terms(kind, w.factors, i) * k_products(kind, w.operands[i], board[first + i]);
    return sums;
}

void add_row(uint kind, slab_row w, uint staged, inout vec4 totals)
{
    [[unroll]] for (uint t = 0; t < ROLLED_IN_SOFTWARE(TOKENS); t++)
        if (t == 0 || t < n_tokens) {
            uint first = t * STAGED * 8 + staged * operand_count(kind);
            if (SLAB_IS_K(kind)) {
                totals[t] = add_k_slab(totals[t], sum_k_row(kind, w, first), w.scale, cells[t][staged]);
                continue;
            }
            int sum = 0;
            [[unroll]] for (uint i = 0; i < 8; i++)
                if (i < operand_count(kind))
                    sum = multiply_add(kind, sum, w.operands[i], board[first + i]);
            totals[t] = add_slab(kind, totals[t], sum, w.scale, cells[t][staged]);
        }
}

// Returns a sum for each token.
vec4 sum_slice(uint kind, factor_params f, uint row, uint slice, uint slices)
{
    packed_row next = load_slab(kind, f, row, min(slice, f.per_tile - 1));
    vec4 totals = vec4(0);
    for (uint first = 0; first < f.per_tile; first += slices) {
        if (first % STAGED == 0)
            stage_inputs(kind, f, first);
        uint slab = first + slice;
        packed_row loaded = next;
        if (first + slices < f.per_tile)
            next = load_slab(kind, f, row, min(slab + slices, f.per_tile - 1));
        if (slab < f.per_tile)
            add_row(kind, unpack_slab(kind, loaded, row), slab % STAGED, totals);
    }
    return totals;
}

// The sums of a row for one token: of its own matrix, and of its gate.
vec2 add_slices(uint t, uint lane, uint rows)
{
    precise vec2 total = vec2(0);
    for (uint first = lane; first < THREADS; first += SLICES * rows)
        [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(SLICES); i++)
            total += uintBitsToFloat(uvec2(board[first + i * rows][t], board[THREADS + first + i * rows][t]));
    return total;
}

void main()
{
    uint index = find_result(gl_WorkGroupID.y), slices = slices_of(index), rows = THREADS / slices;
    uint lane = thread % rows, slice = thread / rows;
    uint row = (gl_WorkGroupID.y - p.results[index].first_group) * rows + lane;
    first_token = gl_WorkGroupID.x * FEW_AT_ONCE;
    n_tokens = min(TOKENS, p.n_tokens - first_token);
    vec4 sums = vec4(0), gates;
    [[dont_unroll]] for (int side = int(p.results[index].gated); side >= 0; side--) {
        factor_params f = p.factors[2 * index + side];
        gates = sums;
        if (KIND_A == KIND_B || f.kind == KIND_A)
            sums = sum_slice(KIND_A, f, row, slice, slices);
        else
            sums = sum_slice(KIND_B, f, row, slice, slices);
    }
    barrier();
    board[thread] = floatBitsToUint(sums);
    board[THREADS + thread] = floatBitsToUint(gates);
    barrier();
    uint t = thread / rows;
    if (t < n_tokens) {
        vec2 total = add_slices(t, lane, rows);
        store_result(index, first_token + t, row, total.x, total.y);
    }
}
