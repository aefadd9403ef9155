// The softmax of QUERIES queries that share a KV head, over one span. Spans lie at fixed positions,
// and a position that a query does not see adds exactly nothing to it, so its bits do not depend on
// the other queries.
// Workgroups: runs of queries, by row and then head; spans of the wave times KV heads; segments.
#version 450
#include "common.glsl"
#include "attention.glsl"

layout(constant_id = 0) const uint DIM = 128;
layout(constant_id = 1) const uint KEY_TYPE = KV_F16;
layout(constant_id = 2) const uint VALUE_TYPE = KV_F16;

const uint CHUNKS = DIM / 8;
const uint SHARES = THREADS / CHUNKS; // of the positions, when threads take a chunk of values each
const uint AT_ONCE = SOFTWARE ? 1 : 2; // chunks that a thread asks for while it uses as many others
const float UNSEEN = -3e38;

shared float tile[QUERIES * DIM]; // the results
shared vec4 board[2][THREADS];    // eight numbers from each thread, one for each query
shared vec4 subtotals[2][16];
shared float tops[QUERIES], totals[QUERIES];

#include "hadamard.glsl"

segment_params s;
uint kv_head, first_query, n_queries, first_position;

// Queries past the last stand in for it.
uint row_of(uint query)
{
    return (first_query + min(query, n_queries - 1)) / (p.heads / p.kv_heads);
}

uint head_of(uint query)
{
    uint group = p.heads / p.kv_heads;
    return kv_head * group + (first_query + min(query, n_queries - 1)) % group;
}

// The first position that a query sees, and the one after its last.
uvec2 sight(uint query)
{
    uint next = s.position + row_of(query) + 1;
    return uvec2(max(s.start, p.window != 0 && next > p.window ? next - p.window : 0),
                 s.end != 0 ? s.end : next);
}

// A chunk as it is in memory. Codes leave two words free: for the pair of scales that holds theirs,
// and for the token, which says which of the pair that is.
uvec4 load_chunk(uint type, device_address codes, uint place, uint chunk, uint token)
{
    if (type == KV_F16)
        return InWords4(codes).at[place];
    uint scales = InWords(scales_at(type, codes, DIM)).at[(chunk / 4 * PAGE_TOKENS + token) / 2];
    if (type == KV_Q8)
        return uvec4(InWords2(codes).at[place], scales, token);
    return uvec4(InWords(codes).at[place], 0, scales, token);
}

mat2x4 unpack_chunk(uint type, uvec4 w)
{
    if (type == KV_F16)
        return mat2x4(unpackHalf2x16(w.x), unpackHalf2x16(w.y), unpackHalf2x16(w.z), unpackHalf2x16(w.w));
    float scale = unpackHalf2x16(w.z >> w.w % 2 * 16).x;
    if (type == KV_Q8) {
        ivec4 shifts = ivec4(24, 16, 8, 0);
        return mat2x4(scale * (ivec4(w.x) << shifts >> 24), scale * (ivec4(w.y) << shifts >> 24));
    }
    uvec4 codes = uvec4(w.x) >> uvec4(0, 4, 8, 12);
    return mat2x4(scale * (vec4(codes & 15u) - 8), scale * (vec4(codes >> 16 & 15u) - 8));
}

// Puts THREADS channels of the queries on the board. Every thread must call it.
void post_queries(uint first)
{
    uint channel = min(first + thread, DIM - 1);
    mat2x4 x;
    [[unroll]] for (uint q = 0; q < ROLLED_IN_SOFTWARE(QUERIES); q++)
        x[q / 4][q % 4] = row_at(p.q, s.row + row_of(q)).at[query_column(head_of(q)) + channel];
    barrier();
    board[0][thread] = x[0];
    board[1][thread] = x[1];
    barrier();
}

