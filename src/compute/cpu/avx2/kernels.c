#include "compute/cpu/avx2/vec.h"

#include "compute/cpu/avx2/matmul_block.h"
#include "compute/cpu/simd/attention.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/encode.h"
#include "compute/cpu/simd/matmul_float.h"
#include "compute/cpu/simd/matmul_lookup.h"
#include "compute/cpu/simd/recurrent.h"

void kernels_init_avx2(struct kernels *k)
{
    k->name = "avx2";
    set_attention_kernels(k);
    set_elementwise_kernels(k);
    set_encode_kernels(k);
    set_float_kernels(k);
    set_lookup_kernels(k);
    set_recurrent_kernels(k);
    SET_BLOCK_KERNELS(k->few, matmul_block);
    SET_BLOCK_KERNELS(k->many, matmul_block);
}
