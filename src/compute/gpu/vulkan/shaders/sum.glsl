// A sum over the workgroup, in a fixed order. Every thread must call it.
shared float addends[THREADS], subtotals[16];

float workgroup_sum(float x)
{
    addends[thread] = x;
    barrier();
    if (thread < 16) {
        float sum = 0;
        [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(THREADS); i += 16)
            sum += addends[i + thread];
        subtotals[thread] = sum;
    }
    barrier();
    float total = 0;
    [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(16); i++)
        total += subtotals[i];
    return total;
}

// What an RMS norm multiplies x[first..first + n) - mean by.
float rms_scale(Floats x, uint first, uint n, float mean, float eps)
{
    float squares = 0;
    for (uint from = 0; from < n; from += 12 * THREADS)
        [[unroll]] for (uint i = 0; i < ROLLED_IN_SOFTWARE(12); i++) {
            uint place = from + i * THREADS + thread;
            float value = x.at[first + min(place, n - 1)] - mean;
            squares = fma(place < n ? value : 0, value, squares);
        }
    return inversesqrt(workgroup_sum(squares) / n + eps);
}