void add_to_scores(inout mat2x4 scores, mat2x4 key, uint chunk)
{
    [[unroll]] for (uint i = 0; i < 8; i++)
        [[unroll]] for (uint h = 0; h < 2; h++) {
            precise vec4 sum = fma(board[h][8 * chunk % THREADS + i], vec4(key[i / 4][i % 4]), scores[h]);
            scores[h] = sum;
        }
}

void load_keys(out uvec4 chunks[AT_ONCE], device_address keys, uint first, uint token)
{
    [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
        uint chunk = min(first + i, CHUNKS - 1);
        chunks[i] = load_chunk(KEY_TYPE, keys, chunk * PAGE_TOKENS + token, chunk, token);
    }
}

// Every query's score for one position, if it is `wanted`. Every thread must call it.
mat2x4 score(uint position, bool wanted)
{
    device_address keys;
    uint token = position % PAGE_TOKENS;
    uvec4 next[AT_ONCE], loaded[AT_ONCE];
    if (wanted) {
        keys = keys_at(s, position, kv_head);
        load_keys(next, keys, 0, token);
    }
    mat2x4 scores = mat2x4(0);
    [[dont_unroll]] for (uint first = 0; first < CHUNKS; first += AT_ONCE) {
        if (8 * first % THREADS == 0)
            post_queries(8 * first);
        if (wanted) {
            [[unroll]] for (uint i = 0; i < AT_ONCE; i++)
                loaded[i] = next[i];
            load_keys(next, keys, first + AT_ONCE, token);
            [[unroll]] for (uint i = 0; i < AT_ONCE; i++)
                if (CHUNKS % AT_ONCE == 0 || first + i < CHUNKS)
                    add_to_scores(scores, unpack_chunk(KEY_TYPE, loaded[i]), first + i);
        }
    }
    barrier(); // the board is free again
    [[unroll]] for (uint q = 0; q < QUERIES; q++) {
        uvec2 seen = sight(q);
        if (position < seen.x || position >= seen.y)
            scores[q / 4][q % 4] = UNSEEN;
    }
    return scores;
}

vec4 combine(vec4 a, vec4 b, bool largest)
{
    precise vec4 y = largest ? max(a, b) : a + b;
    return y;
}

// Posts each thread's numbers on the board, and reduces them to `tops` or `totals`.
void reduce(mat2x4 x, bool largest)
{
    board[0][thread] = x[0];
    board[1][thread] = x[1];
    barrier();
    if (thread < 32) {
        vec4 y = board[thread / 16][thread % 16];
        [[unroll]] for (uint i = 16; i < ROLLED_IN_SOFTWARE(THREADS); i += 16)
            y = combine(y, board[thread / 16][i + thread % 16], largest);
        subtotals[thread / 16][thread % 16] = y;
    }
    barrier();
    if (thread < QUERIES) {
        vec4 y = subtotals[thread / 4][0];
        [[unroll]] for (uint i = 1; i < ROLLED_IN_SOFTWARE(16); i++)
            y = combine(y, subtotals[thread / 4][i], largest);
        if (largest)
            tops[thread] = y[thread % 4];
        else
            totals[thread] = y[thread % 4];
    }
    barrier();
}

// This thread's chunk of the values at its next positions. One outside [begin, end) may have no
// page, so the nearest is loaded in its place.
void load_values(out uvec4 chunks[AT_ONCE], uint first, uint begin, uint end)
{
    [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
        uint position = clamp(first + i * SHARES, begin, end - 1);
        device_address values = advance(keys_at(s, position, kv_head), p.key_bytes);
        uint token = position % PAGE_TOKENS, chunk = thread % CHUNKS;
        chunks[i] = load_chunk(VALUE_TYPE, values, token * CHUNKS + chunk, chunk, token);
    }
}

void add_values(inout vec4 sums[2 * QUERIES], mat2x4 values, uint position)
{
    mat2x4 weights = mat2x4(board[0][position % SPAN], board[1][position % SPAN]);
    [[unroll]] for (uint j = 0; j < 2 * QUERIES; j++) {
        precise vec4 sum = fma(vec4(weights[j / 8][j / 2 % 4]), values[j % 2], sums[j]);
        sums[j] = sum;
    }
}

