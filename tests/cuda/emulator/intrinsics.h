/* The second form of src/compute/gpu/cuda/kernels/intrinsics.h, which has the contracts. It is put
 * in front of each kernel's source, which is then compiled as C++. */
#ifndef TRIT_TESTS_EMULATOR_INTRINSICS_H
#define TRIT_TESTS_EMULATOR_INTRINSICS_H

#include "operations.h"
#include "threads.h"

#define DEVICE static inline
#define UNROLL
#define UNROLL_TWICE
#define ROLLED

#define threadIdx (emulator::this_thread->index)
#define blockIdx (emulator::this_block.index)
#define blockDim (emulator::this_block.size)
#define gridDim (emulator::this_block.grid)

#define KERNEL(name, type, threads, blocks) NAMED_KERNEL(name, type, threads)
#define NAMED_KERNEL(name, type, threads)                                        \
    static void run_##name(const type &p);                                       \
    static void enter_##name(const void *params)                                 \
    {                                                                            \
        run_##name(*static_cast<const type *>(params));                          \
    }                                                                            \
    static const bool has_##name =                                               \
        emulator::register_kernel({#name, sizeof(type), threads, enter_##name}); \
    static void run_##name(const type &p)

template <typename T> DEVICE T *shared_memory()
{
    return reinterpret_cast<T *>(emulator::this_block.shared);
}

template <typename T> DEVICE T *pointer(uint64_t address)
{
    emulator::check_global(address, 0);
    return reinterpret_cast<T *>(address); /* NOLINT(performance-no-int-to-ptr) */
}

/* Order among kernels */

using emulator::let_next_kernel_start;
using emulator::wait_for_earlier_kernels;

/* Order among threads */

ALWAYS_INLINE void sync_block(emulator::meeting_point line = __builtin_LINE())
{
    if (emulator::meet_warp(line))
        emulator::meet_other_warps(line);
}

ALWAYS_INLINE void sync_warp()
{
    emulator::meet_warp(emulator::warp_barrier);
}

template <typename T> ALWAYS_INLINE T warp_read(T value, uint32_t lane)
{
    const uint64_t input = static_cast<uint64_t>(lane) << 32 | __builtin_bit_cast(uint32_t, value);
    return __builtin_bit_cast(T, emulator::warp_operation(emulator::shuffle, input));
}

template <typename T> ALWAYS_INLINE T warp_exchange(T value, uint32_t mask)
{
    return warp_read(value, emulator::this_thread->lane ^ mask);
}

ALWAYS_INLINE uint32_t warp_uniform(uint32_t value)
{
    if (warp_read(value, 0) != value)
        emulator::fail_kernel("a warp's threads differ in a value that is said to be uniform");
    return value;
}

/* Memory */

DEVICE uint4 load_once(const uint4 *at)
{
    return *at;
}

DEVICE uint4 load_fresh(const uint4 *at)
{
    return *at;
}

DEVICE void prefetch(uint64_t address, uint32_t bytes)
{
    if (address % 16 || bytes % 16)
        emulator::fail_kernel("a prefetch is not aligned to 16 bytes");
    emulator::check_global(address, bytes);
}

DEVICE void copy_start(uint4 *to, const uint4 *from, bool wanted = true)
{
    if (wanted)
        emulator::copy_start(to, from);
}

DEVICE void copy_start_cached(uint4 *to, const uint4 *from, bool wanted)
{
    copy_start(to, from, wanted);
}

using emulator::copy_commit;

template <int PENDING> DEVICE void copy_wait()
{
    emulator::copy_wait(PENDING);
}

/* Bits */

DEVICE float float_of_bits(uint32_t bits)
{
    return __builtin_bit_cast(float, bits);
}

DEVICE uint32_t bits_of_float(float x)
{
    return __builtin_bit_cast(uint32_t, x);
}

DEVICE float float_of_half(uint32_t bits)
{
    float x;
    asm("vcvtph2ps %1, %0" : "=x"(x) : "x"(float_of_bits(bits)));
    return x;
}

DEVICE uint32_t half_of_float(float x)
{
    float halves;
    asm("vcvtps2ph $0, %1, %0" : "=x"(halves) : "x"(x));
    return __builtin_isnan(x) ? 0x7fff : bits_of_float(halves) & 0xffff;
}

DEVICE uint32_t halves_of_floats(float first, float second)
{
    return half_of_float(first) | half_of_float(second) << 16;
}

/* A float has enough bits that rounding to it first does not change the half. */
DEVICE uint32_t scale_halves(uint32_t x, uint32_t offset, uint32_t scale)
{
    const auto scaled = [&](uint32_t shift) {
        const float difference = float_of_half(x >> shift) - float_of_half(offset >> shift);
        return float_of_half(half_of_float(difference)) * float_of_half(scale >> shift);
    };
    return halves_of_floats(scaled(0), scaled(16));
}

DEVICE float power_of_two(float x)
{
    return x < -126 ? 0 : __builtin_exp2f(x);
}

DEVICE float reciprocal(float x)
{
    return 1 / x;
}

DEVICE float reciprocal_root(float x)
{
    return 1 / __builtin_sqrtf(x);
}

DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t order)
{
    const uint64_t bytes = static_cast<uint64_t>(high) << 32 | low;
    const auto pick = [&](uint32_t i) {
        return static_cast<uint32_t>(bytes >> 8 * (order >> 4 * i & 7) & 0xff) << 8 * i;
    };
    return pick(0) | pick(1) | pick(2) | pick(3);
}

DEVICE uint32_t mask_and_flip(uint32_t x, uint32_t mask, uint32_t flip)
{
    return (x & mask) ^ flip;
}

DEVICE uint32_t count_ones(uint32_t bits)
{
    return __builtin_popcount(bits);
}

/* Tensor cores */

ALWAYS_INLINE void warp_multiply_bytes(int4 &sums, uint4 a, uint2 b)
{
    sums = emulator::warp_operation(emulator::multiply_bytes, {sums, a, b});
}

ALWAYS_INLINE void warp_multiply_halves(float4 &sums, uint4 a, uint2 b)
{
    sums = emulator::warp_operation(emulator::multiply_halves, {sums, a, b});
}

#endif
