// What the two product kernels share: all of the arithmetic. They differ only in which thread does
// it, so they give the same bits.
//
// Within a slab, integers are summed exactly and floats in order. Slab i is added to sum
// i % slices_of(its result), and those sums are added in order.
TAKES(product_params);

// The kinds of slab that this pipeline reads; they may be the same, and the lower is first.
layout(constant_id = 0) const uint KIND_A = 0;
layout(constant_id = 1) const uint KIND_B = 0;

#ifdef DOT_PRODUCT
// OpSDot on packed bytes, spelled out for compilers that lack GL_EXT_integer_dot_product.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int packed_dot(uint a, uint b, spirv_literal int format);

int dot_bytes(uint a, uint b)
{
    return packed_dot(a, b, 0);
}
#else
int dot_bytes(uint a, uint b)
{
    ivec4 shifts = ivec4(24, 16, 8, 0);
    ivec4 terms = (ivec4(a) << shifts >> 24) * (ivec4(b) << shifts >> 24);
    return terms.x + terms.y + terms.z + terms.w;
}
#endif

// One row of a slab as it is in memory. Loading is apart from unpacking, so that a kernel can ask for
// a slab well before it needs it. What a kind does not use takes no register.
struct packed_row {
    uvec4 vectors[8];
    uvec3 rest;
};

// The same, unpacked to operands: vectors of sixteen bytes or of four floats.
struct slab_row {
    uvec4 operands[8];
    vec2 scale;    // and offset, or the scale of the mins
    uvec2 factors; // of a K-quant
};

uint operand_count(uint kind)
{
    return SLAB_IS_FLOAT(kind) ? 8 : SLAB_COLUMNS(kind) / 16;
}

// A byte is a fraction in base 3: times three, its next digit spills into the byte above.
void unpack_trits(inout slab_row w, uvec4 first, uvec3 rest)
{
    uint words[7] = {first.x, first.y, first.z, first.w, rest.x, rest.y, rest.z};
    [[unroll]] for (uint i = 0; i < 6; i++) {
        uint even = words[i], odd = words[i] >> 8;
        [[unroll]] for (uint n = 5 * i; n < 5 * i + 5; n++) {
            even = (even & 0x00ff00ffu) * 3;
            odd = (odd & 0x00ff00ffu) * 3;
            w.operands[n / 4][n % 4] = (even >> 8 & 0x00030003u) | (odd & 0x03000300u);
        }
    }
    uint last = (words[6] & 0x0f0fu) | (words[6] & 0xf0f0u) << 12;
    w.operands[7].zw = uvec2(last, last >> 2) & 0x03030303u;
    w.scale.x = unpackHalf2x16(words[6]).y;
}

// Joins the planes from the top of a code down, and takes the code of zero off each byte.
void unpack_k(uint kind, inout slab_row w, packed_row loaded)
{
    uint bits = SLAB_K_BITS(kind), zero = SLAB_K_ZERO(bits);
    uvec4 v[8] = loaded.vectors;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint word = i % 4, upper = i / 4;
        uvec4 codes = uvec4(0);
        if ((bits & 1) != 0)
            codes = uvec4(v[(bits - 1) % 8][word]) >> uvec4(0, 1, 2, 3) + 4 * upper & 0x01010101u;
        if ((bits & 2) != 0)
            codes = codes << 2 | uvec4(v[(bits & 4) + upper][word]) >> uvec4(0, 2, 4, 6) & 0x03030303u;
        if ((bits & 4) != 0)
            codes = codes << 4 | uvec2(v[2 * upper][word], v[2 * upper + 1][word]).xxyy >> uvec4(0, 4, 0, 4) & 0x0f0f0f0fu;
        w.operands[i] = zero == 0 ? codes : codes + (0x80 - zero) * 0x01010101u ^ 0x80808080u;
    }
    w.factors = loaded.rest.xy;
    w.scale = unpackHalf2x16(loaded.rest.z);
}

uvec4 unpack_halves(uint kind, uvec2 words)
{
    if (kind == SLAB_BF16)
        return words.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u;
    return floatBitsToUint(vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)));
}

