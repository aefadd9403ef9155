/* The layout of keys and values in a page, which is that of the tensor cores' registers.
 *
 * A head's part of a page holds its keys and then its values. Each is cells of 32 tokens by 32
 * channels, as [run of tokens][run of channels]. A cell is the right operand of a product: for keys
 * its columns are tokens and its depth is channels, and for values it is the other way round.
 * Thread (g, t) of a warp takes columns 4g to 4g + 3 at depths 8t to 8t + 7, and a cell is stored
 * as [vector][thread], so that all its loads have 16 bytes and are coalesced.
 *
 *   F16   has a vector for each of the four columns. The last cell across a head may have fewer
 *         channels, and then leaves out the threads that would hold none.
 *   Q8_0  has a vector for two columns, of codes plus 128.
 *   Q4_0  has one vector. Its words are the four columns of keys, or the four pairs of depths of
 *         values, so that no byte is shared by two tokens. In a word, nibbles i and 4 + i are a
 *         pair of depths.
 *
 * A quantised cell ends with a scale for each of its tokens.
 *
 * Every value in a page is finite, even a stale one, so that a weight of zero hides it. */
#ifndef TRIT_COMPUTE_CUDA_ATTENTION_PAGES_H
#define TRIT_COMPUTE_CUDA_ATTENTION_PAGES_H

#include "compute/gpu/cuda/attention_shape.h"
#include "compute/gpu/cuda/kernels/common.h"

enum kv_side { KEYS, VALUES };

DEVICE uint32_t type_of(const attention_params &p, kv_side side)
{
    return side == KEYS ? p.key_type : p.value_type;
}

/* How many vectors of codes a thread takes from a cell. */
DEVICE uint32_t code_vectors(uint32_t type)
{
    static_assert(KV_F16 == 0 && KV_Q8 == 1 && KV_Q4 == 2, "each type is half of the last");
    return 4 >> type;
}

/* The runs of eight channels in a cell. */
DEVICE uint32_t cell_chunks(const attention_params &p, uint32_t across)
{
    return least(CELL, p.dim - across * CELL) / 8;
}

/* Which vector of its cell is the thread's first. Each of its others is 8 * chunks further on. */
DEVICE uint32_t first_vector(kv_side side, uint32_t chunks, uint32_t g, uint32_t t)
{
    return g * (side == KEYS ? chunks : 4) + t;
}

/* The head's part of the page that holds a position. */
DEVICE device_address head_at(const attention_params &p, const segment_params &s, uint32_t position,
                              uint32_t kv_head)
{
    return pointer<const device_address>(s.pages)[position / PAGE_TOKENS - s.first_page] +
           p.layer_offset + kv_head * p.head_bytes;
}

/* Where a cell lies in a head's part of a page. */
DEVICE uint32_t cell_offset(const attention_params &p, kv_side side, uint32_t position,
                            uint32_t across)
{
    const uint32_t type = type_of(p, side);
    const uint32_t side_bytes = side == KEYS ? p.key_bytes : p.head_bytes - p.key_bytes;
    const uint32_t cell_bytes = code_vectors(type) * WARP * 16 + (type == KV_F16 ? 0 : CELL * 2);
    return (side == KEYS ? 0 : p.key_bytes) +
           position % PAGE_TOKENS / CELL * (side_bytes / (PAGE_TOKENS / CELL)) +
           across * cell_bytes;
}

/* Where a head's query starts in its row. Its gate follows it. */
DEVICE uint32_t query_column(const attention_params &p, uint32_t head)
{
    return head * p.dim * (1 + p.gated);
}

/* The counterpart of load_four, for four values that all exist. */
DEVICE void store_four_floats(float *to, float4 x)
{
    if (reinterpret_cast<uintptr_t>(to) % sizeof(float4) == 0) {
        *reinterpret_cast<float4 *>(to) = x;
        return;
    }
    to[0] = x.x;
    to[1] = x.y;
    to[2] = x.z;
    to[3] = x.w;
}

#endif
