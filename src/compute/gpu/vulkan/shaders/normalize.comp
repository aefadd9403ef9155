// An RMS norm, or with a bias a layer norm.
// Workgroups: rows.
#version 450
#include "common.glsl"
TAKES(normalize_params);

#include "sum.glsl"

void main()
{
    Floats x = row_at(p.x, gl_WorkGroupID.x), y = row_at(p.y, gl_WorkGroupID.x);
    float mean = 0;
    if (present(p.bias)) {
        for (uint i = thread; i < p.x.width; i += THREADS)
            mean += x.at[i];
        mean = workgroup_sum(mean) / p.x.width;
    }
    float scale = rms_scale(x, 0, p.x.width, mean, p.eps);
    for (uint i = thread; i < p.x.width; i += THREADS)
        y.at[i] = (x.at[i] - mean) * scale * InFloats(p.weights).at[i] +
                  (present(p.bias) ? InFloats(p.bias).at[i] : 0);
}
