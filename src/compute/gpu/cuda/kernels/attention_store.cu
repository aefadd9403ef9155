/* Norms, turns and rotates each head. Queries stay where they are, and keys and values go to pages.
 * Blocks: rows of a segment; query heads, key heads and value heads; segments. A thread has four
 * channels. */
#include "compute/gpu/cuda/kernels/attention_pages.h"
#include "compute/gpu/cuda/kernels/prepare.h"

#define LARGEST_HALF 65504.0f
/* The largest value to be quantised: even with its scale rounded up, it comes back as a half. */
#define LARGEST_QUANTISED 65280.0f

/* The channel with which rotary embedding pairs one, or the same if it is not turned. */
DEVICE uint32_t partner_of(uint32_t channel, uint32_t pairs)
{
    return channel < pairs ? channel + pairs : channel < 2 * pairs ? channel - pairs : channel;
}

/* A thread's channels of a head, and their partners. */
struct paired_channels {
    float own[4], other[4];
};

/* With `x` null, gives ones. Past the head it gives zeros. */
DEVICE paired_channels load_paired(const attention_params &p, const float *x, uint32_t pairs)
{
    paired_channels loaded;
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        const uint32_t channel = 4 * threadIdx.x + i;
        loaded.own[i] = channel >= p.dim ? 0 : x ? x[channel] : 1;
        loaded.other[i] = channel >= p.dim ? 0 : x ? x[partner_of(channel, pairs)] : 1;
    }
    return loaded;
}

/* Every thread has read `x` by the time that this returns. */
DEVICE float4 norm_and_turn(const attention_params &p, const float *x, bool normed,
                            const paired_channels &norm, uint32_t row, float *room)
{
    const uint32_t pairs = p.angles.width / 2;
    const paired_channels in = load_paired(p, x, pairs);
    float cosines[4], sines[4], squares = 0, y[4];
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        const uint32_t channel = 4 * threadIdx.x + i;
        const uint32_t pair = channel < pairs ? channel : channel - pairs;
        cosines[i] = pair < pairs ? row_at(p.angles, row)[pair] : 1;
        sines[i] = pair < pairs ? row_at(p.angles, row)[pairs + pair] : 0;
    }
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        squares = fmaf(in.own[i], in.own[i], squares);
    squares = block_sum(squares, room);
    const float scale = normed ? norm_factor(squares, p.dim, p.eps) : 1;
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        const float own = in.own[i] * scale * norm.own[i];
        const float other = in.other[i] * scale * norm.other[i];
        y[i] = own * cosines[i] + other * (4 * threadIdx.x + i < pairs ? -sines[i] : sines[i]);
    }
    return {y[0], y[1], y[2], y[3]};
}

/* A NaN stays one. */
DEVICE float bounded(float x, float bound)
{
    return x > bound ? bound : x < -bound ? -bound : x;
}

DEVICE float4 bounded(float4 x, float bound)
{
    return {bounded(x.x, bound), bounded(x.y, bound), bounded(x.z, bound), bounded(x.w, bound)};
}

DEVICE float4 zero_if_nan(float4 x)
{
    return {x.x == x.x ? x.x : 0, x.y == x.y ? x.y : 0, x.z == x.z ? x.z : 0, x.w == x.w ? x.w : 0};
}

/* The larger in magnitude, or the first of equals. Compared as integers, a NaN is the largest. */
DEVICE float extreme(float first, float second)
{
    return bits_of_float(second) << 1 > bits_of_float(first) << 1 ? second : first;
}

/* The scale, as a half, of the 32 channels that this thread shares with seven others. */
DEVICE uint32_t scale_for(uint32_t type, float4 x)
{
    float top = extreme(extreme(x.x, x.y), extreme(x.z, x.w));
    UNROLL
    for (uint32_t mask = 1; mask < CELL / 4; mask *= 2) {
        const float other = warp_exchange(top, mask);
        top = threadIdx.x & mask ? extreme(other, top) : extreme(top, other);
    }
    return half_of_float(type == KV_Q8 ? fabsf(top) / 127 : top / -8);
}

DEVICE uint32_t code_for(uint32_t type, float x, float inverse)
{
    if (type == KV_F16)
        return half_of_float(x);
    if (type == KV_Q8)
        return static_cast<uint32_t>(fminf(fmaxf(rintf(x * inverse), -127), 127) + 128);
    return static_cast<uint32_t>(fminf(fmaxf(x * inverse + 8.5f, 0), 15));
}

/* A token is one column of a cell of keys, and `run` says which four depths these are. */
DEVICE void store_key_codes(uint4 *cell, uint32_t type, uint32_t chunks, uint32_t token,
                            uint32_t run, const uint32_t (&codes)[4])
{
    const uint32_t column = token % 4, half = run % 2;
    uint4 *own = cell + first_vector(KEYS, chunks, token / 4, run / 2);
    if (type == KV_F16) {
        reinterpret_cast<uint2 *>(own + column * 8 * chunks)[half] = {codes[0] | codes[1] << 16,
                                                                      codes[2] | codes[3] << 16};
    } else if (type == KV_Q8) {
        reinterpret_cast<uint32_t *>(own + column / 2 * WARP)[column % 2 * 2 + half] =
            codes[0] | codes[1] << 8 | codes[2] << 16 | codes[3] << 24;
    } else {
        uint8_t *bytes = reinterpret_cast<uint8_t *>(own) + 4 * column + half;
        bytes[0] = static_cast<uint8_t>(codes[0] | codes[2] << 4);
        bytes[2] = static_cast<uint8_t>(codes[1] | codes[3] << 4);
    }
}

