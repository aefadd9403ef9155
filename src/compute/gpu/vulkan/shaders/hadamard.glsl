// The normalised Walsh-Hadamard transform of each block of the first n floats of `tile`, a shared
// array. Every thread must call it. It waits for earlier writes to the tile, and for its own.
void hadamard(uint n, uint block)
{
    barrier();
    for (uint stride = 1; stride < block; stride *= 2) {
        float scale = stride == 1 ? inversesqrt(float(block)) : 1;
        for (uint i = thread; i < n / 2; i += THREADS) {
            uint low = 2 * i - (i & (stride - 1));
            precise float a = tile[low] * scale, b = tile[low + stride] * scale;
            precise float sum = a + b, difference = a - b;
            tile[low] = sum;
            tile[low + stride] = difference;
        }
        barrier();
    }
}
