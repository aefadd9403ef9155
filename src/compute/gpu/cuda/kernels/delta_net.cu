/* Gated DeltaNet in three kernels: the convolution, the delta rule and the gated norm. A thread of
 * the first and the last holds four channels of a head, which a warp pads to DELTA_DIM. */
#include "compute/gpu/cuda/kernels/prepare.h"

static_assert(4 * WARP == DELTA_DIM, "");

DEVICE float4 *quads_at(float *floats)
{
    return reinterpret_cast<float4 *>(floats);
}

DEVICE float4 silu(float4 x)
{
    return x * float4{sigmoid(x.x), sigmoid(x.y), sigmoid(x.z), sigmoid(x.w)};
}

/* The convolution */

/* log(1 + e^x). For e at most 1, log(1 + e) = 2 atanh(e / (2 + e)), whose series is short. */
DEVICE float softplus(float x)
{
    const float e = exponential(-fabsf(x)), s = e * reciprocal(2 + e);
    float series = 0;
    UNROLL
    for (int n = 15; n > 0; n -= 2)
        series = fmaf(series, s * s, 2.0f / static_cast<float>(n));
    return fmaf(series, s, x > 0 ? x : 0);
}

/* A thread's four channels of a segment. Its inputs are numbered from the oldest of the history. */
struct channels {
    bool present; /* or else they pad the head with zeros */
    float *history, *rows;
    uint32_t all, stride, count;
};

constexpr uint32_t HISTORY = 3;

DEVICE float4 *input_at(const channels &c, uint32_t i)
{
    return quads_at(i < HISTORY ? c.history + i * c.all : c.rows + (i - HISTORY) * c.stride);
}

DEVICE float4 load_input(const channels &c, uint32_t i)
{
    return c.present && i < HISTORY + c.count ? *input_at(c, i) : four_of(0);
}

/* Replaces a warp's tokens from `first` on. Every thread must call it. A query or key gets the
 * length 1 / sqrt(shrink); for a value `shrink` is 0. */
DEVICE void convolve_tokens(const channels &c, const float4 *taps, uint32_t first, float shrink)
{
    float4 x[HISTORY + CONVOLVE_TOKENS];
    UNROLL
    for (uint32_t i = 0; i < HISTORY + CONVOLVE_TOKENS; i++)
        x[i] = load_input(c, first + i);
    sync_block();
    UNROLL
    for (uint32_t t = 0; t < CONVOLVE_TOKENS && first + t < c.count; t++) {
        float4 y = taps[0] * x[t];
        UNROLL
        for (uint32_t j = 1; j <= HISTORY; j++)
            y = multiply_add(taps[j], x[t + j], y);
        y = silu(y);
        if (shrink != 0)
            y = y * four_of(reciprocal_root((warp_sum(add_four(y * y)) + 1e-6f) * shrink));
        if (c.present)
            *input_at(c, HISTORY + first + t) = y;
    }
}

/* Convolves qkv in place, norms queries and keys, and turns alpha and beta into the rule's factors.
 * It goes from the last tokens to the first, so that the inputs before a token are still there.
 * Blocks: the heads of queries, keys and values; segments. */
KERNEL(delta_convolve, delta_params, CONVOLVE_WARPS *WARP, 1)
{
    let_next_kernel_start();
    const delta_segment s = pointer<const delta_segment>(p.segments)[blockIdx.y];
    const uint32_t channel = blockIdx.x * p.dim + 4 * lane_index();
    const channels c = {4 * lane_index() < p.dim,
                        pointer<float>(s.state) + p.value_heads * p.dim * p.dim + channel,
                        row_at(p.qkv, s.row) + channel,
                        gridDim.x * p.dim,
                        p.qkv.stride,
                        s.count};
    float4 taps[HISTORY + 1], history[HISTORY];
    UNROLL
    for (uint32_t j = 0; j <= HISTORY; j++)
        taps[j] = c.present ? *quads_at(pointer<float>(p.taps) + j * c.all + channel) : four_of(0);
    const bool is_value = blockIdx.x >= 2 * p.key_heads;
    const uint32_t head = is_value ? blockIdx.x - 2 * p.key_heads : 0;
    const float rate = pointer<const float>(p.a)[head],
                bias = pointer<const float>(p.dt_bias)[head];
    wait_for_earlier_kernels();
    if (!s.count)
        return;

    /* The last warp has no tokens to convolve, so that the two jobs overlap. */
    const uint32_t run = (blockDim.x / WARP - 1) * CONVOLVE_TOKENS;
    const bool spare = warp_index() * CONVOLVE_TOKENS == run;
    UNROLL
    for (uint32_t j = 0; j < HISTORY; j++)
        history[j] = spare ? load_input(c, s.count + j) : four_of(0);
    for (uint32_t t = lane_index(); spare && is_value && t < s.count; t += WARP) {
        float &alpha = row_at(p.alpha, s.row + t)[head], &beta = row_at(p.beta, s.row + t)[head];
        const float2 factors = {exponential(rate * softplus(alpha + bias)), sigmoid(beta)};
        alpha = factors.x;
        beta = factors.y;
    }
    const float shrink = is_value ? 0 : blockIdx.x < p.key_heads ? static_cast<float>(p.dim) : 1;
    for (uint32_t i = (s.count + run - 1) / run; i > 0; i--)
        convolve_tokens(c, taps, spare ? s.count : (i - 1) * run + warp_index() * CONVOLVE_TOKENS,
                        shrink);
    UNROLL
    for (uint32_t j = 0; j < HISTORY; j++)
        if (spare && c.present && !s.tentative)
            *input_at(c, j) = history[j];
}

