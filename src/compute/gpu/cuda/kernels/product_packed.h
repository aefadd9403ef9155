/* A warp's slices of packed weights. Memory is only kept busy with far more on its way than
 * registers could hold, so each warp has a ring of slots in shared memory, to which slabs are
 * copied ahead. So are their inputs, or each slab would wait in turn for the L2 cache. */
#ifndef TRIT_COMPUTE_CUDA_PRODUCT_PACKED_H
#define TRIT_COMPUTE_CUDA_PRODUCT_PACKED_H

#include "compute/gpu/cuda/kernels/product_slice.h"

/* Where they start in a slot, in vectors. */
template <uint32_t KIND> constexpr uint32_t SLOT_CELLS = FEW_SLAB_VECTORS(KIND == ANY_K);
template <uint32_t KIND> constexpr uint32_t SLOT_OPERANDS = SLOT_CELLS<KIND> + MMA_TOKENS;

/* A thread's part in the ring. Its places are those in the first slot. */
template <uint32_t KIND, uint32_t RUNS> struct ring {
    const uint4 *weights, *operands, *cells; /* what it copies of the warp's first slab */
    uint4 *first, *first_operand;            /* where to */
    uint32_t slab_bytes;
    slab_places<KIND> slab;
    operand_places inputs[RUNS];
    const uint4 *input_cells[RUNS];
};

/* Tokens past the last stand in for it. */
template <uint32_t KIND, uint32_t RUNS>
DEVICE ring<KIND, RUNS> ring_for(const factor_params &f, const few_job &job, const slices &s)
{
    constexpr uint32_t OPERANDS = slab_traits<KIND>::OPERANDS;
    const uint32_t first = s.begin * job.pitch + job.first_token, lane = lane_index();
    ring<KIND, RUNS> r = {};
    r.slab_bytes = slab_bytes_of<KIND>(f.kind);
    r.weights = pointer<const uint4>(s.tile + s.begin * r.slab_bytes) + lane;
    r.operands = pointer<const uint4>(f.values) + first * OPERANDS + lane;
    r.cells = pointer<const uint4>(f.cells) + first / 2 + lane;
    r.first = s.slots + lane;
    r.first_operand = s.slots + SLOT_OPERANDS<KIND> + (lane ^ swap_for<KIND>(lane / OPERANDS));
    find_slab(r.slab, s.slots, f.kind);
    UNROLL
    for (uint32_t run = 0; run < RUNS; run++) {
        const uint32_t token = least(run * MMA_TOKENS + lane / 4, job.count - 1);
        const uint32_t pair = least(run * MMA_TOKENS / 2 + lane % 4, (job.count - 1) / 2);
        r.inputs[run] = places_in<KIND>(s.slots + SLOT_OPERANDS<KIND>, token);
        r.input_cells[run] = s.slots + SLOT_CELLS<KIND> + pair;
    }
    return r;
}

/* `slab` counts from the warp's first, and `slot` is an offset in bytes. */
template <uint32_t KIND, uint32_t RUNS>
DEVICE void fetch_slab(const ring<KIND, RUNS> &r, uint32_t slab, uint32_t slot)
{
    const uint32_t vectors = r.slab_bytes / 16;
    UNROLL
    for (uint32_t i = 0; i < SLAB_BYTES(KIND) / 16; i += WARP)
        copy_start(past(r.first, slot) + i, past(r.weights, slab * r.slab_bytes) + i,
                   i + WARP <= vectors || i + lane_index() < vectors);
}

template <uint32_t KIND, uint32_t RUNS>
DEVICE void fetch_input(const ring<KIND, RUNS> &r, const few_job &job, uint32_t slab, uint32_t slot)
{
    constexpr uint32_t OPERANDS = slab_traits<KIND>::OPERANDS;
    UNROLL
    for (uint32_t i = 0; i < RUNS * MMA_TOKENS * OPERANDS; i += WARP)
        copy_start_cached(past(r.first_operand, slot) + i,
                          past(r.operands, slab * job.pitch * OPERANDS * 16) + i,
                          i + lane_index() < job.count * OPERANDS);
    copy_start_cached(past(r.first, slot) + SLOT_CELLS<KIND>, past(r.cells, slab * job.pitch * 8),
                      2 * lane_index() < job.count);
}

/* Adds the slab in a slot, and starts to refill the slot if slab `ahead` is among the warp's
 * `count`. */
template <uint32_t DEPTH, uint32_t KIND, uint32_t RUNS>
DEVICE void add_slot(row_sums *sums, const ring<KIND, RUNS> &r, const few_job &job, uint32_t slot,
                     uint32_t ahead, uint32_t count)
{
    copy_wait<DEPTH - 1>();
    sync_warp();
    const stored_slab<KIND> stored = load_slab(r.slab, slot, [](const uint4 *at) { return *at; });
    slab_input x[RUNS];
    UNROLL
    for (uint32_t run = 0; run < RUNS; run++)
        x[run] = load_input<KIND>(r.inputs[run], slot, *past(r.input_cells[run], slot));
    if (ahead < count) {
        sync_warp();
        fetch_slab(r, ahead, slot);
        fetch_input(r, job, ahead, slot);
    }
    copy_commit();
    const unpacked_slab<KIND> w = unpack_slab(stored);
    UNROLL
    for (uint32_t run = 0; run < RUNS; run++)
        add_slab(sums[run], w, x[run]);
}

template <uint32_t RUNS>
DEVICE void store_slice(const few_job &job, float *out, const row_sums *sums)
{
    UNROLL
    for (uint32_t i = 0; i < 8 * RUNS; i++) {
        const uint32_t run = i / 8, row = i / 2 % 4;
        const uint32_t token = run * MMA_TOKENS + lane_index() % 4 * 2 + i % 2;
        if (token < job.count)
            out[token * FEW_PITCH + 8 * row + lane_index() / 4] = sums[run].at[row][i % 2];
    }
}

/* Weights depend on no earlier kernel, so the first are fetched before `start`, which waits for
 * those kernels. */
template <uint32_t KIND, uint32_t RUNS, uint32_t DEPTH, typename F>
DEVICE void sum_packed_slices(const factor_params &f, const few_job &job, const slices &s, F start)
{
    const ring<KIND, RUNS> r = ring_for<KIND, RUNS>(f, job, s);
    const uint32_t count = s.end - s.begin;
    uint32_t slab = 0, slot = 0;
    ROLLED
    for (uint32_t i = 0; i < least(DEPTH, count); i++)
        fetch_slab(r, i, i * s.slot_bytes);
    start();
    ROLLED
    for (uint32_t i = 0; i < DEPTH; i++) {
        if (i < count)
            fetch_input(r, job, i, i * s.slot_bytes);
        copy_commit();
    }

    ROLLED
    for (uint32_t i = 0; i < s.count; i++) {
        row_sums sums[RUNS] = {};
        ROLLED
        for (const uint32_t end = least(slab + s.each, count); slab < end; slab++) {
            add_slot<DEPTH>(sums, r, job, slot, slab + DEPTH, count);
            slot = slot == (DEPTH - 1) * s.slot_bytes ? 0 : slot + s.slot_bytes;
        }
        store_slice<RUNS>(job, s.sums + i * s.sum_floats, sums);
    }
}

#endif
