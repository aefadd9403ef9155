// Gated DeltaNet for one value head, from the convolution to the gated norm. The head's matrix stays
// in registers from the first token to the last: PARTS threads share each of its columns. In memory
// it is [key channel / 4][column][4].
// Workgroups: value heads, segments.
#version 450
#include "common.glsl"
TAKES(delta_params);
CONSTANT_ARRAY(Segments, delta_segment, 8);

layout(constant_id = 0) const uint DIM = 128;
layout(constant_id = 1) const uint RUN = 8; // tokens that are convolved at once

const uint PARTS = THREADS / DIM, QUADS = DIM / 4 / PARTS;
const uint QUERY = 0, KEY = DIM, VALUE = 2 * DIM, CHANNELS = 3 * DIM;

shared float history[3][CHANNELS];
shared float convolved[RUN][CHANNELS];
shared float outputs[RUN][THREADS];
shared float exchange[2][THREADS];
shared vec4 factors[RUN]; // the norms of the query and the key, the decay, beta
shared bool last_reader;

uint head, all_channels;
vec4 matrix[QUADS];

// Where one of this workgroup's channels is among all.
uint channel_of(uint c)
{
    uint part = c / DIM;
    return (part * p.key_heads + (part < 2 ? head % p.key_heads : head)) * DIM + c % DIM;
}

// Several value heads read the history of one key head. The last to have read it may replace it.
void read_history(Floats stored)
{
    for (uint i = thread; i < 3 * CHANNELS; i += THREADS)
        history[i / CHANNELS][i % CHANNELS] = stored.at[i / CHANNELS * all_channels + channel_of(i % CHANNELS)];
    memoryBarrierBuffer();
    barrier();
    if (thread == 0) {
        uint counter = gl_WorkGroupID.y * p.key_heads + head % p.key_heads;
        last_reader = atomicAdd(Words(p.arrivals).at[counter], 1) + 1 == p.value_heads / p.key_heads;
        if (last_reader)
            atomicExchange(Words(p.arrivals).at[counter], 0);
        memoryBarrierBuffer();
    }
}

void write_history(Floats stored)
{
    for (uint i = thread; i < 3 * CHANNELS; i += THREADS)
        if (last_reader || i % CHANNELS >= VALUE)
            stored.at[i / CHANNELS * all_channels + channel_of(i % CHANNELS)] = history[i / CHANNELS][i % CHANNELS];
}

void convolve(uint row, uint n)
{
    for (uint c = thread; c < CHANNELS; c += THREADS) {
        uint channel = channel_of(c);
        vec4 taps, x = vec4(0, history[0][c], history[1][c], history[2][c]);
        [[unroll]] for (uint j = 0; j < 4; j++)
            taps[j] = InFloats(p.taps).at[j * all_channels + channel];
        for (uint t = 0; t < n; t++) {
            x = vec4(x.yzw, row_at(p.qkv, row + t).at[channel]);
            precise float sum = taps.x * x.x + taps.y * x.y + taps.z * x.z + taps.w * x.w;
            convolved[t][c] = sum * sigmoid(sum);
        }
        [[unroll]] for (uint j = 0; j < 3; j++)
            history[j][c] = x[j + 1];
    }
    barrier();
}

// A device's logarithm is coarse near 1.
float softplus(float x)
{
    float e = exp(min(x, 20));
    return x > 20 ? x : e < 0.03 ? e * (1 - e * (0.5 - e * (1.0 / 3 - e / 4))) : log(1 + e);
}

float add_exchanged(uint first, uint n)
{
    precise float sum = 0;
    [[dont_unroll]] for (uint i = 0; i < n; i++)
        sum += exchange[0][first + i];
    return sum;
}

