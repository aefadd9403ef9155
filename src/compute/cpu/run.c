/* Running the items of an operation on the thread pool. */
#include "base/os/os.h"
#include "compute/cpu/cpu.h"

void cpu_run(struct cpu *cpu, enum operation op, size_t count, pool_fn *fn, void *job)
{
    struct profile *profile = cpu->backend.profile;
    double start = profile ? clock_seconds() : 0;
    pool_run(cpu->backend.workers, count, fn, job);
    if (profile) {
        profile->seconds[op] += clock_seconds() - start;
        profile->calls[op]++;
    }
}
