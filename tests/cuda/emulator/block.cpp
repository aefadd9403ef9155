#include "block.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>

#include "settings.h"

namespace emulator
{

thread_state *this_thread;
block_view this_block;
block *running_block;
static fiber scheduler;

constexpr size_t page_bytes = 4096, stack_bytes = 17 * page_bytes;
constexpr size_t shared_room = 256 << 10;

/* Shared memory ends where an unmapped range begins, and each stack has an unmapped page below. */
static void map_room(block &b)
{
    const size_t stacks = max_block_threads * stack_bytes;
    void *room = mmap(nullptr, stacks + 3 * shared_room, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    bool mapped = room != MAP_FAILED;
    b.stacks = static_cast<char *>(room);
    for (size_t at = page_bytes; mapped && at < stacks; at += stack_bytes)
        mapped = !mprotect(b.stacks + at, stack_bytes - page_bytes, PROT_READ | PROT_WRITE);
    if (!mapped || mprotect(b.stacks + stacks + shared_room, shared_room, PROT_READ | PROT_WRITE)) {
        perror("CUDA emulator: mapping a block");
        abort();
    }
    b.shared_end = b.stacks + stacks + 2 * shared_room;
}

static void leave_block(progress state)
{
    running_block->state = state;
    running_block->suspended = this_thread;
    switch_fiber(&this_thread->place, &scheduler);
}

static void run_thread()
{
    const launch &work = *running_block->work;
    work.code->run(work.params.data());
    if (meet_warp(kernel_end))
        meet_other_warps(kernel_end);
    /* Otherwise this kernel could end before the one before it, and the next would not wait. */
    if (!running_block->has_waited && work.may_start_early)
        fail_kernel("the block never called wait_for_earlier_kernels");
    leave_block(progress::done);
}

static void shuffle_order(uint32_t *order, uint32_t n)
{
    for (uint32_t i = 0; i < n; i++) {
        const uint64_t other = random_below(i + 1);
        order[i] = i;
        std::swap(order[i], order[other]);
    }
}

static index3 index_of(uint64_t ordinal, index3 size)
{
    if (size.y == 1 && size.z == 1)
        return {static_cast<uint32_t>(ordinal), 0, 0};
    return {static_cast<uint32_t>(ordinal % size.x),
            static_cast<uint32_t>(ordinal / size.x % size.y),
            static_cast<uint32_t>(ordinal / size.x / size.y)};
}

static void prepare_warp(block &b, uint32_t warp, const uint32_t *lanes)
{
    b.warps[warp].arrived = 0;
    for (uint32_t i = 0; i < warp_size; i++) {
        const uint32_t id = warp * warp_size + lanes[i];
        /* The stacks start at different offsets, or all would fall in the same sets of the cache.
         */
        char *top = b.stacks + (id + 1) * stack_bytes - lanes[i] * (page_bytes / warp_size);
        b.threads[id] = {new_fiber(top, run_thread),
                         &b.threads[warp * warp_size + lanes[(i + 1) % warp_size]], &b.warps[warp],
                         index_of(id, b.work->block), lanes[i]};
        b.copies[id].pending.clear();
    }
}

void block_prepare(block &b, const launch &work, uint64_t ordinal)
{
    if (!b.stacks)
        map_room(b);
    const size_t shared_bytes = (work.shared_bytes + 15) & ~15u;
    b.work = &work;
    b.view = {index_of(ordinal, work.grid), work.block, work.grid, b.shared_end - shared_bytes};
    memset(b.view.shared, poison, shared_bytes);
    b.state = progress::running;
    b.n_warps = work.block.x * work.block.y * work.block.z / warp_size;
    b.turn = b.arrived = 0;
    b.is_early = b.has_waited = b.lets_next_start = false;

    uint32_t lanes[warp_size], warps[max_block_threads / warp_size];
    shuffle_order(lanes, warp_size);
    shuffle_order(warps, b.n_warps);
    for (uint32_t i = 0; i < b.n_warps; i++) {
        prepare_warp(b, warps[i], lanes);
        b.resumed[i] = &b.threads[warps[i] * warp_size + lanes[0]];
    }
    b.suspended = b.resumed[0];
}

void block_run(block &b)
{
    running_block = &b;
    this_block = b.view;
    this_thread = b.suspended;
    switch_fiber(&scheduler, &this_thread->place);
    running_block = nullptr;
}

void meet_other_warps(meeting_point point)
{
    block &b = *running_block;
    if (b.arrived == 0)
        b.point = point;
    else if (b.point != point)
        fail_to_meet(b.point, point);
    if (++b.arrived == b.n_warps) {
        b.arrived = 0;
        return;
    }
    thread_state *self = b.resumed[b.turn] = this_thread;
    b.turn = (b.turn + 1) % b.n_warps;
    this_thread = b.resumed[b.turn];
    switch_fiber(&self->place, &this_thread->place);
}

void wait_for_earlier_kernels()
{
    running_block->has_waited = true;
    if (running_block->is_early)
        leave_block(progress::waiting);
}

void let_next_kernel_start()
{
    running_block->lets_next_start = true;
}

void fail_kernel(const char *format, ...)
{
    char what[256];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    const index3 &at = this_block.index;
    fprintf(stderr, "CUDA emulator: %s, block (%u, %u, %u), thread %td: %s\n",
            running_block->work->code->name, at.x, at.y, at.z, this_thread - running_block->threads,
            what);
    leave_block(progress::failed);
    abort();
}

static const char *describe(meeting_point point, char (&room)[64])
{
    if (point == kernel_end)
        return "the kernel's end";
    if (point == warp_barrier)
        return "sync_warp";
    if (point > UINT16_MAX)
        return "an operation of the warp";
    snprintf(room, sizeof room, "the sync_block of line %zu", point);
    return room;
}

void fail_to_meet(meeting_point one, meeting_point other)
{
    char rooms[2][64];
    fail_kernel("it reached %s, while others wait at %s", describe(other, rooms[0]),
                describe(one, rooms[1]));
}

} // namespace emulator