packed_row load_slab(uint kind, factor_params f, uint row, uint slab)
{
    uint lane = row % SLAB_ROWS;
    device_address at = advance(f.slabs, (row / SLAB_ROWS * f.per_tile + slab) * SLAB_BYTES(kind));
    InWords rest = InWords(advance(at, SLAB_VECTORS(kind) * SLAB_ROWS * 16));
    packed_row w;
    [[unroll]] for (uint i = 0; i < 8; i++)
        w.vectors[i] = i < SLAB_VECTORS(kind) ? InWords4(at).at[i * SLAB_ROWS + lane] : uvec4(0);
    [[unroll]] for (uint i = 0; i < 3; i++)
        w.rest[i] = 4 * i >= SLAB_REST(kind) ? 0 : rest.at[SLAB_REST(kind) == 2 ? lane / 2 : i * SLAB_ROWS + lane];
    return w;
}

slab_row unpack_slab(uint kind, packed_row loaded, uint row)
{
    uvec4 v[8] = loaded.vectors;
    slab_row w = slab_row(v, vec2(0), uvec2(0));
    if (kind == SLAB_BITS1) {
        [[unroll]] for (uint i = 0; i < 8; i++)
            w.operands[i] = uvec4(v[0][i / 2]) >> uvec4(0, 1, 2, 3) + i % 2 * 4 & 0x01010101u;
    } else if (kind == SLAB_BITS2) {
        [[unroll]] for (uint i = 0; i < 8; i++)
            w.operands[i] = uvec4(v[i / 4][i % 4]) >> uvec4(0, 2, 4, 6) & 0x03030303u;
    } else if (kind == SLAB_TRITS) {
        unpack_trits(w, v[0], loaded.rest);
    } else if (kind == SLAB_Q4 || SLAB_HAS_OFFSETS(kind)) {
        uvec4 tops = kind == SLAB_Q5M ? uvec4(loaded.rest.y) >> uvec4(0, 1, 2, 3) : uvec4(0);
        w.operands[0] = v[0] & 0x0f0f0f0fu | tops << 4 & 0x10101010u;
        w.operands[1] = v[0] >> 4 & 0x0f0f0f0fu | tops & 0x10101010u;
    } else if (SLAB_IS_K(kind)) {
        unpack_k(kind, w, loaded);
    } else if (kind == SLAB_F16 || kind == SLAB_BF16) {
        [[unroll]] for (uint i = 0; i < 8; i++)
            w.operands[i] = unpack_halves(kind, i % 2 == 0 ? v[i / 2].xy : v[i / 2].zw);
    }
    if (SLAB_REST(kind) == 2)
        w.scale.x = unpackHalf2x16(loaded.rest.x >> row % 2 * 16).x;
    else if (SLAB_HAS_OFFSETS(kind))
        w.scale = unpackHalf2x16(loaded.rest.x);
    return w;
}

uvec4 load_input(uint kind, factor_params f, uint token, uint slab, uint i)
{
    return InWords4(f.values).at[(token * f.per_tile + slab) * operand_count(kind) + i];
}

vec2 load_cell(uint kind, factor_params f, uint token, uint slab)
{
    return SLAB_IS_FLOAT(kind) ? vec2(0) : InFloats2(f.cells).at[token * f.per_tile + slab];
}

// The sum within a slab is an integer, or the bits of a float. Either way it starts as 0.
int multiply_add(uint kind, int sum, uvec4 w, uvec4 x)
{
    // With each dot product on the left of its addition, prompts are a tenth faster on NVIDIA.
    if (!SLAB_IS_FLOAT(kind))
        return dot_bytes(w.w, x.w) + (dot_bytes(w.z, x.z) + (dot_bytes(w.y, x.y) + (dot_bytes(w.x, x.x) + sum)));
    vec4 a = uintBitsToFloat(w), b = uintBitsToFloat(x);
    precise float y = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, intBitsToFloat(sum)))));
    return floatBitsToInt(y);
}

// Codes are unsigned, so the input's sum times the code of zero comes off; that is exact. Every
// product that is added is an fma, which leaves no choice to a compiler that ignores `precise`.
float add_slab(uint kind, float total, int sum, vec2 scale, vec2 cell)
{
    precise float y = total + intBitsToFloat(sum);
    if (SLAB_IS_FLOAT(kind))
        return y;
    y = kind == SLAB_BITS1 ? 2 * float(sum) : float(sum);
    if (kind <= SLAB_TRITS || kind == SLAB_Q4)
        y -= kind == SLAB_Q4 ? 8 * cell.y : cell.y;
    y = fma(y, scale.x * cell.x, total);
    if (SLAB_HAS_OFFSETS(kind))
        y = fma(cell.y, scale.y * cell.x, y);
    return y;
}

