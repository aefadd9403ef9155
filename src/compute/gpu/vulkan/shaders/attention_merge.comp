// Folds a wave's spans, in order, into what the waves before it left. After the last wave it writes
// the output, and prepares that for the product that follows, if there is one.
// Workgroups: runs of columns, rows of a segment, segments. Before the last wave a run is whole
// heads, and at most PREPARE_COLUMNS.
#version 450
#include "common.glsl"
#include "attention.glsl"
#include "prepare.glsl"

// Four channels of a partial result.
struct partial {
    vec4 values;
    float top, total;
};

// An empty one changes no bit.
partial fold(partial a, partial b)
{
    if (a.total == 0)
        return b;
    if (b.total == 0)
        return a;
    precise float top = max(a.top, b.top), of_a = exp(a.top - top), of_b = exp(b.top - top);
    precise vec4 values = a.values * of_a + b.values * of_b;
    precise float total = a.total * of_a + b.total * of_b;
    return partial(values, top, total);
}

partial merge(uint ordinal, uint n_spans, uint column)
{
    partial merged = partial(vec4(0), 0, 0);
    uint i = column % p.dim;
    for (uint place = p.first_wave; place <= n_spans; place++) {
        Floats x = partial_at(place, ordinal, column / p.dim);
        merged = fold(merged, partial(vec4(x.at[i], x.at[i + 1], x.at[i + 2], x.at[i + 3]),
                                      x.at[p.dim], x.at[p.dim + 1]));
    }
    return merged;
}

void keep(partial merged, uint ordinal, uint column)
{
    Floats x = partial_at(0, ordinal, column / p.dim);
    uint i = column % p.dim;
    [[unroll]] for (uint j = 0; j < 4; j++)
        x.at[i + j] = merged.values[j];
    if (i == 0) {
        x.at[p.dim] = merged.top;
        x.at[p.dim + 1] = merged.total;
    }
}

void main()
{
    segment_params s = Segments(p.segments).at[gl_WorkGroupID.z];
    if (gl_WorkGroupID.y >= s.count)
        return;
    uint ordinal = s.ordinal + gl_WorkGroupID.y, row = s.row + gl_WorkGroupID.y;
    uint first = gl_WorkGroupID.x * p.columns, n = min(p.columns, p.heads * p.dim - first);
    partial merged;
    for (uint i = 4 * thread; i < n; i += 4 * THREADS) {
        merged = merge(ordinal, s.n_spans, first + i);
        precise vec4 y = merged.values / merged.total;
        [[unroll]] for (uint j = 0; j < 4; j++)
            tile[i + j] = y[j];
    }
    if (p.last_wave == 0) {
        memoryBarrierBuffer(); // place 0 has been read
        barrier();
        if (4 * thread < n)
            keep(merged, ordinal, first + 4 * thread);
        return;
    }

    hadamard(n, p.value_block);
    for (uint from = 0; from < p.columns; from += PREPARE_COLUMNS) {
        vec4 signs = signs_of(p.form, first + from, first + n);
        for (uint j = 0, i = from + thread; j < 4; j++, i += THREADS)
            tile[i] = i < n ? signs[j] * store_output(row, (first + i) / p.dim, (first + i) % p.dim, tile[i]) : 0;
    }
    if (present(p.form.values))
        store_prepared(p.form, row, first, p.columns);
}
