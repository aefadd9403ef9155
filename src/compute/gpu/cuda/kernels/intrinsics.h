/* All that the kernels take from the hardware beyond plain C++. The emulator in tests/cuda has a
 * second form of each of these, so a kernel uses nothing else of CUDA's but threadIdx, blockIdx,
 * blockDim, gridDim, the plain vector types, and those functions of <math.h> that IEEE 754 defines
 * exactly. Every function here that names the warp must be called by all 32 of its threads. */
#ifndef TRIT_COMPUTE_CUDA_INTRINSICS_H
#define TRIT_COMPUTE_CUDA_INTRINSICS_H

#include <cuda_fp16.h>
#include <stdint.h>

#define DEVICE static __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define UNROLL_TWICE _Pragma("unroll 2")
#define ROLLED _Pragma("unroll 1")

/* Defines a kernel whose one argument is `p`. It has at most `threads` threads in a block, and few
 * enough registers for `blocks` such blocks to share a multiprocessor. */
#define KERNEL(name, type, threads, blocks)                       \
    extern "C" __global__ void __launch_bounds__(threads, blocks) \
        name(const __grid_constant__ type p)

/* The block's shared memory, whose size the launch gives. It is aligned to 16 bytes. */
template <typename T> DEVICE T *shared_memory()
{
    extern __shared__ uint4 shared_vectors[];
    return reinterpret_cast<T *>(shared_vectors);
}

/* With __cvta_global_to_generic in place of the cast, nvcc 13.0 never finishes compiling. */
template <typename T> DEVICE T *pointer(uint64_t address)
{
    return reinterpret_cast<T *>(address);
}

/* Order among kernels */

/* From sm_90 a kernel may start while earlier ones still run. Every thread must call this before
 * it writes to global memory, or reads what an earlier kernel may write. Tables and whatever else
 * the host has uploaded may be read before. */
DEVICE void wait_for_earlier_kernels()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* The next kernel may start once every block of this one has called this, or ended. */
DEVICE void let_next_kernel_start()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Order among threads */

DEVICE void sync_block()
{
    __syncthreads();
}

DEVICE void sync_warp()
{
    __syncwarp();
}

/* The value that the warp's thread `lane ^ mask` passes. T has four bytes. */
template <typename T> DEVICE T warp_exchange(T value, uint32_t mask)
{
    return __shfl_xor_sync(~0u, value, mask);
}

/* The value that the warp's thread `lane` passes. */
template <typename T> DEVICE T warp_read(T value, uint32_t lane)
{
    return __shfl_sync(~0u, value, lane);
}

/* Tells the compiler of a value that all of the warp's threads have. It then knows that they branch
 * alike on it, and keeps it in one register for them all. */
DEVICE uint32_t warp_uniform(uint32_t value)
{
    return __shfl_sync(~0u, value, 0);
}

/* Memory */

/* Loads what no running kernel writes, and this one reads only once. */
DEVICE uint4 load_once(const uint4 *at)
{
    uint4 v;
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(at));
    return v;
}

/* Loads past the L1 cache what an earlier kernel may have written. load_once will not do for that:
 * the assembler may move it above wait_for_earlier_kernels. */
DEVICE uint4 load_fresh(const uint4 *at)
{
    uint4 v;
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(at));
    return v;
}

/* A hint to bring a range into the L2 cache, which is safe at any time. The address and the size
 * are multiples of 16. It does nothing before sm_90. */
DEVICE void prefetch(uint64_t address, uint32_t bytes)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

/* Starts to copy 16 bytes from global to shared memory, if they are wanted. A branch around the
 * copy would cost several instructions more. */
DEVICE void copy_start(uint4 *to, const uint4 *from, bool wanted = true)
{
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16;}" ::"r"(
            static_cast<uint32_t>(__cvta_generic_to_shared(to))),
        "l"(from), "r"(static_cast<uint32_t>(wanted))
        : "memory");
#else
    if (wanted)
        *to = *from;
#endif
}

/* The same by way of the L1 cache, for what other blocks on the multiprocessor copy too. */
DEVICE void copy_start_cached(uint4 *to, const uint4 *from, bool wanted)
{
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.ca.shared.global [%0], [%1], 16;}" ::"r"(
            static_cast<uint32_t>(__cvta_generic_to_shared(to))),
        "l"(from), "r"(static_cast<uint32_t>(wanted))
        : "memory");
