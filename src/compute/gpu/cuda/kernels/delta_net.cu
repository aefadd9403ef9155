/* Gated DeltaNet for one value head, from the convolution to the gated norm. The head's matrix
 * stays in registers from the first token to the last: PARTS threads share four of its columns. In
 * memory it is in the order in which they load it. Each thread also convolves one channel, and each
 * warp does for one token of a run what is left. Blocks: value heads, segments. */
#include "compute/gpu/cuda/kernels/common.h"

constexpr uint32_t PARTS = 8, KEYS = DELTA_DIM / PARTS; /* the key channels of one thread */
constexpr uint32_t RULE_THREADS = DELTA_DIM / 4 * PARTS;
constexpr uint32_t QUERY = 0, KEY = DELTA_DIM, VALUE = 2 * DELTA_DIM;

static_assert(DELTA_RUN * WARP == DELTA_THREADS && 4 * WARP == DELTA_DIM, "");

/* A thread's channel of the convolution. */
struct channel {
    bool present; /* or else it pads the head with a zero */
    uint32_t index, all;
    float taps[4], history[3];
};

/* What a thread reads of a run. It is loaded while the run before is worked on. */
struct run_input {
    float x[DELTA_RUN]; /* of its channel */
    float alpha, beta;  /* of its warp's token */
    float4 z;
};

DEVICE channel channel_of(const delta_params &p)
{
    const uint32_t vector = threadIdx.x / DELTA_DIM, i = threadIdx.x % DELTA_DIM;
    const uint32_t head = vector < 2 ? blockIdx.x % p.key_heads : blockIdx.x;
    channel c = {};
    c.present = i < p.dim;
    c.index = (vector * p.key_heads + head) * p.dim + i;
    c.all = (2 * p.key_heads + p.value_heads) * p.dim;
    UNROLL
    for (uint32_t j = 0; j < 4; j++)
        c.taps[j] = c.present ? pointer<const float>(p.taps)[j * c.all + c.index] : 0;
    return c;
}

DEVICE run_input load_run(const delta_params &p, const channel &c, uint32_t row, uint32_t end)
{
    run_input in = {};
    UNROLL
    for (uint32_t t = 0; t < DELTA_RUN; t++)
        if (c.present && row + t < end)
            in.x[t] = row_at(p.qkv, row + t)[c.index];
    row += warp_index();
    if (row < end) {
        in.alpha = row_at(p.alpha, row)[blockIdx.x];
        in.beta = row_at(p.beta, row)[blockIdx.x];
        in.z = load_four(row_at(p.z, row) + blockIdx.x * p.dim, 4 * lane_index(), p.dim);
    }
    return in;
}

DEVICE void convolve(delta_shared &shared, channel &c, const run_input &in, uint32_t count)
{
    UNROLL
    for (uint32_t t = 0; t < DELTA_RUN; t++)
        if (t < count) {
            float sum = fmaf(c.taps[1], c.history[1], c.taps[0] * c.history[0]);
            sum = fmaf(c.taps[3], in.x[t], fmaf(c.taps[2], c.history[2], sum));
            shared.convolved[t][threadIdx.x] = sum * sigmoid(sum);
            c.history[0] = c.history[1];
            c.history[1] = c.history[2];
            c.history[2] = in.x[t];
        }
}

/* log(1 + e^x). For e at most 1, log(1 + e) = 2 atanh(e / (2 + e)), whose series is short. */
DEVICE float softplus(float x)
{
    const float e = exponential(-fabsf(x)), s = e / (2 + e);
    float series = 0;
    UNROLL
    for (int n = 15; n > 0; n -= 2)
        series = fmaf(series, s * s, 2.0f / static_cast<float>(n));
    return fmaf(series, s, x > 0 ? x : 0);
}

DEVICE float4 quad_at(const float *floats, uint32_t i)
{
    return reinterpret_cast<const float4 *>(floats)[i];
}

