/* Products for a few tokens, where reading the weights sets the pace, and all products of floats. A
 * warp takes one slice of a tile of rows, straight from memory to registers. One token costs a
 * tensor core as much as eight, so checking drafts costs little more than decoding.
 * Blocks: runs of FEW_TOKENS_MOST tokens; tiles of rows, and for floats their shares of the run. */
#include "compute/gpu/cuda/kernels/product.h"

#ifndef FEW_DEPTH
#define FEW_DEPTH 3
#endif
#ifndef FEW_BLOCKS
#define FEW_BLOCKS 2
#endif
#ifndef PREFETCH_BYTES
#define PREFETCH_BYTES 32768
#endif

/* A warp's part of one matrix. */
struct slice {
    device_address tile;
    uint32_t begin, end;         /* slabs */
    uint32_t first_token, count; /* of the block */
    uint32_t pitch;
    float *sums; /* shared, as [token][FEW_PITCH] */
};

DEVICE slice slice_of(const factor_params &f, uint32_t tile)
{
    const uint32_t each = slabs_in_slice(f);
    slice s = {};
    s.tile = f.slabs + static_cast<uint64_t>(tile * f.per_tile) * SLAB_BYTES(f.kind);
    s.begin = least(warp_index() * each, f.per_tile);
    s.end = least(s.begin + each, f.per_tile);
    return s;
}

/* Weights depend on no earlier kernel, so they flow from memory while those still run. */
DEVICE void prefetch_slice(const factor_params &f, uint32_t tile)
{
    const slice s = slice_of(f, tile);
    const uint32_t bytes = SLAB_BYTES(f.kind);
    if (lane_index() == 0 && s.begin < s.end && PREFETCH_BYTES)
        prefetch(s.tile + s.begin * bytes, least((s.end - s.begin) * bytes, PREFETCH_BYTES));
}

/* Tokens past the last stand in for it. */
template <uint32_t KIND>
DEVICE slab_input load_input(const factor_params &f, const slice &s, uint32_t slab, uint32_t run)
{
    const uint32_t first = slab * s.pitch + s.first_token, last = s.count - 1;
    const uint32_t token = first + least(run * MMA_TOKENS + lane_index() / 4, last);
    const uint32_t pair = first / 2 + least(run * MMA_TOKENS / 2 + lane_index() % 4, last / 2);
    slab_input x = {};
    load_operands<KIND>(x, pointer<const uint4>(f.values) + token * slab_traits<KIND>::OPERANDS, 0);
    x.cells = pointer<const uint4>(f.cells)[pair];
    return x;
}

/* Adds COUNT slabs, whose loads all go out before the first is used. */
template <uint32_t KIND, uint32_t RUNS, uint32_t COUNT>
DEVICE void add_slabs(row_sums *sums, const factor_params &f, const slice &s, uint32_t first)
{
    stored_slab stored[COUNT];
    slab_input x[COUNT][RUNS];
    UNROLL
    for (uint32_t i = 0; i < COUNT; i++) {
        stored[i] = load_slab<KIND>(s.tile + (first + i) * slab_traits<KIND>::BYTES);
        UNROLL
        for (uint32_t run = 0; run < RUNS; run++)
            x[i][run] = load_input<KIND>(f, s, first + i, run);
    }
    UNROLL
    for (uint32_t i = 0; i < COUNT; i++) {
        const unpacked_slab<KIND> w = unpack_slab<KIND>(stored[i]);
        UNROLL
        for (uint32_t run = 0; run < RUNS; run++)
            add_slab<KIND>(sums[run], w, x[i][run]);
    }
}

