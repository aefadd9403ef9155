// What every shader starts with. Memory is reached by address, so no binding limits a matrix.
//
// Threads cooperate through shared memory, and in the variants with SUBGROUPS within their subgroup
// too. Floats are `precise` wherever two paths must give the same bits: the compiler may not fuse
// or reorder them.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

#ifdef SUBGROUPS
#extension GL_KHR_shader_subgroup_shuffle : require
layout(constant_id = 4) const uint SUBGROUP = 4; // consecutive threads, all of them active
#else
const uint SUBGROUP = 1;
#define subgroupShuffleXor(x, mask) (x)
#endif

#include "../../params.h"

#ifndef THREADS
#define THREADS WORKGROUP
#endif
layout(local_size_x = THREADS) in;
#define thread gl_LocalInvocationID.x

#define ARRAY(name, type, alignment) \
    layout(buffer_reference, std430, buffer_reference_align = alignment) buffer name { type at[]; }
#define CONSTANT_ARRAY(name, type, alignment) readonly ARRAY(name, type, alignment)

ARRAY(Floats, float, 4);
ARRAY(Words, uint, 4);
ARRAY(Floats2, vec2, 8);
ARRAY(Floats4, vec4, 16);
CONSTANT_ARRAY(InFloats, float, 4);
CONSTANT_ARRAY(InFloats2, vec2, 8);
CONSTANT_ARRAY(InWords, uint, 4);
CONSTANT_ARRAY(InWords2, uvec2, 8);
CONSTANT_ARRAY(InWords4, uvec4, 16);

// `p` is the dispatch's parameters. lavapipe compiles a shader again at every dispatch if a loop
// depends on a uniform at a fixed offset, so there they are reached through an index of zero.
layout(constant_id = 3) const bool SOFTWARE = false;
#define TAKES(type) layout(std140, binding = 0) uniform Params { uint zero; type params[2]; }
#define p params[SOFTWARE ? zero : 0]
// The bound of a loop that a GPU unrolls, and that lavapipe would take too long to compile so.
// It adds a zero that the compiler cannot foresee, and that is no uniform.
#define ROLLED_IN_SOFTWARE(n) (SOFTWARE ? n + (gl_WorkGroupID.z >> 16) : n)

bool present(device_address at)
{
    return (at.x | at.y) != 0;
}

device_address advance(device_address at, uint bytes)
{
    uint low = at.x + bytes;
    return uvec2(low, at.y + uint(low < bytes));
}

Floats row_at(view rows, uint row)
{
    return Floats(advance(rows.at, 4 * row * rows.stride));
}

// This thread's four of the next 4 * THREADS floats from `first`; those from `end` on are zeros.
// Nothing branches, so all four loads are in flight together.
vec4 load_four(device_address at, uint first, uint end)
{
    uvec4 places = first + thread + uvec4(0, 1, 2, 3) * THREADS, safe = min(places, end - 1);
    InFloats x = InFloats(at);
    return mix(vec4(0), vec4(x.at[safe.x], x.at[safe.y], x.at[safe.z], x.at[safe.w]),
               lessThan(places, uvec4(end)));
}

float sigmoid(float x)
{
    precise float y = 1 / (1 + exp(min(-x, 80)));
    return y;
}
