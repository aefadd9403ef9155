// A sum over the workgroup, in a fixed order. Every thread must call it.
shared float addends[THREADS], subtotals[16];

float workgroup_sum(float x)
{
    addends[thread] = x;
    barrier();
    if (thread < 16) {
        float sum = 0;
        [[dont_unroll]] for (uint i = 0; i < THREADS; i += 16)
            sum += addends[i + thread];
        subtotals[thread] = sum;
    }
    barrier();
    float total = 0;
    [[dont_unroll]] for (uint i = 0; i < 16; i++)
        total += subtotals[i];
    return total;
}

// What an RMS norm multiplies x[first..first + n) - mean by.
float rms_scale(Floats x, uint first, uint n, float mean, float eps)
{
    float squares = 0;
    for (uint i = thread; i < n; i += THREADS) {
        float value = x.at[first + i] - mean;
        squares += value * value;
    }
    return inversesqrt(workgroup_sum(squares) / n + eps);
}