/* The delta rule. PARTS threads share four columns of the head's matrix, which stays in registers
 * from the first token to the last. In memory it is in the order in which they load it. */

constexpr uint32_t PARTS = 4 * DELTA_THREADS / DELTA_COLUMNS, QUADS = DELTA_DIM / 4 / PARTS;

/* Starts to fetch `count` tokens. A warp takes one at a time. */
DEVICE void fetch_tokens(const delta_params &p, delta_token *to, uint32_t row, uint32_t count,
                         uint32_t head, uint32_t first_column)
{
    const uint32_t lane = lane_index(), query = head % p.key_heads * p.dim;
    const auto fetch = [lane](float *shared, const float *global, uint32_t floats, uint32_t room) {
        uint4 *own = reinterpret_cast<uint4 *>(shared) + lane;
        if (4 * lane < floats)
            copy_start(own, reinterpret_cast<const uint4 *>(global) + lane);
        else if (4 * lane < room)
            *own = {0, 0, 0, 0};
    };
    for (uint32_t t = warp_index(); t < count; t += DELTA_THREADS / WARP) {
        const float *qkv = row_at(p.qkv, row + t);
        fetch(to[t].query, qkv + query, p.dim, DELTA_DIM);
        fetch(to[t].key, qkv + p.key_heads * p.dim + query, p.dim, DELTA_DIM);
        fetch(to[t].value, qkv + (2 * p.key_heads + head) * p.dim + first_column, DELTA_COLUMNS, 0);
        fetch(to[t].decays, row_at(p.alpha, row + t) + head / 4 * 4, 4, 0);
        fetch(to[t].betas, row_at(p.beta, row + t) + head / 4 * 4, 4, 0);
    }
    copy_commit();
}

DEVICE void load_channels(float *channels, float *vector)
{
    UNROLL
    for (uint32_t i = 0; i < 4 * QUADS; i += 4) {
        const float4 x = quads_at(vector)[i / 4 * PARTS + threadIdx.x % PARTS];
        channels[i] = x.x, channels[i + 1] = x.y, channels[i + 2] = x.z, channels[i + 3] = x.w;
    }
}

/* The product of a vector with the matrix, in column threadIdx.x % 4 of the thread's four. Each of
 * the first two steps between threads halves what a thread has to add. */
DEVICE float recall(const float4 *matrix, const float *channels)
{
    float4 x = four_of(0);
    UNROLL
    for (uint32_t i = 0; i < 4 * QUADS; i++)
        x = multiply_add(matrix[i], four_of(channels[i]), x);
    const bool odd = threadIdx.x & 1, late = threadIdx.x & 2;
    const float a = (odd ? x.y : x.x) + warp_exchange(odd ? x.x : x.y, 1);
    const float b = (odd ? x.w : x.z) + warp_exchange(odd ? x.z : x.w, 1);
    float sum = (late ? b : a) + warp_exchange(late ? a : b, 2);
    UNROLL
    for (uint32_t mask = 4; mask < PARTS; mask *= 2)
        sum += warp_exchange(sum, mask);
    return sum;
}

DEVICE float apply_delta_rule(float4 *matrix, delta_token &token, uint32_t head, uint32_t column)
{
    const float decay = token.decays[head % 4];
    const uint32_t first = lane_index() & ~3u;
    float key[4 * QUADS], query[4 * QUADS];
    load_channels(key, token.key);
    load_channels(query, token.query);
    const float own =
        fmaf(recall(matrix, key), -decay, token.value[column]) * token.betas[head % 4];
    const float4 delta = {warp_read(own, first), warp_read(own, first + 1),
                          warp_read(own, first + 2), warp_read(own, first + 3)};
    UNROLL
    for (uint32_t i = 0; i < 4 * QUADS; i++)
        matrix[i] = multiply_add(four_of(key[i]), delta, matrix[i] * four_of(decay));
    return recall(matrix, query);
}

