// The largest value among a workgroup's share of a row, and the first column that has it.
// Workgroups: shares of the columns.
#version 450
#include "common.glsl"
TAKES(peak_params);
ARRAY(Peaks, peak, 8);

shared peak peaks[THREADS];

peak higher(peak a, peak b)
{
    return b.value > a.value || (b.value == a.value && b.column < a.column) ? b : a;
}

void main()
{
    peak best = peak(uintBitsToFloat(0xff800000u), 0); // minus infinity
    for (uint i = gl_GlobalInvocationID.x; i < p.x.width; i += gl_NumWorkGroups.x * THREADS)
        best = higher(best, peak(row_at(p.x, 0).at[i], i));
    for (uint count = THREADS / 2; count > 0; count /= 2) {
        peaks[thread] = best;
        barrier();
        if (thread < count)
            best = higher(best, peaks[thread + count]);
        barrier();
    }
    if (thread == 0)
        Peaks(p.peaks).at[gl_WorkGroupID.x] = best;
}
