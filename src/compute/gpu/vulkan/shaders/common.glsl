// What every shader starts with. Memory is reached by address, so no binding limits a matrix.
//
// Threads cooperate through shared memory only, so the subgroup size does not matter. Floats are
// `precise` wherever two paths must give the same bits: the compiler may not fuse or reorder them.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require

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
#define ROLLED_IN_SOFTWARE(n) (SOFTWARE ? n + zero : n)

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

// Number `index` of the halves at `at`.
float half_at(device_address at, uint index)
{
    return unpackHalf2x16(InWords(at).at[index / 2] >> index % 2 * 16).x;
}

float sigmoid(float x)
{
    precise float y = 1 / (1 + exp(min(-x, 80)));
    return y;
}
