/* The threads of a running block, as the intrinsics see them.
 *
 * A warp's operations need all of its threads, and a barrier all of the block's, so the threads of
 * a warp must pass the same meeting points in the same order. They stand in a ring: each runs to
 * the next point and hands over, and the last to arrive does the work and goes on. The warps stand
 * in a ring too, and hand over only at a barrier. So a warp runs as far ahead of the others as it
 * may, which is what shows a missing barrier. */
#ifndef TRIT_TESTS_EMULATOR_THREADS_H
#define TRIT_TESTS_EMULATOR_THREADS_H

#include <stddef.h>

#include "fiber.h"

namespace emulator
{

constexpr uint32_t warp_size = 32;
constexpr size_t operand_bytes = 64; /* the most that a thread gives to an operation, or takes */

struct index3 {
    uint32_t x, y, z;
};

/* The address of a warp's operation, the line of a sync_block, or one of the two below. */
using meeting_point = uintptr_t;
constexpr meeting_point kernel_end = 0, warp_barrier = UINTPTR_MAX;

struct warp_state {
    alignas(64) char inputs[warp_size * operand_bytes];
    alignas(64) char outputs[warp_size * operand_bytes];
    meeting_point point;
    uint32_t arrived;
};

struct alignas(64) thread_state {
    fiber place;
    thread_state *next;
    warp_state *warp;
    index3 index;
    uint32_t lane;
};

/* What a kernel may know of its block. */
struct block_view {
    index3 index, size, grid;
    char *shared;
};

/* Only one thread of one block runs at a time, in the whole process. */
extern thread_state *this_thread;
extern block_view this_block;

/* Reports what the running thread did wrong, and ends its kernel. */
[[noreturn]] void fail_kernel(const char *format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void fail_to_meet(meeting_point one, meeting_point other);

/* Returns true at once in the warp's last thread to arrive. The others return false, after that one
 * has reached its next point. */
ALWAYS_INLINE bool meet_warp(meeting_point point)
{
    thread_state *self = this_thread;
    warp_state *warp = self->warp;
    if (warp->arrived == 0)
        warp->point = point;
    else if (warp->point != point)
        fail_to_meet(warp->point, point);
    if (++warp->arrived == warp_size) {
        warp->arrived = 0;
        return true;
    }
    this_thread = self->next;
    switch_fiber(&self->place, &self->next->place);
    return false;
}

/* Runs `operation` once for the warp. It gets each thread's input and sets each thread's output,
 * both in the order of the lanes. */
template <typename Out, typename In>
ALWAYS_INLINE Out warp_operation(void (*operation)(Out *outputs, const In *inputs), const In &input)
{
    static_assert(sizeof(In) <= operand_bytes && sizeof(Out) <= operand_bytes, "operand too large");
    reinterpret_cast<In *>(this_thread->warp->inputs)[this_thread->lane] = input;
    if (meet_warp(reinterpret_cast<meeting_point>(operation)))
        operation(reinterpret_cast<Out *>(this_thread->warp->outputs),
                  reinterpret_cast<const In *>(this_thread->warp->inputs));
    return reinterpret_cast<const Out *>(this_thread->warp->outputs)[this_thread->lane];
}

/* For one thread of each warp, once the warp has met at the point. */
void meet_other_warps(meeting_point point);

void wait_for_earlier_kernels();
void let_next_kernel_start();

/* Each fails the kernel unless the range lies in memory of that kind. */
void check_global(uint64_t address, size_t bytes);
void check_shared(const void *at, size_t bytes);

void copy_start(void *to, const void *from);
void copy_commit();
void copy_wait(uint32_t pending);

struct kernel {
    const char *name;
    size_t params_bytes;
    uint32_t max_threads;
    void (*run)(const void *params);
};

/* Makes a kernel known by its name, and returns true. */
bool register_kernel(const kernel &k) noexcept;

} // namespace emulator

#endif
