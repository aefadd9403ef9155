/* The order in which blocks run. Within a kernel it is random. A kernel that may start early has
 * one block run up to its wait_for_earlier_kernels as soon as the kernel before lets it, so what it
 * does too soon meets memory that the earlier kernels have yet to read or write. */
#include <numeric>

#include "driver.h"

namespace emulator
{

constexpr size_t most_in_flight = 4;

/* Block i to run is (first + i * step) % count, where the step is coprime with the count. */
struct flight {
    block room;
    uint64_t count, first, step;
};

/* They are never freed, and their stacks are mapped at first use. */
static flight &flight_of(size_t launch_index)
{
    static flight *const flights = new flight[most_in_flight]();
    return flights[launch_index % most_in_flight];
}

static void start(flight &f, const launch &work)
{
    f.count = uint64_t{work.grid.x} * work.grid.y * work.grid.z;
    f.first = random_below(f.count);
    do
        f.step = 1 + random_below(f.count);
    while (std::gcd(f.step, f.count) != 1);
    block_prepare(f.room, work, f.first);
    f.room.is_early = true;
    block_run(f.room);
}

/* Starts the launches after `current` that may start now. `started` counts those that have. */
static bool start_early(const std::vector<launch> &launches, size_t current, size_t &started)
{
    for (; started < launches.size() && started - current < most_in_flight; started++) {
        if (!launches[started].may_start_early || !flight_of(started - 1).room.lets_next_start)
            break;
        counts.early_starts++;
        start(flight_of(started), launches[started]);
        if (flight_of(started).room.state == progress::failed)
            return false;
    }
    return true;
}

static bool run_launch(const std::vector<launch> &launches, size_t current, size_t &started)
{
    flight &f = flight_of(current);
    if (started == current)
        start(f, launches[started++]);
    if (f.room.state == progress::failed || !start_early(launches, current, started))
        return false;
    f.room.is_early = false;
    if (f.room.state == progress::waiting)
        block_run(f.room);
    if (f.room.state == progress::failed || !start_early(launches, current, started))
        return false;

    uint64_t ordinal = f.first;
    for (uint64_t i = 1; i < f.count && f.room.state == progress::done; i++) {
        ordinal = (ordinal + f.step) % f.count;
        block_prepare(f.room, launches[current], ordinal);
        block_run(f.room);
    }
    return f.room.state == progress::done;
}

bool run_launches(const std::vector<launch> &launches)
{
    read_kernel_settings();
    if (has_fault("wrong_overlap"))
        for (const launch &l : launches)
            tensor_cores_are_wrong |= l.may_start_early;
    const memory_access access;
    const fault_catcher catcher;
    size_t started = 0;
    for (size_t current = 0; current < launches.size(); current++)
        if (!run_launch(launches, current, started))
            return false;
    return true;
}

} // namespace emulator