/* A token is one depth of a cell of values, and `run` says which four columns these are. */
DEVICE void store_value_codes(uint4 *cell, uint32_t type, uint32_t chunks, uint32_t token,
                              uint32_t run, const uint32_t (&codes)[4])
{
    const uint32_t depth = token % 8;
    uint4 *own = cell + first_vector(VALUES, chunks, run, token / 8);
    if (type == KV_Q4) {
        reinterpret_cast<uint16_t *>(own)[depth] =
            static_cast<uint16_t>(codes[0] | codes[1] << 4 | codes[2] << 8 | codes[3] << 12);
        return;
    }
    UNROLL
    for (uint32_t column = 0; column < 4; column++)
        if (type == KV_F16)
            reinterpret_cast<uint16_t *>(own + column * 8 * chunks)[depth] =
                static_cast<uint16_t>(codes[column]);
        else
            reinterpret_cast<uint8_t *>(own + column / 2 * WARP)[column % 2 * 8 + depth] =
                static_cast<uint8_t>(codes[column]);
}

DEVICE void store_token(const attention_params &p, kv_side side, device_address head,
                        uint32_t position, float4 x)
{
    const uint32_t type = type_of(p, side), token = position % CELL;
    const uint32_t across = 4 * threadIdx.x / CELL, run = threadIdx.x % (CELL / 4);
    x = bounded(x, type == KV_F16 ? LARGEST_HALF : LARGEST_QUANTISED);
    const uint32_t scale = type == KV_F16 ? 0 : scale_for(type, x);
    if (4 * threadIdx.x >= p.dim)
        return;

    /* Codes are rounded against the scale as it is stored. */
    const float step = float_of_half(scale), inverse = step != 0 ? 1 / step : 0;
    const uint32_t codes[] = {code_for(type, x.x, inverse), code_for(type, x.y, inverse),
                              code_for(type, x.z, inverse), code_for(type, x.w, inverse)};
    uint4 *cell = pointer<uint4>(head + cell_offset(p, side, position, across));
    if (side == KEYS)
        store_key_codes(cell, type, cell_chunks(p, across), token, run, codes);
    else
        store_value_codes(cell, type, cell_chunks(p, across), token, run, codes);
    if (type != KV_F16 && run == 0)
        reinterpret_cast<uint16_t *>(cell + code_vectors(type) * WARP)[token] =
            static_cast<uint16_t>(scale);
}

/* Shared memory holds a float4 for each thread, and then a float for each warp. */
DEVICE float *room_for_sum()
{
    return shared_memory<float>() + 4 * blockDim.x;
}

/* A query is left scaled so that its scores are in powers of two. */
DEVICE void store_query(const attention_params &p, uint32_t row, uint32_t head)
{
    const float *weights = p.q_norm ? pointer<const float>(p.q_norm) : nullptr;
    const paired_channels norm = load_paired(p, weights, p.angles.width / 2);
    const float scale = LOG2_E / sqrtf(static_cast<float>(p.dim));
    wait_for_earlier_kernels();
    float *q = row_at(p.q, row) + query_column(p, head);
    float4 x = norm_and_turn(p, q, weights, norm, row, room_for_sum());
    x = hadamard(x, p.key_block, shared_memory<float4>());
    if (4 * threadIdx.x < p.dim)
        store_four_floats(q + 4 * threadIdx.x, bounded(x * four_of(scale), LARGEST_HALF));
}

DEVICE float4 load_value(const attention_params &p, uint32_t row, uint32_t head)
{
    return load_four(row_at(p.v, row) + head * p.dim, 4 * threadIdx.x, p.dim);
}

/* A value that is not finite makes the stored key a NaN, and so spoils just the rows that see it.
 */
DEVICE void store_key(const attention_params &p, const segment_params &s, uint32_t head)
{
    const uint32_t row = s.row + blockIdx.x, position = s.position + blockIdx.x;
    const device_address to = head_at(p, s, position, head);
    const float *weights = p.k_norm ? pointer<const float>(p.k_norm) : nullptr;
    const paired_channels norm = load_paired(p, weights, p.angles.width / 2);
    wait_for_earlier_kernels();
    float4 mean = four_of(0);
    if (p.key_mean)
        mean = load_four(pointer<const float>(p.key_mean) + head * p.dim, 4 * threadIdx.x, p.dim);
    const float4 value = load_value(p, row, head);
    float *k = row_at(p.k, row) + head * p.dim;
    const float4 x = norm_and_turn(p, k, weights, norm, row, room_for_sum());
    if (4 * threadIdx.x < p.dim)
        store_four_floats(k + 4 * threadIdx.x, x);
    const float4 key = multiply_add(value, four_of(0), multiply_add(mean, four_of(-1), x));
    store_token(p, KEYS, to, position, hadamard(key, p.key_block, shared_memory<float4>()));
}

DEVICE void store_value(const attention_params &p, const segment_params &s, uint32_t head)
{
    const uint32_t row = s.row + blockIdx.x, position = s.position + blockIdx.x;
    const device_address to = head_at(p, s, position, head);
    wait_for_earlier_kernels();
    const float4 x = hadamard(load_value(p, row, head), p.value_block, nullptr);
    store_token(p, VALUES, to, position, zero_if_nan(x));
}

KERNEL(attention_store, attention_params, MAX_DIM / 4, 1)
{
    let_next_kernel_start();
    const segment_params s = pointer<const segment_params>(p.segments)[blockIdx.z];
    const uint32_t queries = p.q.at ? p.heads : 0;
    if (blockIdx.x >= s.count)
        wait_for_earlier_kernels();
    else if (blockIdx.y < queries)
        store_query(p, s.row + blockIdx.x, blockIdx.y);
    else if (blockIdx.y < queries + p.kv_heads)
        store_key(p, s, blockIdx.y - queries);
    else
        store_value(p, s, blockIdx.y - queries - p.kv_heads);
}