/* `rate` and `bias` are the head's a and dt_bias. */
DEVICE void find_factors(delta_shared &shared, const run_input &in, uint32_t dim, float rate,
                         float bias)
{
    const float4 q = quad_at(shared.convolved[warp_index()] + QUERY, lane_index());
    const float4 k = quad_at(shared.convolved[warp_index()] + KEY, lane_index());
    const float4 factors = {
        1 / sqrtf((warp_sum(add_four(q * q)) + 1e-6f) * static_cast<float>(dim)),
        1 / sqrtf(warp_sum(add_four(k * k)) + 1e-6f), exponential(rate * softplus(in.alpha + bias)),
        sigmoid(in.beta)};
    if (lane_index() == 0)
        *reinterpret_cast<float4 *>(shared.factors[warp_index()]) = factors;
}

DEVICE void load_channels(float *channels, const float *vector)
{
    UNROLL
    for (uint32_t i = 0; i < KEYS; i += 4) {
        const float4 x = quad_at(vector, i / 4 * PARTS + threadIdx.x % PARTS);
        channels[i] = x.x, channels[i + 1] = x.y, channels[i + 2] = x.z, channels[i + 3] = x.w;
    }
}

/* The products of a vector with the thread's four columns, over the thread's channels. */
DEVICE float4 recall(const float4 *matrix, const float *channels)
{
    float4 sums = four_of(0);
    UNROLL
    for (uint32_t i = 0; i < KEYS; i++)
        sums = multiply_add(matrix[i], four_of(channels[i]), sums);
    return sums;
}

/* Adds over the PARTS threads. Each step halves what a thread has to add, so that thread i is left
 * with column i % 4. */
DEVICE float add_parts(float4 x)
{
    const bool odd = threadIdx.x & 1, late = threadIdx.x & 2;
    const float a = (odd ? x.y : x.x) + warp_exchange(odd ? x.x : x.y, 1);
    const float b = (odd ? x.w : x.z) + warp_exchange(odd ? x.z : x.w, 1);
    const float c = (late ? b : a) + warp_exchange(late ? a : b, 2);
    return c + warp_exchange(c, 4);
}

DEVICE void apply_delta_rule(delta_shared &shared, float4 *matrix, uint32_t t)
{
    const uint32_t column = threadIdx.x / PARTS * 4 + threadIdx.x % 4, first = lane_index() & ~3u;
    const float4 f = quad_at(shared.factors[t], 0);
    float key[KEYS], query[KEYS];
    load_channels(key, shared.convolved[t] + KEY);

    const float recalled = add_parts(recall(matrix, key)) * (f.y * f.z);
    const float own = (shared.convolved[t][VALUE + column] - recalled) * (f.w * f.y);
    const float4 delta = {warp_read(own, first), warp_read(own, first + 1),
                          warp_read(own, first + 2), warp_read(own, first + 3)};
    UNROLL
    for (uint32_t i = 0; i < KEYS; i++)
        matrix[i] = multiply_add(four_of(key[i]), delta, matrix[i] * four_of(f.z));
    load_channels(query, shared.convolved[t] + QUERY);
    const float output = add_parts(recall(matrix, query)) * f.x;
    if (threadIdx.x % PARTS < 4)
        shared.outputs[t][column] = output;
}

DEVICE void norm_and_gate(const delta_params &p, const delta_shared &shared, float4 z, float4 norm,
                          uint32_t row)
{
    const uint32_t head = blockIdx.x, ratio = p.value_heads / p.key_heads;
    const uint32_t place = p.grouped ? head % p.key_heads * ratio + head / p.key_heads : head;
    const float4 x = quad_at(shared.outputs[warp_index()], lane_index());
    const float scale = 1 / sqrtf(warp_sum(add_four(x * x)) / static_cast<float>(p.dim) + p.eps);
    const float4 gate = z * float4{sigmoid(z.x), sigmoid(z.y), sigmoid(z.z), sigmoid(z.w)};
    const float4 y = x * four_of(scale) * norm * gate;
    if (4 * lane_index() < p.dim) {
        float *out = row_at(p.y, row) + place * p.dim + 4 * lane_index();
        out[0] = y.x, out[1] = y.y, out[2] = y.z, out[3] = y.w;
    }
}