// Sixteen threads take each query, and sixteen each key.
void find_factors(uint row, uint n)
{
    precise float squares = 0;
    for (uint i = thread % 16; i < DIM && thread / 32 < n; i += 16) {
        float x = convolved[thread / 32][thread / 16 % 2 * DIM + i];
        squares += x * x;
    }
    exchange[0][thread] = squares;
    barrier();
    if (thread < n) {
        float step = softplus(row_at(p.alpha, row + thread).at[head] + InFloats(p.dt_bias).at[head]);
        factors[thread] = vec4(inversesqrt((add_exchanged(32 * thread, 16) + 1e-6) * DIM),
                               inversesqrt(add_exchanged(32 * thread + 16, 16) + 1e-6),
                               exp(InFloats(p.a).at[head] * step),
                               sigmoid(row_at(p.beta, row + thread).at[head]));
    }
    barrier();
}

vec4 quad_of(uint t, uint vector, uint quad)
{
    uint at = vector + 4 * (min(thread / DIM, PARTS - 1) * QUADS + quad);
    return vec4(convolved[t][at], convolved[t][at + 1], convolved[t][at + 2], convolved[t][at + 3]);
}

float add_lanes(vec4 x)
{
    precise float sum = (x.x + x.y) + (x.z + x.w);
    return sum;
}

// The two halves of `exchange` take turns, so a token needs one barrier.
void apply_delta_rule(uint t)
{
    vec4 f = factors[t];
    precise vec4 sums = vec4(0);
    [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(QUADS); i++)
        sums = fma(matrix[i], quad_of(t, KEY, i), sums);
    exchange[t % 2][thread] = add_lanes(sums);
    barrier();

    precise float recalled = 0;
    for (uint i = 0; i < PARTS; i++)
        recalled += exchange[t % 2][i * DIM + thread % DIM];
    precise float delta = f.w * (convolved[t][VALUE + thread % DIM] - recalled * f.y * f.z) * f.y;
    sums = vec4(0);
    [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(QUADS); i++) {
        precise vec4 quad = fma(quad_of(t, KEY, i), vec4(delta), matrix[i] * f.z);
        matrix[i] = quad;
        sums = fma(quad, quad_of(t, QUERY, i), sums);
    }
    outputs[t][thread] = add_lanes(sums) * f.x;
}

// Thirty-two threads take each token.
void norm_and_gate(uint row, uint n)
{
    uint t = thread / 32, ratio = p.value_heads / p.key_heads;
    uint place = p.grouped != 0 ? head % p.key_heads * ratio + head / p.key_heads : head;
    precise float squares = 0;
    barrier();
    for (uint j = thread % 32; j < DIM && t < n; j += 32) {
        precise float y = 0;
        for (uint i = 0; i < PARTS; i++)
            y += outputs[t][i * DIM + j];
        outputs[t][j] = y;
        squares += y * y;
    }
    exchange[0][thread] = squares;
    barrier();
    if (t < n) {
        float scale = inversesqrt(add_exchanged(32 * t, 32) / DIM + p.eps);
        for (uint j = thread % 32; j < DIM; j += 32) {
            float z = row_at(p.z, row + t).at[head * DIM + j];
            precise float y = outputs[t][j] * scale * InFloats(p.norm).at[j] * z * sigmoid(z);
            row_at(p.y, row + t).at[place * DIM + j] = y;
        }
    }
}

void main()
{
    delta_segment s = Segments(p.segments).at[gl_WorkGroupID.y];
    if (s.count == 0)
        return;
    head = gl_WorkGroupID.x;
    all_channels = (2 * p.key_heads + p.value_heads) * DIM;
    Floats stored_history = Floats(advance(s.state, 4 * p.value_heads * DIM * DIM));
    Floats4 stored = Floats4(advance(s.state, 4 * head * DIM * DIM));
    uint first = min(thread / DIM, PARTS - 1) * QUADS * DIM + thread % DIM;

    [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(QUADS); i++)
        matrix[i] = stored.at[first + i * DIM];
    read_history(stored_history);
    for (uint row = s.row, end = s.row + s.count; row < end; row += RUN) {
        uint n = min(RUN, end - row);
        convolve(row, n);
        find_factors(row, n);
        for (uint t = 0; t < n; t++)
            apply_delta_rule(t);
        norm_and_gate(row, n);
    }
    if (s.tentative != 0)
        return;
    write_history(stored_history);
    if (thread < PARTS * DIM)
        [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(QUADS); i++)
            stored.at[first + i * DIM] = matrix[i];
}