template <uint32_t KIND, uint32_t RUNS>
DEVICE void sum_packed_slice(const factor_params &f, const slice &s)
{
    constexpr uint32_t DEPTH = RUNS == 1 ? FEW_DEPTH : 2;
    row_sums sums[RUNS] = {};
    uint32_t slab = s.begin;
    ROLLED
    for (; slab + DEPTH <= s.end; slab += DEPTH)
        add_slabs<KIND, RUNS, DEPTH>(sums, f, s, slab);
    if (DEPTH > 2 && slab + 2 <= s.end) {
        add_slabs<KIND, RUNS, 2>(sums, f, s, slab);
        slab += 2;
    }
    ROLLED
    for (; slab < s.end; slab++)
        add_slabs<KIND, RUNS, 1>(sums, f, s, slab);
    UNROLL
    for (uint32_t i = 0; i < 8 * RUNS; i++) {
        const uint32_t run = i / 8, row = i / 2 % 4, token = lane_index() % 4 * 2 + i % 2;
        s.sums[(run * MMA_TOKENS + token) * FEW_PITCH + 8 * row + lane_index() / 4] =
            sums[run].at[row][i % 2];
    }
}

/* A thread's column i of the slab, for its four rows. */
template <uint32_t KIND> DEVICE float4 float_column(const uint4 *vectors, uint32_t i)
{
    const uint4 v = vectors[KIND == SLAB_F32 ? i : i / 2];
    const auto value = [i](uint32_t word) {
        return KIND == SLAB_F32   ? float_of_bits(word)
               : KIND == SLAB_F16 ? float_of_half(word >> i % 2 * 16)
                                  : float_of_bits(i % 2 ? word & 0xffff0000 : word << 16);
    };
    return {value(v.x), value(v.y), value(v.z), value(v.w)};
}

/* Adds COUNT slabs of floats to the sums of TOKENS tokens from `token` on. */
template <uint32_t KIND, uint32_t TOKENS, uint32_t COUNT>
DEVICE void add_float_slabs(float4 *sums, const factor_params &f, const slice &s, uint32_t first,
                            uint32_t token)
{
    uint4 vectors[COUNT][SLAB_VECTORS(KIND)];
    float4 x[COUNT][TOKENS][2];
    UNROLL
    for (uint32_t i = 0; i < COUNT; i++) {
        const uint4 *slab = pointer<const uint4>(s.tile + (first + i) * SLAB_BYTES(KIND));
        UNROLL
        for (uint32_t v = 0; v < SLAB_VECTORS(KIND); v++)
            vectors[i][v] = load_once(slab + v * WARP + lane_index());
        UNROLL
        for (uint32_t j = 0; j < 2 * TOKENS; j++) {
            const uint32_t at = s.first_token + least(token + j / 2, s.count - 1);
            x[i][j / 2][j % 2] = pointer<const float4>(
                f.values)[((first + i) * s.pitch + at) * 8 + lane_index() % 4 * 2 + j % 2];
        }
    }
    UNROLL
    for (uint32_t i = 0; i < 8 * COUNT; i++) {
        const float4 w = float_column<KIND>(vectors[i / 8], i % 8);
        UNROLL
        for (uint32_t j = 0; j < TOKENS; j++) {
            const float4 v = x[i / 8][j][i / 4 % 2];
            const float values[] = {v.x, v.y, v.z, v.w};
            sums[j] = multiply_add(w, four_of(values[i % 4]), sums[j]);
        }
    }
}

template <uint32_t KIND, uint32_t TOKENS>
DEVICE void sum_float_tokens(const factor_params &f, const slice &s, uint32_t token)
{
    constexpr uint32_t DEPTH = TOKENS == 1 && KIND != SLAB_F32 ? 2 : 1;
    float4 sums[TOKENS] = {};
    uint32_t slab = s.begin;
    ROLLED
    for (; slab + DEPTH <= s.end; slab += DEPTH)
        add_float_slabs<KIND, TOKENS, DEPTH>(sums, f, s, slab, token);
    if (DEPTH > 1 && slab < s.end)
        add_float_slabs<KIND, TOKENS, 1>(sums, f, s, slab, token);
    UNROLL
    for (uint32_t j = 0; j < TOKENS; j++) {
        const float4 y = {warp_sum<4>(sums[j].x), warp_sum<4>(sums[j].y), warp_sum<4>(sums[j].z),
                          warp_sum<4>(sums[j].w)};
        const uint32_t t = lane_index() % 4;
        s.sums[(token + j) * FEW_PITCH + 8 * t + lane_index() / 4] = t == 0   ? y.x
                                                                     : t == 1 ? y.y
                                                                     : t == 2 ? y.z
                                                                              : y.w;
    }
}

