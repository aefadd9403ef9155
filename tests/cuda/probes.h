/* Kernels that test the emulator itself. */
#ifndef TRIT_TESTS_CUDA_PROBES_H
#define TRIT_TESTS_CUDA_PROBES_H

#include <stdint.h>

struct probe_params {
    uint64_t to, from;
    uint32_t n;
};

/* What probe_multiply reads and writes: plain matrices, row after row. */
struct probe_factors {
    int8_t bytes_a[16][32], bytes_b[32][8];
    float halves_a[16][16], halves_b[16][8];
};

struct probe_products {
    int32_t bytes[16][8];
    float halves[16][8];
};

#endif
