/* The kernels that fold a wave's spans, in order, into what the waves before it left. */
#include "compute/gpu/cuda/kernels/attention_pages.h"
#include "compute/gpu/cuda/kernels/attention_partials.h"
#include "compute/gpu/cuda/kernels/prepare.h"

/* Four channels of a partial result. */
struct partial {
    float4 sums;
    float top, total;
};

/* The loads of AT_ONCE places are in flight together. */
template <uint32_t AT_ONCE>
DEVICE partial fold_places(const attention_params &p, const segment_params &s, uint32_t head,
                           uint32_t channel)
{
    float4 sums = four_of(0);
    float top = NO_TOP, total = 0;
    for (uint32_t first = p.first_wave; first <= s.n_spans; first += AT_ONCE) {
        float4 values[AT_ONCE];
        float2 softmax[AT_ONCE];
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++) {
            values[i] = four_of(0);
            softmax[i] = {NO_TOP, 0};
            if (first + i <= s.n_spans) {
                float *from = partial_at(p, first + i, s.ordinal + blockIdx.x, head);
                values[i] = *reinterpret_cast<const float4 *>(from + channel);
                softmax[i] = top_and_total(p, from, first + i, channel);
            }
        }
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++) {
            const fold_factors f = factors_for(top, softmax[i].x);
            sums = fold(sums, values[i], f);
            total = fold(total, softmax[i].y, f);
            top = fmaxf(top, softmax[i].x);
        }
    }
    return {sums, top, total};
}

/* Adding zero makes a negative zero positive, as folding in an empty span may have done. */
DEVICE float4 weighted_mean(partial all)
{
    return all.sums * four_of(all.total != 0 ? 1 / all.total : 0) + four_of(0);
}

/* The last merge writes the output, and prepares it for the product that follows, if there is one.
 * Blocks: rows of a segment; runs of columns, four to a thread; segments. */
KERNEL(attention_merge, attention_params, MAX_ROTATION_BLOCK / 4, 1)
{
    let_next_kernel_start();
    const segment_params s = pointer<const segment_params>(p.segments)[blockIdx.z];
    const uint32_t column = blockIdx.y * p.columns + 4 * threadIdx.x, width = p.heads * p.dim;
    const uint32_t row = s.row + blockIdx.x, head = column / p.dim, channel = column % p.dim;
    const float4 signs = load_signs(p.form, column, width);
    wait_for_earlier_kernels();
    if (blockIdx.x >= s.count)
        return;

    float4 y = four_of(0), gate = four_of(0);
    if (column < width && p.gated)
        gate = load_four(row_at(p.q, row) + query_column(p, head) + p.dim, channel, p.dim);
    if (column < width)
        y = weighted_mean(fold_places<6>(p, s, head, channel));
    static_assert(VALUE_BLOCK <= 4 * WARP, "the rotation of values needs no shared memory");
    y = hadamard(y, p.value_block, nullptr);
    if (p.gated)
        y = y * float4{sigmoid(gate.x), sigmoid(gate.y), sigmoid(gate.z), sigmoid(gate.w)};
    if (column < width)
        store_four_floats(row_at(p.y, row) + column, y);
    if (p.form.values)
        store_prepared(p.form, row, column, y * signs, shared_memory<float4>());
}

/* Folds a wave into place 0.
 * Blocks: rows of a segment; runs of channels, with each head padded to whole cells; segments. */
KERNEL(attention_fold, attention_params, FOLD_THREADS, 4)
{
    let_next_kernel_start();
    const segment_params s = pointer<const segment_params>(p.segments)[blockIdx.z];
    const uint32_t column = 4 * (blockIdx.y * FOLD_THREADS + threadIdx.x);
    const uint32_t pitch = CELLS_ACROSS(p.dim) * CELL;
    const uint32_t head = column / pitch, channel = column % pitch;
    wait_for_earlier_kernels();
    if (blockIdx.x >= s.count || !s.n_spans)
        return;

    const bool exists = head < p.heads && channel < p.dim;
    const partial all = exists ? fold_places<12>(p, s, head, channel) : partial{};
    sync_warp(); /* a cell's threads have all read its top and total */
    if (!exists)
        return;
    float *kept = partial_at(p, 0, s.ordinal + blockIdx.x, head);
    *reinterpret_cast<float4 *>(kept + channel) = all.sums;
    if (channel % CELL == 0)
        top_and_total(p, kept, 0, channel) = {all.top, all.total};
}

