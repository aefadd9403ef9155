// Norms, rotates and quantises the input of products.
// Workgroups: runs of columns, rows, forms.
#version 450
#include "common.glsl"
TAKES(prepare_params);

shared float tile[MAX_ROTATION_BLOCK];
shared uint tops[THREADS];
shared int sums[THREADS];

#include "hadamard.glsl"
#include "sum.glsl"

// Each thread makes one word of the PREPARE_COLUMNS from `from` in the tile.
void quantise(prepared form, uint row, uint column, uint from)
{
    uint at = from + thread / form.spread * 4 * form.spread + thread % form.spread;
    vec4 x = vec4(tile[at], tile[at + form.spread], tile[at + 2 * form.spread],
                  tile[at + 3 * form.spread]);
    // Compared as integers, a NaN is the largest, so a broken input cannot pass for zeros.
    uvec4 sizes = floatBitsToUint(x) & 0x7fffffffu;
    tops[thread] = max(max(sizes.x, sizes.y), max(sizes.z, sizes.w));
    barrier();

    uint words = form.columns / 4, leader = thread & ~(words - 1), top = 0;
    for (uint i = 0; i < words; i++)
        top = max(top, tops[leader + i]);
    float scale = uintBitsToFloat(top) / 127;
    ivec4 codes = ivec4(roundEven(x * (scale > 1e-37 ? 1 / scale : 0)));
    sums[thread] = codes.x + codes.y + codes.z + codes.w;
    barrier();

    uint word = column / 4 + thread;
    if (word >= form.slabs * words)
        return;
    uvec4 bytes = (uvec4(codes) & 255u) << uvec4(0, 8, 16, 24);
    Words(form.values).at[row * form.slabs * words + word] = bytes.x | bytes.y | bytes.z | bytes.w;
    if (thread == leader) {
        int sum = 0;
        for (uint i = 0; i < words; i++)
            sum += sums[leader + i];
        Floats2(form.cells).at[row * form.slabs + word / words] = vec2(scale, sum);
    }
}

void main()
{
    prepared form = p.forms[gl_WorkGroupID.z];
    uint first = gl_WorkGroupID.x * p.columns, row = gl_WorkGroupID.y;
    uint padded = form.slabs * form.columns;
    Floats x = row_at(p.x, row);

    float scale = present(p.norm) ? rms_scale(x, 0, p.x.width, 0, p.eps) : 1;
    for (uint i = thread; i < p.columns; i += THREADS) {
        float value = 0;
        if (first + i < p.x.width) {
            value = x.at[first + i];
            if (present(p.norm))
                value *= scale * InFloats(p.norm).at[first + i];
            if (form.block != 0)
                value *= InFloats(form.signs).at[first + i];
        }
        tile[i] = value;
    }
    hadamard(p.columns, form.block);

    if (form.spread == 0) {
        for (uint i = thread; i < min(p.columns, padded - first); i += THREADS)
            Floats(form.values).at[row * padded + first + i] = tile[i];
        return;
    }
    for (uint from = 0; from < p.columns; from += PREPARE_COLUMNS)
        quantise(form, row, first + from, from);
}