// A K-quant has two sums in a slab: of factors times codes times inputs, and of mins times inputs.
// This gives the factor and the min of operand i.
ivec2 k_terms(uint kind, uvec2 factors, uint i)
{
    uint bits = SLAB_K_BITS(kind);
    if (SLAB_K_LONG_RUNS(bits))
        return ivec2(factors >> i / 2 * 8 & 63u);
    uint own = (i < 4 ? factors.x : factors.y) >> i % 4 * 8;
    return bits == 2 ? ivec2(uvec2(own, own >> 4) & 15u) : ivec2(int(own) << 24 >> 24, 0);
}

// What one operand adds to those sums, before its terms multiply them.
ivec2 k_products(uint kind, uvec4 w, uvec4 x)
{
    bool has_mins = SLAB_K_ZERO(SLAB_K_BITS(kind)) == 0;
    return ivec2(multiply_add(kind, 0, w, x), has_mins ? multiply_add(kind, 0, uvec4(0x01010101u), x) : 0);
}

float add_k_slab(float total, ivec2 sums, vec2 scale, vec2 cell)
{
    precise float y = fma(float(sums.x), scale.x * cell.x, total);
    y = fma(float(sums.y), -scale.y * cell.x, y);
    return y;
}

// The result that a workgroup works on.
uint find_result(uint group)
{
    uint index = 0;
    [[unroll]] for (uint i = 1; i < 4; i++)
        index += uint(i < p.n_results) & uint(group >= p.results[i].first_group);
    return index;
}

// Rows of floats have more slabs, each of them larger, and a layer's gates have few such rows. With
// more slices they are not the last to finish.
uint slices_of(uint index)
{
    bool floats = SLAB_IS_FLOAT(KIND_A) || (SLAB_IS_FLOAT(KIND_B) && p.factors[2 * index].kind == KIND_B);
    return floats ? THREADS / FEW_FLOAT_ROWS : SLICES;
}

// The normal distribution function, from formula 7.1.26 of Abramowitz and Stegun: within 1e-7.
float normal_cdf(float x)
{
    precise float z = abs(x) * 0.70710678, t = 1 / (1 + 0.3275911 * z);
    precise float series =
        0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    precise float tail = 0.5 * t * series * exp(-z * z), y = x < 0 ? tail : 1 - tail;
    return y;
}

// Adds a factor's bias and its addend to the sum of one row for one token.
float complete(uint factor, uint token, uint row, float sum)
{
    device_address bias = p.factors[factor].bias;
    addend_params a = p.addends[factor];
    precise float y = present(bias) ? sum + InFloats(bias).at[row] : sum, narrow = 0;
    if (a.x.width == 0)
        return y;
    uint word = (row / ADDEND_ROWS * a.x.width * ADDEND_ROWS + row % ADDEND_ROWS) / 2;
    for (uint j = 0; j < a.x.width; j++, word += ADDEND_ROWS / 2) {
        float weight = unpackHalf2x16(InWords(a.weights).at[word] >> row % 2 * 16).x;
        narrow = fma(weight, row_at(a.x, token).at[j], narrow);
    }
    y = fma(a.scale, narrow, y);
    return y;
}

void store_result(uint index, uint token, uint row, float sum, float gate_sum)
{
    result_params r = p.results[index];
    if (token >= p.n_tokens || row >= r.y.width)
        return;
    precise float y = complete(2 * index, token, row, sum);
    if (r.gated != 0) {
        float gate = complete(2 * index + 1, token, row, gate_sum);
        y *= gate * sigmoid(gate);
    }
    if (r.activation == GELU_TANH)
        y *= sigmoid(1.5957691216 * (y + 0.044715 * y * y * y));
    else if (r.activation == GELU_ERF)
        y *= normal_cdf(y);
    if (r.accumulate != 0)
        y += row_at(r.y, token).at[row];
    row_at(r.y, token).at[row] = y;
}
