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
    prepared form = p.forms[gl_WorkGroupID.z];
    Floats x = row_at(p.x, row);

    float scale = 1;
    for (uint from = 0; from < p.columns; from += PREPARE_COLUMNS) {
        // These are asked for before the norm, so that they arrive while it is summed.
        vec4 values = load_four(device_address(x), first + from, p.x.width);
        vec4 weights = present(p.norm) ? load_four(p.norm, first + from, p.x.width) : vec4(1);
        vec4 signs = signs_of(form, first + from, p.x.width);
        if (from == 0 && present(p.norm))
            scale = rms_scale(x, 0, p.x.width, 0, p.eps);
        values *= scale * weights * signs;
        [[unroll]] for (uint i = 0; i < 4; i++)
            tile[from + i * THREADS + thread] = values[i];
    }
    store_prepared(form, row, first, p.columns);
}
