/* The kernels that work on rows of floats, with no matrix and no memory of earlier tokens. */
#include "compute/gpu/cuda/kernels/prepare.h"

/* What an RMS norm multiplies x[0..n) - mean by. `room` is block_sum's. */
DEVICE float rms_scale(const float *x, uint32_t n, float mean, float eps, float *room)
{
    float squares = 0;
    for (uint32_t i = threadIdx.x; i < n; i += blockDim.x)
        squares = fmaf(x[i] - mean, x[i] - mean, squares);
    return norm_factor(block_sum(squares, room), n, eps);
}

/* The same without a mean, of the row that `load` reads four values of. A step waits for this twice
 * in each layer, so its loads go out together. */
template <typename F> DEVICE float quick_rms_scale(F load, uint32_t n, float eps, float *room)
{
    constexpr uint32_t LOADS = 5;
    float4 squares = four_of(0);
    ROLLED
    for (uint32_t first = 4 * threadIdx.x; first < n; first += LOADS * 4 * blockDim.x) {
        float4 values[LOADS];
        UNROLL
        for (uint32_t i = 0; i < LOADS; i++)
            values[i] = load(first + i * 4 * blockDim.x);
        UNROLL
        for (uint32_t i = 0; i < LOADS; i++)
            squares = multiply_add(values[i], values[i], squares);
    }
    return norm_factor(block_sum(add_four(squares), room), n, eps);
}

template <typename F>
DEVICE float4 load_normed(const prepare_params &p, F load, uint32_t column, float *room)
{
    const float4 x = load(column);
    return p.norm ? x * four_of(quick_rms_scale(load, p.x.width, p.eps, room)) : x;
}

/* Norms, rotates and quantises the input of products. Blocks: runs of columns, rows, forms. */
KERNEL(prepare, prepare_params, MAX_ROTATION_BLOCK / 4, 1)
{
    let_next_kernel_start();
    float4 *room = shared_memory<float4>();
    const prepared &form = p.forms[blockIdx.z];
    const uint32_t column = blockIdx.x * p.columns + 4 * threadIdx.x, width = p.x.width;
    float4 factors = load_signs(form, column, width);
    if (p.norm)
        factors = factors * load_four(pointer<const float>(p.norm), column, width);
    wait_for_earlier_kernels();

    const float *row = row_at(p.x, blockIdx.y);
    float *sums = reinterpret_cast<float *>(room + blockDim.x);
    /* load_four's branches would make each load wait for the one before. */
    const auto load_whole = [row, width](uint32_t i) {
        return i < width ? *reinterpret_cast<const float4 *>(row + i) : four_of(0);
    };
    const auto load_any = [row, width](uint32_t i) { return load_four(row, i, width); };
    const bool whole = width % 4 == 0 && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0;
    const float4 x =
        whole ? load_normed(p, load_whole, column, sums) : load_normed(p, load_any, column, sums);
    store_prepared(form, blockIdx.y, column, x * factors, room);
}

/* The inverse of a rotation, in place. Blocks: runs of columns, rows. */
KERNEL(unrotate, unrotate_params, MAX_ROTATION_BLOCK / 4, 1)
{
    let_next_kernel_start();
    const uint32_t column = blockIdx.x * p.columns + 4 * threadIdx.x, width = p.x.width;
    const float4 signs = load_four(pointer<const float>(p.signs), column, width);
    wait_for_earlier_kernels();

    float *row = row_at(p.x, blockIdx.y);
    const float4 x =
        hadamard(load_four(row, column, width), p.block, shared_memory<float4>()) * signs;
    const float values[] = {x.x, x.y, x.z, x.w};
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        if (column + i < width)
            row[column + i] = values[i];
}

