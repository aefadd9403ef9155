// Folds a wave's spans, in order, into what the waves before it left. After the last wave it writes
// the output.
// Workgroups: rows of a segment, heads, segments.
#version 450
#include "common.glsl"
#include "attention.glsl"

shared float tile[MAX_DIM];

#include "hadamard.glsl"

// Partial results are (sum of values, top score, sum of weights). An empty one changes no bit.
vec3 fold(vec3 a, vec3 b)
{
    if (a.z == 0 || b.z == 0)
        return a.z == 0 ? b : a;
    precise float top = max(a.y, b.y);
    precise vec2 sums = a.xz * exp(a.y - top) + b.xz * exp(b.y - top);
    return vec3(sums.x, top, sums.y);
}

void main()
{
    segment_params s = Segments(p.segments).at[gl_WorkGroupID.z];
    if (gl_WorkGroupID.x >= s.count)
        return;
    uint ordinal = s.ordinal + gl_WorkGroupID.x, head = gl_WorkGroupID.y;
    vec3 merged;
    for (uint i = thread; i < p.dim; i += THREADS) {
        merged = vec3(0);
        for (uint place = p.first_wave; place <= s.n_spans; place++) {
            Floats part = partial_at(place, ordinal, head);
            merged = fold(merged, vec3(part.at[i], part.at[p.dim], part.at[p.dim + 1]));
        }
        precise float y = p.last_wave != 0 ? merged.x / merged.z : merged.x;
        tile[i] = y;
    }
    memoryBarrierBuffer(); // place 0 has been read
    hadamard(p.dim, p.last_wave != 0 ? p.value_block : 1);

    Floats kept = partial_at(0, ordinal, head);
    for (uint i = thread; i < p.dim; i += THREADS)
        if (p.last_wave != 0)
            store_output(s.row + gl_WorkGroupID.x, head, i, tile[i]);
        else
            kept.at[i] = tile[i];
    if (thread == 0) {
        kept.at[p.dim] = merged.y;
        kept.at[p.dim + 1] = merged.z;
    }
}
