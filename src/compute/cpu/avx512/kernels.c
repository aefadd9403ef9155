#include "compute/cpu/avx512/vec.h"

#include "compute/cpu/simd/attention.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/encode.h"
#include "compute/cpu/simd/matmul_dot.h"
#include "compute/cpu/simd/matmul_float.h"
#include "compute/cpu/simd/matmul_k.h"
#include "compute/cpu/simd/matmul_lookup.h"
#include "compute/cpu/simd/recurrent.h"

void kernels_init_avx512(struct kernels *k)
{
    k->name = "avx512";
    set_attention_kernels(k);
    set_elementwise_kernels(k);
    set_encode_kernels(k);
    set_float_kernels(k);
    set_k_kernels(k);
    set_lookup_kernels(k);
    set_dot_kernels(k); /* replaces some look-ups */
    set_recurrent_kernels(k);
}
