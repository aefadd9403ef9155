/* The primitives of the kernels in simd/ on the NEON that every 64-bit Arm has. */
#ifndef TRIT_COMPUTE_CPU_ARMV8_VEC_H
#define TRIT_COMPUTE_CPU_ARMV8_VEC_H

#include <arm_neon.h>

#define VEC_BYTES 16
#define VEC_REGISTERS 32
#define DOT_PAIRS 0
#define DOT_SIGNED 1

#include "compute/cpu/simd/vec.h"

INLINE vf vf_set(float x)
{
    return vdupq_n_f32(x);
}

INLINE vf vf_fma(vf a, vf b, vf c)
{
    return vfmaq_f32(c, a, b);
}

INLINE vf vf_max(vf a, vf b)
{
    return vmaxq_f32(a, b);
}

INLINE vf vf_min(vf a, vf b)
{
    return vminq_f32(a, b);
}

INLINE vf vf_load_half(const half *p)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)));
}

INLINE vf vf_load_bfloat(const uint16_t *p)
{
    return (vf)vshll_n_u16(vld1_u16(p), 16);
}

INLINE vi vi_load_bytes(const uint8_t *p)
{
    int32_t four;
    memcpy(&four, p, sizeof four);
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four)))));
}

INLINE void vf_store_half(half *p, vf x)
{
    vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}

INLINE vf vf_swap(vf x, int distance)
{
    return distance == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2);
}

INLINE vb vb_narrow(vi a, vi b, vi c, vi d)
{
    return vuzp1q_u8((vb)vuzp1q_u16((vw)a, (vw)b), (vb)vuzp1q_u16((vw)c, (vw)d));
}

INLINE vb vb_table(const uint8_t *p)
{
    return vb_load(p);
}

INLINE vb vb_lookup(vb table, vb index)
{
    return vqtbl1q_u8(table, index);
}

INLINE vb vb_wrap_index(vb index)
{
    return index & 15;
}

INLINE vb vb_mean(vb a, vb b)
{
    return vrhaddq_u8(a, b);
}

INLINE vb vb_zip(vb a, vb b, int upper)
{
    return upper ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
}

/* sum + x * k */
INLINE vw vw_add_times(vw sum, vb x, int8_t k, int upper)
{
    vb size = vdupq_n_u8((uint8_t)(k < 0 ? -k : k));
    vw product = upper ? vmull_high_u8(x, size) : vmull_u8(vget_low_u8(x), vget_low_u8(size));
    return k < 0 ? sum - product : sum + product;
}

INLINE vw vw_weigh(vb a, int8_t ka, vb b, int8_t kb, int upper)
{
    return vw_add_times(vw_add_times((vw){0}, a, ka, upper), b, kb, upper);
}

INLINE vi vi_zip(vw low, vw high, int upper)
{
    return (vi)(upper ? vzip2q_u16(low, high) : vzip1q_u16(low, high));
}

INLINE vi vi_dot_words(vi sums, vi a, vi b)
{
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sums + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

#endif
