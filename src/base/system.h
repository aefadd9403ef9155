/* How much of the machine this process may use. */
#ifndef TRIT_BASE_SYSTEM_H
#define TRIT_BASE_SYSTEM_H

#include "base/common.h"

/* Physical memory in bytes, or the control group's limit if that is lower. */
uint64_t memory_limit(void);
/* How much more it could take now without swapping, given what other processes hold. */
uint64_t memory_available(void);

/* The CPUs in the affinity mask: no more threads than this can run at once. */
size_t usable_cpus(void);

/* One thread for each fast physical core in the affinity mask, within the control group's quota. */
size_t default_threads(void);

#endif
