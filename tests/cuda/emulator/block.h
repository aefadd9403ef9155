/* Runs the blocks of a launch, one at a time. */
#ifndef TRIT_TESTS_EMULATOR_BLOCK_H
#define TRIT_TESTS_EMULATOR_BLOCK_H

#include <vector>

#include "threads.h"

namespace emulator
{

constexpr uint32_t max_block_threads = 1024;
constexpr int poison = 0xff; /* in every byte, it makes a NaN of a float and of a half */

/* A launch owns a copy of its argument. */
struct launch {
    const kernel *code;
    index3 grid, block;
    uint32_t shared_bytes;
    bool may_start_early;
    std::vector<char> params;
};

struct pending_copy {
    void *to;
    char bytes[16];
    uint32_t group;
};

struct thread_copies {
    std::vector<pending_copy> pending;
    uint32_t groups;
};

enum class progress { running, waiting, done, failed };

/* The room for one block at a time. It starts zeroed, and keeps what it maps. */
struct block {
    thread_state threads[max_block_threads];
    warp_state warps[max_block_threads / warp_size];
    thread_copies copies[max_block_threads];
    thread_state *resumed[max_block_threads / warp_size]; /* by each warp, in the ring's order */
    thread_state *suspended;
    char *stacks, *shared_end;

    const launch *work;
    block_view view;
    progress state;
    uint32_t n_warps, turn, arrived;
    meeting_point point;
    bool is_early; /* it stops at wait_for_earlier_kernels, until it is run again */
    bool has_waited, lets_next_start;
};

/* Gets a block of the launch ready, which counts them along x first. */
void block_prepare(block &b, const launch &work, uint64_t ordinal);
/* Runs it until its state is no longer `running`. */
void block_run(block &b);

/* The block that is being run, or null. */
extern block *running_block;

/* While one exists, a kernel that touches unmapped memory fails and the process goes on. */
struct fault_catcher {
    fault_catcher();
    ~fault_catcher();
};

} // namespace emulator

#endif
