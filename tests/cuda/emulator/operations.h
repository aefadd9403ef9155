/* What a warp does as a whole. Each function is one for warp_operation (threads.h). */
#ifndef TRIT_TESTS_EMULATOR_OPERATIONS_H
#define TRIT_TESTS_EMULATOR_OPERATIONS_H

#include "vectors.h"

namespace emulator
{

template <typename Sums> struct multiply_input {
    Sums sums;
    uint4 a;
    uint2 b;
};

/* An input has the thread's value in its low half, and the lane that it reads in its high half. */
void shuffle(uint32_t *outputs, const uint64_t *inputs);
void multiply_bytes(int4 *outputs, const multiply_input<int4> *inputs);
void multiply_halves(float4 *outputs, const multiply_input<float4> *inputs);

} // namespace emulator

#endif
