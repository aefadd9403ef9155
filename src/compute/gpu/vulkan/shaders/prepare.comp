// Norms, rotates and quantises the input of products.
// Workgroups: runs of columns, rows, forms.
#version 450
#include "common.glsl"
TAKES(prepare_params);

#include "prepare.glsl"
#include "sum.glsl"

void main()
{
    uint first = gl_WorkGroupID.x * p.columns, row = gl_WorkGroupID.y;
    uint n = min(p.columns, p.x.width - first);
    Floats x = row_at(p.x, row);

    float scale = present(p.norm) ? rms_scale(x, 0, p.x.width, 0, p.eps) : 1;
    for (uint i = thread; i < p.columns; i += THREADS) {
        float value = i < n ? x.at[first + i] : 0;
        if (i < n && present(p.norm))
            value *= scale * InFloats(p.norm).at[first + i];
        tile[i] = value;
    }
    store_prepared(p.forms[gl_WorkGroupID.z], row, first, n, p.columns);
}