/* Several value heads read the history of one key head. The last to have read it may replace it. */
DEVICE bool is_last_reader(const delta_params &p)
{
    const uint32_t last = p.value_heads / p.key_heads - 1;
    uint32_t *counters = pointer<uint32_t>(p.arrivals) + blockIdx.y * p.key_heads;
    return count_arrival(counters + blockIdx.x % p.key_heads, last) == last;
}

KERNEL(delta_net, delta_params, DELTA_THREADS, 1)
{
    let_next_kernel_start();
    delta_shared &shared = *shared_memory<delta_shared>();
    const delta_segment s = pointer<const delta_segment>(p.segments)[blockIdx.y];
    const uint32_t dim = p.dim, head_bytes = dim * dim * sizeof(float), end = s.row + s.count;
    float4 *stored = pointer<float4>(s.state + blockIdx.x * head_bytes);
    float *history = pointer<float>(s.state + p.value_heads * head_bytes);
    channel c = channel_of(p);
    const float rate = pointer<const float>(p.a)[blockIdx.x];
    const float bias = pointer<const float>(p.dt_bias)[blockIdx.x];
    const float4 norm = load_four(pointer<const float>(p.norm), 4 * lane_index(), dim);
    if (threadIdx.x == 0 && s.count)
        prefetch(s.state + blockIdx.x * head_bytes, head_bytes);
    if (threadIdx.x % DELTA_DIM < 3 && s.count)
        prefetch(s.state + p.value_heads * head_bytes +
                     (threadIdx.x % DELTA_DIM * (c.all - 1) + c.index) * sizeof(float),
                 dim * sizeof(float));
    wait_for_earlier_kernels();
    if (!s.count)
        return;

    run_input next = load_run(p, c, s.row, end);
    UNROLL
    for (uint32_t j = 0; j < 3; j++)
        c.history[j] = c.present ? history[j * c.all + c.index] : 0;
    const uint32_t holders = dim / 4 * PARTS, keys = threadIdx.x < holders ? dim / PARTS : 0;
    float4 matrix[KEYS];
    UNROLL
    for (uint32_t i = 0; i < KEYS; i++)
        matrix[i] = i < keys ? stored[i * holders + threadIdx.x] : four_of(0);

    ROLLED
    for (uint32_t row = s.row; row < end; row += DELTA_RUN) {
        const uint32_t count = least(DELTA_RUN, end - row);
        const float4 z = next.z;
        convolve(shared, c, next, count);
        sync_block();
        if (warp_index() < count)
            find_factors(shared, next, dim, rate, bias);
        next = load_run(p, c, row + DELTA_RUN, end);
        sync_block();
        if (threadIdx.x < RULE_THREADS) {
            ROLLED
            for (uint32_t t = 0; t < count; t++)
                apply_delta_rule(shared, matrix, t);
        } else if (threadIdx.x == RULE_THREADS && row == s.row && !s.tentative) {
            shared.last_reader = is_last_reader(p);
        }
        sync_block();
        if (warp_index() < count)
            norm_and_gate(p, shared, z, norm, row + warp_index());
    }
    if (s.tentative)
        return;
    UNROLL
    for (uint32_t j = 0; j < 3; j++)
        if (c.present && (shared.last_reader || threadIdx.x >= VALUE))
            history[j * c.all + c.index] = c.history[j];
    UNROLL
    for (uint32_t i = 0; i < KEYS; i++)
        if (i < keys)
            stored[i * holders + threadIdx.x] = matrix[i];
}