/* The largest of `before` and the tops of the threads before this one. */
DEVICE float top_before(fold_shared &shared, float before, float top)
{
    UNROLL
    for (uint32_t distance = 1; distance < WARP; distance *= 2)
        top = fmaxf(top, warp_read(top, most(lane_index(), distance) - distance));
    if (lane_index() == WARP - 1)
        shared.tops[warp_index()] = top;
    sync_block();
    for (uint32_t i = 0; i < warp_index(); i++)
        before = fmaxf(before, shared.tops[i]);
    const float in_warp = warp_read(top, most(lane_index(), 1) - 1);
    return lane_index() ? fmaxf(before, in_warp) : before;
}

/* Brings `count` places into shared memory, with the factors by which each is folded in. */
DEVICE void gather_places(const attention_params &p, fold_shared &shared, uint32_t ordinal,
                          uint32_t head, uint32_t cell_channel, uint32_t first, uint32_t count,
                          float top)
{
    const uint32_t loads = CELL / 4, own = 4 * (threadIdx.x % loads);
    float4 values[loads];
    UNROLL
    for (uint32_t i = 0; i < loads; i++) {
        const uint32_t place = (i * DEEP_FOLD_THREADS + threadIdx.x) / loads;
        values[i] = four_of(0);
        if (place < count && cell_channel + own < p.dim)
            values[i] = *reinterpret_cast<const float4 *>(
                partial_at(p, first + place, ordinal, head) + cell_channel + own);
    }
    const uint32_t place = first + threadIdx.x;
    float2 softmax = {NO_TOP, 0};
    if (threadIdx.x < count)
        softmax = top_and_total(p, partial_at(p, place, ordinal, head), place, cell_channel);

    top = top_before(shared, top, softmax.x);
    const fold_factors f = factors_for(top, softmax.x);
    reinterpret_cast<float4 *>(shared.steps)[threadIdx.x] = {f.fade, f.weight, softmax.y,
                                                             fmaxf(top, softmax.x)};
    UNROLL
    for (uint32_t i = 0; i < loads; i++)
        reinterpret_cast<float4 *>(shared.values)[i * DEEP_FOLD_THREADS + threadIdx.x] = values[i];
    sync_block();
}

/* The same for few rows and many spans. The order leaves one multiply-add for each span that cannot
 * be done in parallel, but many threads share the loads and work out the factors.
 * Blocks: rows of a segment; heads times cells across a head; segments. */
KERNEL(attention_deep_fold, attention_params, DEEP_FOLD_THREADS, 3)
{
    let_next_kernel_start();
    const segment_params s = pointer<const segment_params>(p.segments)[blockIdx.z];
    const uint32_t ordinal = s.ordinal + blockIdx.x, head = blockIdx.y / CELLS_ACROSS(p.dim);
    const uint32_t cell_channel = blockIdx.y % CELLS_ACROSS(p.dim) * CELL;
    wait_for_earlier_kernels();
    if (blockIdx.x >= s.count || !s.n_spans)
        return;

    fold_shared &shared = *shared_memory<fold_shared>();
    float sum = 0, top = NO_TOP, total = 0;
    for (uint32_t first = p.first_wave; first <= s.n_spans; first += DEEP_FOLD_THREADS) {
        const uint32_t count = least(DEEP_FOLD_THREADS, s.n_spans + 1 - first);
        gather_places(p, shared, ordinal, head, cell_channel, first, count, top);
        top = shared.steps[count - 1][3];
        /* The places past the last are empty. */
        for (uint32_t run = 0; run < count && warp_index() == 0; run += 16) {
            UNROLL
            for (uint32_t i = 0; i < 16; i++) {
                const float4 step = reinterpret_cast<const float4 *>(shared.steps)[run + i];
                sum = fold(sum, shared.values[run + i][threadIdx.x], {step.x, step.y});
                total = fold(total, step.z, {step.x, step.y});
            }
        }
    }
    float *kept = partial_at(p, 0, ordinal, head);
    if (threadIdx.x < CELL && cell_channel + threadIdx.x < p.dim)
        kept[cell_channel + threadIdx.x] = sum;
    if (threadIdx.x == 0)
        top_and_total(p, kept, 0, cell_channel) = {top, total};
}
