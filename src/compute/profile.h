/* Time spent in each kind of operation. */
#ifndef TRIT_COMPUTE_PROFILE_H
#define TRIT_COMPUTE_PROFILE_H

#include <stdint.h>

enum operation {
    OP_PREPARE,
    OP_MATMUL,
    OP_ROPE,
    OP_ATTENTION,
    OP_CONVOLUTION,
    OP_DELTA,
    OP_COUNT,
};

struct profile {
    double seconds[OP_COUNT];
    uint64_t calls[OP_COUNT];
};

static inline const char *operation_name(enum operation op)
{
    static const char *const names[OP_COUNT] = {
        [OP_PREPARE] = "norm + rotate + quantise",
        [OP_MATMUL] = "matrix products",
        [OP_ROPE] = "RoPE + KV store",
        [OP_ATTENTION] = "attention",
        [OP_CONVOLUTION] = "convolution",
        [OP_DELTA] = "delta rule",
    };
    return names[op];
}

#endif
