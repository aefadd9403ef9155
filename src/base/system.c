#include "base/system.h"

#include <math.h>

#include "base/os/os.h"

uint64_t memory_limit(void)
{
    return (uint64_t)fmin(os_physical_memory(), os_quota().memory);
}

uint64_t memory_available(void)
{
    const double machine = fmin(os_physical_memory(), os_free_memory());
    return (uint64_t)fmin(machine, os_quota().memory_left);
}

size_t usable_cpus(void)
{
    const size_t allowed = os_allowed_cpus();
    return allowed ? allowed : os_online_cpus();
}

size_t default_threads(void)
{
    const size_t cores = os_fast_cores();
    const double found = (double)(cores ? cores : usable_cpus());
    return (size_t)fmax(1, fmin(found, round(os_quota().cpus)));
}
