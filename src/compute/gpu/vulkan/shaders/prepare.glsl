// The second half of preparing the input of products: from floats in `tile` to a prepared form.
// Two shaders end with it, and give the same bits.
shared float tile[MAX_ROTATION_BLOCK];
shared uint tops[THREADS];
shared int sums[THREADS];

#include "hadamard.glsl"

// These two combine a value of each of `words` neighbouring threads, and give all of them the result:
// first within each subgroup, and then across subgroups if the threads span several.
uint max_of_threads(uint x, uint words)
{
    for (uint mask = 1; mask < min(SUBGROUP, words); mask *= 2)
        x = max(x, subgroupShuffleXor(x, mask));
    if (SUBGROUP >= words)
        return x;
    tops[thread] = x;
    barrier();
    for (uint i = thread & ~(words - 1), end = i + words; i < end; i += max(SUBGROUP, 8))
        [[unroll]] for (uint j = 0; j < ROLLED_IN_SOFTWARE(8); j += SUBGROUP)
            x = max(x, tops[i + j]);
    return x;
}

int sum_of_threads(int x, uint words)
{
    for (uint mask = 1; mask < min(SUBGROUP, words); mask *= 2)
        x += subgroupShuffleXor(x, mask);
    if (SUBGROUP >= words)
        return x;
    sums[thread] = x;
    barrier();
    x = 0;
    for (uint i = thread & ~(words - 1), end = i + words; i < end; i += max(SUBGROUP, 8))
        [[unroll]] for (uint j = 0; j < ROLLED_IN_SOFTWARE(8); j += SUBGROUP)
            x += sums[i + j];
    return x;
}

// Each thread makes one word of the PREPARE_COLUMNS from `from` in the tile.
void quantise(prepared form, uint row, uint column, uint from)
{
    uint at = from + thread / form.spread * 4 * form.spread + thread % form.spread;
    vec4 x = vec4(tile[at], tile[at + form.spread], tile[at + 2 * form.spread],
                  tile[at + 3 * form.spread]);
    // Compared as integers, a NaN is the largest, so a broken input cannot pass for zeros.
    uvec4 sizes = floatBitsToUint(x) & 0x7fffffffu;
    // A block of 32 takes the CPU's scale, which also bounds the sums of pairs, and so its codes.
    if (form.spread == 1) {
        precise vec2 pairs = x.xz + x.yw;
        sizes.xy = max(sizes.xy, floatBitsToUint(pairs) & 0x7fffffffu);
    }
    uint words = form.columns / 4;
    uint top = max_of_threads(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), words);
    precise float scale = uintBitsToFloat(top) / 127;
    precise vec4 scaled = x * (scale > 1e-37 ? 1 / scale : 0);
    ivec4 codes = ivec4(roundEven(scaled));
    int sum = sum_of_threads(codes.x + codes.y + codes.z + codes.w, words);

    uint word = column / 4 + thread;
    if (word >= form.slabs * words)
        return;
    uvec4 bytes = (uvec4(codes) & 255u) << uvec4(0, 8, 16, 24);
    Words(form.values).at[row * form.slabs * words + word] = bytes.x | bytes.y | bytes.z | bytes.w;
    if ((thread & (words - 1)) == 0)
        Floats2(form.cells).at[row * form.slabs + word / words] = vec2(scale, sum);
}

// What the rotation first multiplies this thread's four values by, as load_four counts them.
vec4 signs_of(prepared form, uint first, uint end)
{
    return form.block != 0 ? load_four(form.signs, first, end) : vec4(1);
}

// The tile holds `columns` values of a row, from column `first`, times their signs; past the row's
// end they are zeros. Every thread must call it.
void store_prepared(prepared form, uint row, uint first, uint columns)
{
    hadamard(columns, form.block);

    if (form.spread == 0) {
        uint padded = form.slabs * form.columns;
        for (uint i = thread; i < min(columns, padded - first); i += THREADS)
            Floats(form.values).at[row * padded + first + i] = tile[i];
        return;
    }
    for (uint from = 0; from < columns; from += PREPARE_COLUMNS)
        quantise(form, row, first + from, from);
}
