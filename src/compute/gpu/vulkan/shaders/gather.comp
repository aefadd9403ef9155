// Copies the floats at the given places, one after another. Workgroups: runs of places.
#version 450
#include "common.glsl"
TAKES(gather_params);

void main()
{
    uint i = gl_GlobalInvocationID.x;
    if (i < p.count)
        Words(p.to).at[i] = InWords(p.x.at).at[InWords(p.places).at[i]];
}
