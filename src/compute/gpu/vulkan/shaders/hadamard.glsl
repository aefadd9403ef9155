// The later stages of a pass over consecutive values, of which each thread of a subgroup has four.
vec4 exchange_in_subgroup(vec4 values, uint threads)
{
    precise vec4 x = values;
    for (uint mask = 1; mask < threads; mask *= 2) {
        vec4 other = subgroupShuffleXor(x, mask);
        x = (thread & mask) == 0 ? x + other : other - x;
    }
    return x;
}

// The normalised Walsh-Hadamard transform of each block of the first n floats of `tile`, a shared
// array. Every thread must call it. It waits for earlier writes to the tile, and for its own.
// Two stages go between barriers, and an odd one comes last. The first pass also takes those that
// stay within a subgroup.
void hadamard(uint n, uint block)
{
    uint stride = 1;
    float scale = inversesqrt(float(block));
    barrier();
    for (uint threads = min(SUBGROUP, block / 4); 4 * stride <= block; stride *= 4 * threads, threads = 1, scale = 1) {
        for (uint i = thread; i < n / 4; i += THREADS) {
            uvec4 at = 4 * i - 3 * (i & (stride - 1)) + uvec4(0, 1, 2, 3) * stride;
            precise vec4 x = vec4(tile[at.x], tile[at.y], tile[at.z], tile[at.w]) * scale;
            x = vec4(x.xz + x.yw, x.xz - x.yw);
            x = vec4(x.xz + x.yw, x.xz - x.yw);
            x = exchange_in_subgroup(x, threads);
            [[unroll]] for (uint j = 0; j < 4; j++)
                tile[at[j]] = x[j];
        }
        barrier();
    }
    if (stride >= block)
        return;
    for (uint i = thread; i < n / 2; i += THREADS) {
        uint low = 2 * i - (i & (stride - 1));
        precise float a = tile[low] * scale, b = tile[low + stride] * scale;
        precise float sum = a + b, difference = a - b;
        tile[low] = sum;
        tile[low + stride] = difference;
    }
    barrier();
}
