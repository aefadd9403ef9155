/* What the environment asks of the emulator. It is read at each use, so a test may change it.
 *
 *   TRIT_EMULATOR_ARCH    the card: 75, 80, 86, 89, 90 (the default), 100 or 120; or 70, which is
 *                         too old for CUDA 13
 *   TRIT_EMULATOR_SMS     its multiprocessors; with the default of 2, small tests reach the kernels
 *                         that are meant for large work
 *   TRIT_EMULATOR_SEED    of the order of blocks, warps and threads
 *   TRIT_EMULATOR_FAULT   old_driver, no_card, crash_at_start, hang_at_start, out_of_memory,
 *                         illegal_address, hang or wrong_mma; or wrong_overlap, which is wrong_mma
 *                         only among launches that overlap */
#ifndef TRIT_TESTS_EMULATOR_SETTINGS_H
#define TRIT_TESTS_EMULATOR_SETTINGS_H

#include <stdint.h>

namespace emulator
{

struct architecture {
    int number;            /* 90 for sm_90 */
    uint32_t shared_bytes; /* the most that a block may ask for */
};

const architecture &card();
int multiprocessors();
bool has_fault(const char *name);

/* The next of a sequence that depends only on the seed. It is less than `bound`. */
uint64_t random_below(uint64_t bound);

/* These hold while kernels run, which is too often to ask the environment. */
extern bool tensor_cores_are_wrong, copies_are_deferred;
void read_kernel_settings();

} // namespace emulator

#endif
