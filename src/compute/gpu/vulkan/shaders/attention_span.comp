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
const float UNSEEN = -3e38;

shared float tile[QUERIES * DIM]; // the queries, and at last their results
shared vec4 board[2][THREADS];    // eight numbers from each thread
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

mat2x4 load_chunk(uint type, device_address codes, uint place, uint chunk, uint token)
{
    if (type == KV_F16) {
        uvec4 w = InWords4(codes).at[place];
        return mat2x4(unpackHalf2x16(w.x), unpackHalf2x16(w.y), unpackHalf2x16(w.z), unpackHalf2x16(w.w));
    }
    float scale = half_at(scales_at(type, codes, DIM), chunk / 4 * PAGE_TOKENS + token);
    if (type == KV_Q8) {
        uvec2 w = InWords2(codes).at[place];
        ivec4 shifts = ivec4(24, 16, 8, 0);
        return mat2x4(scale * (ivec4(w.x) << shifts >> 24), scale * (ivec4(w.y) << shifts >> 24));
    }
    uvec4 w = uvec4(InWords(codes).at[place]) >> uvec4(0, 4, 8, 12);
    return mat2x4(scale * (vec4(w & 15u) - 8), scale * (vec4(w >> 16 & 15u) - 8));
}

// Every query's score for one position.
mat2x4 score(uint position)
{
    device_address keys = keys_at(s, position, kv_head);
    uint token = position % PAGE_TOKENS;
    precise mat2x4 scores = mat2x4(0);
    [[dont_unroll]] for (uint chunk = 0; chunk < CHUNKS; chunk++) {
        mat2x4 k = load_chunk(KEY_TYPE, keys, chunk * PAGE_TOKENS + token, chunk, token);
        [[unroll]] for (uint i = 0; i < 8; i++)
            [[unroll]] for (uint h = 0; h < 2; h++) {
                uint at = (8 * chunk + i) * QUERIES + 4 * h;
                vec4 q = vec4(tile[at], tile[at + 1], tile[at + 2], tile[at + 3]);
                scores[h] = fma(q, vec4(k[i / 4][i % 4]), scores[h]);
            }
    }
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
        [[dont_unroll]] for (uint i = 16; i < THREADS; i += 16)
            y = combine(y, board[thread / 16][i + thread % 16], largest);
        subtotals[thread / 16][thread % 16] = y;
    }
    barrier();
    if (thread < QUERIES) {
        vec4 y = subtotals[thread / 4][0];
        [[dont_unroll]] for (uint i = 1; i < 16; i++)
            y = combine(y, subtotals[thread / 4][i], largest);
        if (largest)
            tops[thread] = y[thread % 4];
        else
            totals[thread] = y[thread % 4];
    }
    barrier();
}

// With the weights on the board, leaves each query's weighted sum of values in the tile.
void weigh_values(uint begin, uint end)
{
    uint chunk = thread % CHUNKS, share = thread / CHUNKS;
    precise vec4 sums[2 * QUERIES];
    [[unroll]] for (uint i = 0; i < 2 * QUERIES; i++)
        sums[i] = vec4(0);
    for (uint i = share; share < SHARES && first_position + i < end; i += SHARES) {
        if (first_position + i < begin)
            continue;
        device_address values = advance(keys_at(s, first_position + i, kv_head), p.key_bytes);
        uint token = i % PAGE_TOKENS;
        mat2x4 v = load_chunk(VALUE_TYPE, values, token * CHUNKS + chunk, chunk, token);
        mat2x4 weights = mat2x4(board[0][i], board[1][i]);
        [[unroll]] for (uint j = 0; j < 2 * QUERIES; j++)
            sums[j] = fma(vec4(weights[j / 8][j / 2 % 4]), v[j % 2], sums[j]);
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

    for (uint i = thread; i < QUERIES * DIM; i += THREADS) {
        uint q = i % QUERIES;
        tile[i] = row_at(p.q, s.row + row_of(q)).at[query_column(head_of(q)) + i / QUERIES];
    }
    barrier();
    uint position = first_position + thread;
    precise mat2x4 x = mat2x4(vec4(UNSEEN), vec4(UNSEEN));
    if (position >= begin && position < end)
        x = score(position);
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