#else
    copy_start(to, from, wanted);
#endif
}

/* Makes a group of the copies that this thread has started since its last group. */
DEVICE void copy_commit()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all of this thread's groups but the latest PENDING. */
template <int PENDING> DEVICE void copy_wait()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

/* Bits */

DEVICE float float_of_bits(uint32_t bits)
{
    return __uint_as_float(bits);
}

DEVICE uint32_t bits_of_float(float x)
{
    return __float_as_uint(x);
}

/* The half in the low 16 bits. */
DEVICE float float_of_half(uint32_t bits)
{
    return __half2float(__ushort_as_half(static_cast<uint16_t>(bits)));
}

/* To nearest, ties to even. */
DEVICE uint32_t half_of_float(float x)
{
    return __half_as_ushort(__float2half_rn(x));
}

/* Likewise for two, with the first in the low 16 bits. */
DEVICE uint32_t halves_of_floats(float first, float second)
{
#if __CUDA_ARCH__ >= 800
    uint32_t both;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(second), "f"(first));
    return both;
#else
    return half_of_float(first) | half_of_float(second) << 16;
#endif
}

/* (x - offset) * scale, on pairs of halves. Each of the two steps rounds to nearest. */
DEVICE uint32_t scale_halves(uint32_t x, uint32_t offset, uint32_t scale)
{
    asm("sub.rn.f16x2 %0, %0, %1; mul.rn.f16x2 %0, %0, %2;" : "+&r"(x) : "r"(offset), "r"(scale));
    return x;
}

/* 2^x, within two units in the last place; exactly 1 for 0, and 0 below -126. The last bits are the
 * hardware's choice. */
DEVICE float power_of_two(float x)
{
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* 1 / x and 1 / sqrt(x), within two units in the last place. Subnormal numbers count as zero. */
DEVICE float reciprocal(float x)
{
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float reciprocal_root(float x)
{
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* Byte i of the result is that byte of (low, high) which hexadecimal digit i of `order` names. */
DEVICE uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t order)
{
    return __byte_perm(low, high, order);
}

/* (x & mask) ^ flip. Given two constants, the compiler would spend two instructions on it. */
DEVICE uint32_t mask_and_flip(uint32_t x, uint32_t mask, uint32_t flip)
{
    asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(x) : "r"(mask), "r"(flip));
    return x;
}

DEVICE uint32_t count_ones(uint32_t bits)
{
    return __popc(bits);
}

/* Tensor cores. A warp's thread is (g, t) = (lane / 4, lane % 4) in the layouts. */

/* sums += A B, for signed bytes A[16][32] and B[32][8]. The words of `a` hold A[g][4t..],
 * A[g + 8][4t..], A[g][16 + 4t..] and A[g + 8][16 + 4t..]; those of `b` hold B[4t..][g] and
 * B[16 + 4t..][g]; `sums` are [g][2t], [g][2t + 1], [g + 8][2t] and [g + 8][2t + 1]. */
DEVICE void warp_multiply_bytes(int4 &sums, uint4 a, uint2 b)
{
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums.x), "+r"(sums.y), "+r"(sums.z), "+r"(sums.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%4}, {%8}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%5}, {%8}, {%2, %3};"
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%6}, {%9}, {%0, %1};"
        "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%2, %3}, {%7}, {%9}, {%2, %3};"
        : "+&r"(sums.x), "+&r"(sums.y), "+&r"(sums.z), "+&r"(sums.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#endif
}

/* Likewise for halves A[16][16] and B[16][8]: `a` holds A[g][2t..], A[g + 8][2t..], A[g][8 + 2t..]
 * and A[g + 8][8 + 2t..], and `b` holds B[2t..][g] and B[8 + 2t..][g]. How the sums are rounded is
 * the hardware's choice, but is the same for each of them. */
DEVICE void warp_multiply_halves(float4 &sums, uint4 a, uint2 b)
{
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums.x), "+f"(sums.y), "+f"(sums.z), "+f"(sums.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, "
        "{%0, %1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, "
        "{%0, %1, %2, %3};"
        : "+&f"(sums.x), "+&f"(sums.y), "+&f"(sums.z), "+&f"(sums.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
#endif
}

#endif
