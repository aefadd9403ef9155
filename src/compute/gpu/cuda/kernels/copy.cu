/* Copies ranges that do not overlap, in or between the card's memory and the host's.
 * Blocks: shares of a range, ranges. */
#include "compute/gpu/cuda/kernels/common.h"

/* Copies the whole units of the range from byte `first` on, and returns where they end. */
template <typename T> DEVICE uint64_t copy_units(const copy_range &range, uint64_t first)
{
    if ((range.to | range.from) % sizeof(T))
        return first;
    T *to = pointer<T>(range.to);
    const T *from = pointer<const T>(range.from);
    const uint64_t end = range.bytes / sizeof(T);
    for (uint64_t i = first / sizeof(T) + blockIdx.x * WORKGROUP + threadIdx.x; i < end;
         i += gridDim.x * WORKGROUP)
        to[i] = range.from ? from[i] : T{};
    return end * sizeof(T);
}

KERNEL(copy_ranges, copy_params, WORKGROUP, 4)
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
    const copy_range range = p.ranges[blockIdx.y];
    copy_units<uint8_t>(range, copy_units<uint32_t>(range, copy_units<uint4>(range, 0)));
}
