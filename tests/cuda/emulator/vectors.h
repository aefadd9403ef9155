/* CUDA's plain vector types, with the alignment that a card demands of them. */
#ifndef TRIT_TESTS_EMULATOR_VECTORS_H
#define TRIT_TESTS_EMULATOR_VECTORS_H

#include <stdint.h>

#define DEFINE_VECTORS(name, type)           \
    struct alignas(2 * sizeof(type)) name##2 \
    {                                        \
        type x, y;                           \
    };                                       \
    struct alignas(4 * sizeof(type)) name##4 \
    {                                        \
        type x, y, z, w;                     \
    }

DEFINE_VECTORS(char, int8_t);
DEFINE_VECTORS(uchar, uint8_t);
DEFINE_VECTORS(short, int16_t);
DEFINE_VECTORS(ushort, uint16_t);
DEFINE_VECTORS(int, int32_t);
DEFINE_VECTORS(uint, uint32_t);
DEFINE_VECTORS(float, float);

#undef DEFINE_VECTORS

#endif