// With the weights on the board, leaves each query's weighted sum of values in the tile.
void weigh_values(uint begin, uint end)
{
    uint share = thread / CHUNKS;
    vec4 sums[2 * QUERIES];
    [[unroll]] for (uint i = 0; i < 2 * QUERIES; i++)
        sums[i] = vec4(0);
    if (share < SHARES && begin < end) {
        uvec4 next[AT_ONCE], loaded[AT_ONCE];
        load_values(next, first_position + share, begin, end);
        for (uint first = first_position + share; first < end; first += AT_ONCE * SHARES) {
            [[unroll]] for (uint i = 0; i < AT_ONCE; i++)
                loaded[i] = next[i];
            load_values(next, first + AT_ONCE * SHARES, begin, end);
            [[unroll]] for (uint i = 0, position = first; i < AT_ONCE; i++, position += SHARES)
                if (position >= begin && position < end)
                    add_values(sums, unpack_chunk(VALUE_TYPE, loaded[i]), position);
        }
    }
    // The sums move up to the front in turn: indexed, they could not stay in registers.
    for (uint q = 0; q < n_queries; q++) {
        barrier();
        board[0][thread] = sums[0];
        board[1][thread] = sums[1];
        [[unroll]] for (uint j = 2; j < 2 * QUERIES; j++)
            sums[j - 2] = sums[j];
        barrier();
        if (thread < 2 * CHUNKS) {
            vec4 y = vec4(0);
            [[dont_unroll]] for (uint i = 0; i < SHARES; i++)
                y = combine(y, board[thread % 2][i * CHUNKS + thread / 2], false);
            [[unroll]] for (uint i = 0; i < 4; i++)
                tile[q * DIM + 4 * thread + i] = y[i];
        }
    }
    barrier();
}

void store_partials(uint place)
{
    for (uint i = thread; i < n_queries * (DIM + 2); i += THREADS) {
        uint q = i / (DIM + 2), j = i % (DIM + 2);
        partial_at(place, s.ordinal + row_of(q), head_of(q)).at[j] =
            j < DIM ? tile[q * DIM + j] : j == DIM ? tops[q] : totals[q];
    }
}

// What attention_merge.comp would make of this span alone.
void store_outputs()
{
    for (uint i = thread; i < n_queries * DIM; i += THREADS) {
        precise float y = tile[i] / totals[i / DIM];
        tile[i] = y;
    }
    hadamard(n_queries * DIM, p.value_block);
    for (uint i = thread; i < n_queries * DIM; i += THREADS)
        store_output(s.row + row_of(i / DIM), head_of(i / DIM), i % DIM, tile[i]);
}

void main()
{
    s = Segments(p.segments).at[gl_WorkGroupID.z];
    uint span = gl_WorkGroupID.y / p.kv_heads, all_queries = s.count * (p.heads / p.kv_heads);
    kv_head = gl_WorkGroupID.y % p.kv_heads;
    first_query = gl_WorkGroupID.x * QUERIES;
    if (first_query >= all_queries || span >= s.n_spans)
        return;
    n_queries = min(QUERIES, all_queries - first_query);
    first_position = (s.first_span + span) * SPAN;
    uint begin = max(sight(0).x, first_position);
    uint end = min(sight(n_queries - 1).y, first_position + SPAN);

    uint position = first_position + thread;
    precise mat2x4 x = score(position, position >= begin && position < end);
    reduce(x, true);
    [[unroll]] for (uint q = 0; q < QUERIES; q++)
        x[q / 4][q % 4] = x[q / 4][q % 4] == UNSEEN ? 0 : exp(x[q / 4][q % 4] - tops[q]);
    reduce(x, false);
    weigh_values(begin, end);

    if (p.one_span != 0)
        store_outputs();
    else
        store_partials(1 + span);
}