template <uint32_t KIND> DEVICE void sum_float_slice(const factor_params &f, const slice &s)
{
    ROLLED
    for (uint32_t token = 0; token < s.count; token += FLOAT_TOKENS)
        if (token + 1 == s.count)
            sum_float_tokens<KIND, 1>(f, s, token);
        else
            sum_float_tokens<KIND, FLOAT_TOKENS>(f, s, token);
}

template <uint32_t RUNS> DEVICE void sum_slice(const factor_params &f, const slice &s)
{
    if (!SLAB_IS_FLOAT(f.kind))
        with_packed_kind(f.kind,
                         [&](auto kind) { sum_packed_slice<decltype(kind)::value, RUNS>(f, s); });
    else if (f.kind == SLAB_BF16)
        sum_float_slice<SLAB_BF16>(f, s);
    else if (f.kind == SLAB_F16)
        sum_float_slice<SLAB_F16>(f, s);
    else
        sum_float_slice<SLAB_F32>(f, s);
}

template <uint32_t RUNS> DEVICE void multiply_few(const product_params &p)
{
    constexpr uint32_t TOKENS = RUNS * MMA_TOKENS, SLICE_FLOATS = TOKENS * FEW_PITCH;
    let_next_kernel_start();
    const uint32_t index = find_result(p);
    const result_params &r = p.results[index];
    uint32_t tile = blockIdx.y - r.first_group, first_token = blockIdx.x * TOKENS, most = TOKENS;
    if (SLAB_IS_FLOAT(p.factors[2 * index].kind)) {
        const uint32_t shares = (least(p.n_tokens, TOKENS) + FLOAT_TOKENS - 1) / FLOAT_TOKENS;
        first_token += tile % shares * FLOAT_TOKENS;
        tile /= shares;
        most = FLOAT_TOKENS;
    }
    for (uint32_t side = 0; side <= r.gated && first_token == 0; side++)
        prefetch_slice(p.factors[2 * index + side], tile);
    wait_for_earlier_kernels();
    if (first_token >= p.n_tokens)
        return;

    /* At the end a warp stores a token of each run, and a thread one row of it. */
    const uint32_t count = least(most, p.n_tokens - first_token);
    const uint32_t row = tile * SLAB_ROWS + lane_index();
    float addends[RUNS] = {}, *sums = shared_memory<float>();
    UNROLL
    for (uint32_t run = 0; run < RUNS; run++)
        if (run * MMA_TOKENS + warp_index() < count && row < r.y.width)
            addends[run] = load_addend(r, first_token + run * MMA_TOKENS + warp_index(), row);

    ROLLED
    for (uint32_t side = 0; side <= r.gated; side++) {
        const factor_params &f = p.factors[2 * index + side];
        slice s = slice_of(f, tile);
        s.first_token = first_token;
        s.count = count;
        s.pitch = pitch_of(p);
        s.sums = sums + (side * SLICES + warp_index()) * SLICE_FLOATS;
        sum_slice<RUNS>(f, s);
    }
    sync_block();

    UNROLL
    for (uint32_t run = 0; run < RUNS; run++) {
        const uint32_t token = run * MMA_TOKENS + warp_index();
        if (token >= count || row >= r.y.width)
            break;
        const float *own = sums + token * FEW_PITCH + lane_index();
        float sum = 0, gate_sum = 0;
        UNROLL
        for (uint32_t i = 0; i < SLICES; i++) {
            sum += own[i * SLICE_FLOATS];
            gate_sum += own[(r.gated * SLICES + i) * SLICE_FLOATS];
        }
        store_result(p, index, first_token + token, row, sum, gate_sum, addends[run]);
    }
}

static_assert(SLICES == MMA_TOKENS, "a warp stores one token of a run");

KERNEL(product_8, product_params, FEW_THREADS, FEW_BLOCKS)
{
    multiply_few<1>(p);
}

KERNEL(product_16, product_params, FEW_THREADS, 2)
{
    multiply_few<2>(p);
}
