// Norms, turns and rotates each head. Queries stay where they are, and keys and values go to pages.
// Workgroups: rows of a segment; query heads, key heads and value heads; segments.
#version 450
#define THREADS (MAX_DIM / 8)
#include "common.glsl"
#include "attention.glsl"

shared float tile[MAX_DIM];

#include "hadamard.glsl"
#include "sum.glsl"

void norm_and_turn(Floats x, uint first, device_address norm, uint row)
{
    float scale = present(norm) ? rms_scale(x, first, p.dim, 0, p.eps) : 1;
    for (uint i = thread; i < p.dim; i += THREADS)
        tile[i] = x.at[first + i] * (present(norm) ? scale * InFloats(norm).at[i] : 1);
    barrier();
    Floats angles = row_at(p.angles, row);
    uint pairs = p.angles.width / 2;
    for (uint i = thread; i < pairs; i += THREADS) {
        float a = tile[i], b = tile[i + pairs], c = angles.at[i], s = angles.at[i + pairs];
        tile[i] = a * c - b * s;
        tile[i + pairs] = a * s + b * c;
    }
    barrier();
}

// To nearest, which packHalf2x16 alone does not promise, and never to infinity.
uint to_half(float x)
{
    uint bits = floatBitsToUint(abs(x) > 65504 ? sign(x) * 65504 : x);
    bits = isnan(x) ? bits : (bits + 0xfffu + (bits >> 13 & 1u)) & ~0x1fffu;
    return packHalf2x16(vec2(uintBitsToFloat(bits), 0));
}

float block_scale(uint type, uint block)
{
    float top = 0;
    for (uint i = 32 * block; i < 32 * block + 32; i++)
        top = abs(tile[i]) > abs(top) || isnan(tile[i]) ? tile[i] : top;
    return type == KV_Q8 ? abs(top) / 127 : top / -8;
}

// The word is shared with a neighbouring token, which another workgroup may be storing.
void store_scale(device_address scales, uint index, uint bits)
{
    atomicAnd(Words(scales).at[index / 2], 0xffff0000u >> index % 2 * 16);
    atomicOr(Words(scales).at[index / 2], bits << index % 2 * 16);
}

// This thread's chunk of the tile becomes chunk number `place` of the codes.
void store_chunk(uint type, device_address codes, uint place, uint token)
{
    uint words = chunk_words(type), per_word = 8 / words;
    float inverse = 0;
    if (type != KV_F16) {
        uint scale = to_half(block_scale(type, thread / 4));
        float step = unpackHalf2x16(scale).x; // codes are rounded against the scale as it is stored
        inverse = step != 0 ? 1 / step : 0;
        if (thread % 4 == 0)
            store_scale(scales_at(type, codes, p.dim), thread / 4 * PAGE_TOKENS + token, scale);
    }
    for (uint w = 0; w < words; w++) {
        uint word = 0;
        for (uint i = 0; i < per_word; i++) {
            float x = tile[8 * thread + w * per_word + i];
            uint code = type == KV_F16  ? to_half(x)
                        : type == KV_Q8 ? uint(int(clamp(roundEven(x * inverse), -127, 127))) & 255u
                                        : uint(clamp(x * inverse + 8.5, 0, 15));
            word |= code << i * 4 * words;
        }
        Words(codes).at[place * words + w] = word;
    }
}

void main()
{
    segment_params s = Segments(p.segments).at[gl_WorkGroupID.z];
    if (gl_WorkGroupID.x >= s.count)
        return;
    uint row = s.row + gl_WorkGroupID.x, position = s.position + gl_WorkGroupID.x;
    uint queries = present(p.q.at) ? p.heads : 0, head = gl_WorkGroupID.y;
    bool is_query = head < queries, is_value = head >= queries + p.kv_heads;
    head = is_query ? head : (head - queries) % p.kv_heads;
    Floats x = is_query ? row_at(p.q, row) : is_value ? row_at(p.v, row) : row_at(p.k, row);
    uint first = is_query ? query_column(head) : head * p.dim;

    if (!is_value)
        norm_and_turn(x, first, is_query ? p.q_norm : p.k_norm, row);
    for (uint i = thread; i < p.dim && !is_query; i += THREADS) {
        if (is_value)
            tile[i] = x.at[first + i];
        else
            x.at[first + i] = tile[i];
        if (!is_value && present(p.key_mean))
            tile[i] -= InFloats(p.key_mean).at[first + i];
    }
    hadamard(p.dim, is_value ? p.value_block : p.key_block);

    uint token = position % PAGE_TOKENS;
    if (is_query) {
        for (uint i = thread; i < p.dim; i += THREADS)
            x.at[first + i] = tile[i] * inversesqrt(float(p.dim));
    } else if (thread < p.dim / 8) {
        store_chunk(is_value ? p.value_type : p.key_type,
                    advance(keys_at(s, position, head), is_value ? p.key_bytes : 0),
                    is_value ? token * p.dim / 8 + thread : thread * PAGE_TOKENS + token, token);
    }
}