/* An RMS norm, or with a bias a layer norm. Blocks: rows. */
KERNEL(normalize, normalize_params, WORKGROUP, 4)
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
    float *room = shared_memory<float>(), *y = row_at(p.y, blockIdx.x);
    const float *x = row_at(p.x, blockIdx.x);
    const float *weights = pointer<const float>(p.weights), *bias = pointer<const float>(p.bias);
    float mean = 0;
    if (p.bias) {
        for (uint32_t i = threadIdx.x; i < p.x.width; i += WORKGROUP)
            mean += x[i];
        mean = block_sum(mean, room) / static_cast<float>(p.x.width);
    }
    const float scale = rms_scale(x, p.x.width, mean, p.eps, room + WARP);
    for (uint32_t i = threadIdx.x; i < p.x.width; i += WORKGROUP)
        y[i] = fmaf((x[i] - mean) * scale, weights[i], p.bias ? bias[i] : 0);
}

/* A convolution down the rows, whose taps depend on the row. Blocks: runs of columns, rows. */
KERNEL(mix_rows, mix_params, WORKGROUP, 4)
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
    const uint32_t e = blockIdx.x * WORKGROUP + threadIdx.x, row = blockIdx.y, width = p.x.width;
    if (e >= width)
        return;
    float sum = p.accumulate ? row_at(p.y, row)[e] : 0;
    for (uint32_t j = 0; j < least(p.taps, row + 1); j++) {
        const uint32_t tap = p.side * p.taps + j;
        const float delta = row_at(p.delta, row)[tap * (width / p.group) + e / p.group];
        sum = fmaf(pointer<const float>(p.base)[tap * width + e] + delta, row_at(p.x, row - j)[e],
                   sum);
    }
    row_at(p.y, row)[e] = sum;
}

DEVICE bool precedes(sort_entry a, sort_entry b)
{
    return a.value > b.value || (a.value == b.value && a.column < b.column);
}

/* What lies past the end sorts after every column. */
DEVICE sort_entry entry_at(const sort_params &p, uint32_t row, uint32_t i)
{
    if (i >= p.count)
        return {-INFINITY, UINT32_MAX};
    if (p.from)
        return pointer<const sort_entry>(p.from)[row * p.count + i];
    const float value = row_at(p.x, row)[i];
    return {value > -INFINITY ? value : -INFINITY, i};
}

DEVICE void order_pair(sort_entry *entries, uint32_t pair, uint32_t size, uint32_t gap)
{
    const uint32_t low = 2 * pair - (pair & (gap - 1));
    const sort_entry a = entries[low], b = entries[low + gap];
    if (precedes(b, a) == ((low & size) == 0)) {
        entries[low] = b;
        entries[low + gap] = a;
    }
}

/* Sorts SORT_RUN entries of a row with a bitonic network, and keeps the first k.
 * Blocks: runs of entries, rows. */
KERNEL(sort_runs, sort_params, WORKGROUP, 4)
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
    sort_entry *entries = shared_memory<sort_entry>();
    UNROLL
    for (uint32_t i = 0; i < SORT_RUN; i += WORKGROUP)
        entries[i + threadIdx.x] = entry_at(p, blockIdx.y, blockIdx.x * SORT_RUN + i + threadIdx.x);
    sync_block();
    for (uint32_t size = 2; size <= SORT_RUN; size *= 2)
        for (uint32_t gap = size / 2; gap > 0; gap /= 2) {
            order_pair(entries, threadIdx.x, size, gap);
            order_pair(entries, threadIdx.x + WORKGROUP, size, gap);
            sync_block();
        }
    const uint32_t first = (blockIdx.y * gridDim.x + blockIdx.x) * p.k;
    if (threadIdx.x < p.k)
        pointer<sort_entry>(p.to)[first + threadIdx.x] = entries[threadIdx.x];
}

/* Copies the floats at the given places, one after another. Blocks: runs of places. */
KERNEL(gather, gather_params, WORKGROUP, 4)
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
    const uint32_t i = blockIdx.x * WORKGROUP + threadIdx.x;
    if (i < p.count)
        pointer<float>(p.to)[i] = row_at(p.x, 0)[pointer<const uint32_t>(p.places)[i]];
}
