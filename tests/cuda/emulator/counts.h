/* The one function that the emulator has beyond CUDA's. Tests find it with dlsym. */
#ifndef TRIT_TESTS_EMULATOR_COUNTS_H
#define TRIT_TESTS_EMULATOR_COUNTS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct emulator_counts {
    uint64_t objects; /* allocations, modules, streams and graphs that exist now */
    uint64_t plain_launches, graphs_built, graph_launches, nodes_patched;
    uint64_t early_starts; /* of a kernel before the one before it had ended */
};

struct emulator_counts emulator_read_counts(void);

#ifdef __cplusplus
}
#endif

#endif
