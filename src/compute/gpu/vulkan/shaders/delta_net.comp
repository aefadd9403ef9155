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
const uint CHANNELS_EACH = (DIM + 31) / 32; // of the output, when 32 threads take a token

shared vec4 convolved[RUN][CHANNELS / 4];
shared float outputs[RUN][THREADS];
shared float exchange[2][THREADS];
shared vec4 factors[RUN]; // the norms of the query and the key, the decay, beta
shared bool last_reader;

uint head, all_channels;
vec4 matrix[QUADS];
vec4 history[3], taps[4]; // of the four channels that this thread convolves

// Where this thread's four channels start among all. Threads that have none repeat the last four.
uint own_channel()
{
    uint c = min(4 * thread, CHANNELS - 4), part = c / DIM;
    return (part * p.key_heads + (part < 2 ? head % p.key_heads : head)) * DIM + c % DIM;
}

vec4 load_channels(Floats x, uint first)
{
    uint at = first + own_channel();
    return vec4(x.at[at], x.at[at + 1], x.at[at + 2], x.at[at + 3]);
}

void read_history_and_taps(Floats stored)
{
    [[unroll]] for (uint j = 0; j < 3; j++)
        history[j] = load_channels(stored, j * all_channels);
    [[unroll]] for (uint j = 0; j < 4; j++)
        taps[j] = load_channels(Floats(p.taps), j * all_channels);
}

// Several value heads read the history of one key head. The last to have read it may replace it.
uint arrival_counter()
{
    return gl_WorkGroupID.y * p.key_heads + head % p.key_heads;
}

// One thread calls it, after the history has been read. It returns how many heads came before.
uint arrive()
{
    memoryBarrierBuffer();
    return atomicAdd(Words(p.arrivals).at[arrival_counter()], 1);
}

void write_history(Floats stored, uint arrived_before)
{
    if (thread == THREADS - 1) {
        last_reader = arrived_before + 1 == p.value_heads / p.key_heads;
        memoryBarrierBuffer();
        if (last_reader)
            atomicExchange(Words(p.arrivals).at[arrival_counter()], 0);
    }
    barrier();
    if (4 * thread < CHANNELS && (last_reader || 4 * thread >= VALUE))
        [[unroll]] for (uint i = 0; i < 12; i++)
            stored.at[i / 4 * all_channels + own_channel() + i % 4] = history[i / 4][i % 4];
}

void convolve_token(uint t, vec4 x)
{
    precise vec4 sum = fma(taps[3], x, fma(taps[2], history[2], fma(taps[1], history[1], taps[0] * history[0])));
    convolved[t][thread] = sum * vec4(sigmoid(sum.x), sigmoid(sum.y), sigmoid(sum.z), sigmoid(sum.w));
    history = vec4[3](history[1], history[2], x);
}

// The channels of all the tokens are asked for at once. They wait in the places of their results.
void convolve(uint row, uint n)
{
    if (4 * thread < CHANNELS) {
        [[unroll]] for (uint t = 0; t < ROLLED_IN_SOFTWARE(RUN); t++)
            convolved[t][thread] = load_channels(row_at(p.qkv, row + min(t, n - 1)), 0);
        for (uint t = 0; t < n; t++)
            convolve_token(t, convolved[t][thread]);
    }
    barrier();
}

float convolved_at(uint t, uint channel)
{
    return convolved[t][channel / 4][channel % 4];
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
    [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(n); i++)
        sum += exchange[0][first + i];
    return sum;
}

// What a run needs from memory besides its channels. It is asked for first, and arrives meanwhile.
float alpha, beta, dt_bias, a;               // of the token whose number the thread has
float z[CHANNELS_EACH], norm[CHANNELS_EACH]; // as norm_and_gate shares them out

void load_gates(uint row, uint n)
{
    alpha = row_at(p.alpha, row + min(thread, n - 1)).at[head];
    beta = row_at(p.beta, row + min(thread, n - 1)).at[head];
    dt_bias = InFloats(p.dt_bias).at[head];
    a = InFloats(p.a).at[head];
    [[unroll]] for (uint i = 0; i < CHANNELS_EACH; i++) {
        uint j = min(32 * i + thread % 32, DIM - 1);
        z[i] = row_at(p.z, row + min(thread / 32, n - 1)).at[head * DIM + j];
        norm[i] = InFloats(p.norm).at[j];
    }
}

// Sixteen threads take each query, and sixteen each key.
void find_factors(uint n)
{
    precise float squares = 0;
    for (uint i = thread % 16; i < DIM && thread / 32 < n; i += 16) {
        float x = convolved_at(thread / 32, thread / 16 % 2 * DIM + i);
        squares += x * x;
    }
    exchange[0][thread] = squares;
    barrier();
    if (thread < n)
        factors[thread] = vec4(inversesqrt((add_exchanged(32 * thread, 16) + 1e-6) * DIM),
                               inversesqrt(add_exchanged(32 * thread + 16, 16) + 1e-6),
                               exp(a * softplus(alpha + dt_bias)), sigmoid(beta));
    barrier();
}

vec4 quad_of(uint t, uint vector, uint quad)
{
    return convolved[t][vector / 4 + min(thread / DIM, PARTS - 1) * QUADS + quad];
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
    precise float delta = f.w * (convolved_at(t, VALUE + thread % DIM) - recalled * f.y * f.z) * f.y;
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
        [[unroll]] for (uint i = 0; i < CHANNELS_EACH; i++) {
            uint j = 32 * i + thread % 32;
            precise float y = outputs[t][j] * scale * norm[i] * z[i] * sigmoid(z[i]);
            if (j < DIM)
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
    read_history_and_taps(stored_history);
    uint arrived_before = 0;
    for (uint row = s.row, end = s.row + s.count; row < end; row += RUN) {
        uint n = min(RUN, end - row);
        load_gates(row, n);
        convolve(row, n);
        if (row == s.row && s.tentative == 0 && thread == THREADS - 1)
            arrived_before = arrive();
        find_factors(n);
        for (uint t = 0; t < n; t++)
            apply_delta_rule(t);
        norm_and_gate(row, n);
    }
    if (s.tentative != 0)
        return;
    write_history(stored_history, arrived_before);
    if (thread < PARTS * DIM)
        [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(QUADS); i++)
            stored.at[first + i * DIM] = matrix[i];
}
