/* Each of these is either right, or makes one mistake that a card would punish only sometimes. */
#include "compute/gpu/cuda/kernels/common.h"
#include "probes.h"

#define PROBE(name) KERNEL(name, probe_params, 256, 1)

DEVICE uint32_t own_index()
{
    return blockIdx.x * blockDim.x + threadIdx.x;
}

/* to[i] = from[i] + n, where a null `from` stands for zeros. */
PROBE(probe_add)
{
    let_next_kernel_start();
    wait_for_earlier_kernels();
    const uint32_t before = p.from ? pointer<uint32_t>(p.from)[own_index()] : 0;
    pointer<uint32_t>(p.to)[own_index()] = before + p.n;
}

PROBE(probe_read_before_waiting)
{
    const uint32_t before = pointer<uint32_t>(p.from)[own_index()];
    wait_for_earlier_kernels();
    pointer<uint32_t>(p.to)[own_index()] = before + p.n;
}

PROBE(probe_never_wait)
{
    pointer<uint32_t>(p.to)[own_index()] = p.n;
}

/* Numbers the threads in the order in which they run. */
PROBE(probe_order)
{
    pointer<uint32_t>(p.to)[own_index()] = (*pointer<uint32_t>(p.from))++;
}

/* Reverses the threads' numbers through shared memory, with a barrier only if n is set. */
PROBE(probe_reverse)
{
    uint32_t *room = shared_memory<uint32_t>();
    room[threadIdx.x] = threadIdx.x;
    if (p.n)
        sync_block();
    pointer<uint32_t>(p.to)[threadIdx.x] = room[blockDim.x - 1 - threadIdx.x];
}

/* Copies two vectors in a group each, and writes out both after waiting for the first group. */
PROBE(probe_copy_groups)
{
    uint4 *room = shared_memory<uint4>() + 2 * threadIdx.x;
    for (uint32_t i = 0; i < 2; i++) {
        copy_start(room + i, pointer<const uint4>(p.from) + 2 * threadIdx.x + i);
        copy_commit();
    }
    copy_wait<1>();
    for (uint32_t i = 0; i < 2; i++)
        pointer<uint4>(p.to)[2 * threadIdx.x + i] = room[i];
}

PROBE(probe_load_vector)
{
    *pointer<uint4>(p.to) = *pointer<const uint4>(p.from + p.n);
}

PROBE(probe_shift)
{
    *pointer<uint32_t>(p.to) = 1u << p.n;
}

/* Only the first n threads reach the barrier, or the shuffle. */
PROBE(probe_partial_barrier)
{
    if (threadIdx.x < p.n)
        sync_block();
}

PROBE(probe_partial_shuffle)
{
    if (threadIdx.x < p.n)
        pointer<uint32_t>(p.to)[threadIdx.x] = warp_exchange(threadIdx.x, 1);
}

/* Four bytes, or two halves, that are `step` apart. */
DEVICE uint32_t word_of(const int8_t *at, uint32_t step)
{
    uint32_t word = 0;
    for (uint32_t i = 0; i < 4; i++)
        word |= static_cast<uint32_t>(static_cast<uint8_t>(at[i * step])) << 8 * i;
    return word;
}

DEVICE uint32_t word_of(const float *at, uint32_t step)
{
    return half_of_float(at[0]) | half_of_float(at[step]) << 16;
}

template <typename T, uint32_t DEPTH> DEVICE uint4 part_of_a(const T (&a)[16][DEPTH])
{
    const uint32_t g = lane_index() / 4, low = lane_index() % 4 * DEPTH / 8, high = low + DEPTH / 2;
    return {word_of(&a[g][low], 1), word_of(&a[g + 8][low], 1), word_of(&a[g][high], 1),
            word_of(&a[g + 8][high], 1)};
}

template <typename T, uint32_t DEPTH> DEVICE uint2 part_of_b(const T (&b)[DEPTH][8])
{
    const uint32_t g = lane_index() / 4, low = lane_index() % 4 * DEPTH / 8;
    return {word_of(&b[low][g], 8), word_of(&b[low + DEPTH / 2][g], 8)};
}

template <typename T, typename Sums> DEVICE void store_sums(T (&product)[16][8], Sums sums)
{
    const uint32_t g = lane_index() / 4, column = lane_index() % 4 * 2;
    product[g][column] = sums.x;
    product[g][column + 1] = sums.y;
    product[g + 8][column] = sums.z;
    product[g + 8][column + 1] = sums.w;
}

/* Adds up n times each product. */
PROBE(probe_multiply)
{
    const probe_factors &in = *pointer<const probe_factors>(p.from);
    const uint4 bytes_a = part_of_a(in.bytes_a), halves_a = part_of_a(in.halves_a);
    const uint2 bytes_b = part_of_b(in.bytes_b), halves_b = part_of_b(in.halves_b);
    int4 bytes = {};
    float4 halves = {};
    for (uint32_t i = 0; i < p.n; i++) {
        warp_multiply_bytes(bytes, bytes_a, bytes_b);
        warp_multiply_halves(halves, halves_a, halves_b);
    }
    store_sums(pointer<probe_products>(p.to)->bytes, bytes);
    store_sums(pointer<probe_products>(p.to)->halves, halves);
}