/* Where a head's output goes, among the heads. */
DEVICE uint32_t place_of(const delta_params &p, uint32_t head)
{
    return p.grouped ? head % p.key_heads * (p.value_heads / p.key_heads) + head / p.key_heads
                     : head;
}

/* A thread's place in the stored matrix for its key channel i, or NULL where that is padding. */
DEVICE float4 *stored_at(float4 *block, uint32_t dim, uint32_t i)
{
    const uint32_t quad = i / 4 * PARTS + threadIdx.x % PARTS, quads = dim / 4;
    return quad < quads
               ? block + (i % 4 * (DELTA_THREADS / PARTS) + threadIdx.x / PARTS) * quads + quad
               : nullptr;
}

/* Blocks: value heads times runs of DELTA_COLUMNS; segments. */
KERNEL(delta_rule, delta_params, DELTA_THREADS, 4)
{
    let_next_kernel_start();
    const delta_segment s = pointer<const delta_segment>(p.segments)[blockIdx.y];
    const uint32_t head = blockIdx.x * DELTA_COLUMNS / p.dim;
    const uint32_t first_column = blockIdx.x * DELTA_COLUMNS % p.dim;
    const uint32_t column = threadIdx.x / PARTS * 4 + threadIdx.x % 4;
    const uint32_t bytes = DELTA_COLUMNS * p.dim * sizeof(float);
    float4 *stored = pointer<float4>(s.state + blockIdx.x * bytes);
    float *out = row_at(p.y, s.row) + place_of(p, head) * p.dim + first_column + column;
    if (threadIdx.x == 0 && blockIdx.y == 0)
        prefetch(s.state + blockIdx.x * bytes, bytes);
    wait_for_earlier_kernels();
    if (!s.count)
        return;

    delta_token *tokens = shared_memory<delta_token>();
    float4 matrix[4 * QUADS];
    UNROLL
    for (uint32_t i = 0; i < 4 * QUADS; i++)
        matrix[i] = stored_at(stored, p.dim, i) ? *stored_at(stored, p.dim, i) : four_of(0);
    fetch_tokens(p, tokens, s.row, least(s.count, DELTA_RUN), head, first_column);
    ROLLED
    for (uint32_t first = 0; first < s.count; first += DELTA_RUN) {
        const uint32_t end = least(first + DELTA_RUN, s.count);
        copy_wait<0>();
        sync_block();
        fetch_tokens(p, tokens + end % (2 * DELTA_RUN), s.row + end,
                     least(s.count - end, DELTA_RUN), head, first_column);
        UNROLL_TWICE
        for (uint32_t t = first; t < end; t++) {
            const float y = apply_delta_rule(matrix, tokens[t % (2 * DELTA_RUN)], head, column);
            if (threadIdx.x % PARTS < 4)
                out[t * p.y.stride] = y;
        }
    }
    UNROLL
    for (uint32_t i = 0; i < 4 * QUADS; i++)
        if (!s.tentative && stored_at(stored, p.dim, i))
            *stored_at(stored, p.dim, i) = matrix[i];
}

/* Norms and gates the output in place, and prepares it for the product that follows, if there is a
 * form. Blocks: runs of heads, one to a warp; rows of a segment; segments. */
KERNEL(delta_gate, delta_params, MAX_ROTATION_BLOCK / 4, 1)
{
    let_next_kernel_start();
    const delta_segment s = pointer<const delta_segment>(p.segments)[blockIdx.z];
    const uint32_t place = blockIdx.x * (blockDim.x / WARP) + warp_index(),
                   channel = 4 * lane_index();
    const uint32_t ratio = p.value_heads / p.key_heads, row = s.row + blockIdx.y;
    const uint32_t head = p.grouped ? place % ratio * p.key_heads + place / ratio : place;
    const uint32_t column = place * p.dim + channel;
    const bool present = place < p.value_heads && channel < p.dim;
    const float4 norm = present ? *quads_at(pointer<float>(p.norm) + channel) : four_of(0);
    const float4 signs = load_signs(p.form, column, p.y.width);
    wait_for_earlier_kernels();
    if (blockIdx.y >= s.count)
        return;

    float4 *out = quads_at(row_at(p.y, row) + column);
    const float4 x = present ? *out : four_of(0);
    const float4 z = present ? *quads_at(row_at(p.z, row) + head * p.dim + channel) : four_of(0);
    const float scale = norm_factor(warp_sum(add_four(x * x)), p.dim, p.eps);
    const float4 y = present ? x * four_of(scale) * norm * silu(z) : four_of(0);
    if (present)
        *out = y;
    if (p.form.values)
        store_prepared(p.form, row, column, y * signs, shared_memory<float4>());
}
