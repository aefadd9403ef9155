// The inverse of a rotation, in place.
// Workgroups: runs of columns, rows.
#version 450
#include "common.glsl"
TAKES(unrotate_params);

shared float tile[MAX_ROTATION_BLOCK];

#include "hadamard.glsl"

void main()
{
    uint first = gl_WorkGroupID.x * p.columns, n = min(p.columns, p.x.width - first);
    Floats x = row_at(p.x, gl_WorkGroupID.y);
    for (uint i = thread; i < n; i += THREADS)
        tile[i] = x.at[first + i];
    hadamard(n, p.block);
    for (uint i = thread; i < n; i += THREADS)
        x.at[first + i] = tile[i] * InFloats(p.signs).at[first + i];
}
