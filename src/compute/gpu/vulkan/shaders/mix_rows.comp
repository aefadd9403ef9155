// A convolution down the rows, whose taps depend on the row.
// Workgroups: runs of columns, rows.
#version 450
#include "common.glsl"
TAKES(mix_params);

void main()
{
    uint e = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y, width = p.x.width;
    if (e >= width)
        return;
    float sum = p.accumulate != 0 ? row_at(p.y, row).at[e] : 0;
    for (uint j = 0; j < min(p.taps, row + 1); j++) {
        uint tap = p.side * p.taps + j;
        float delta = row_at(p.delta, row).at[tap * (width / p.group) + e / p.group];
        sum += (InFloats(p.base).at[tap * width + e] + delta) * row_at(p.x, row - j).at[e];
    }
    row_at(p.y, row).at[e] = sum;
}
