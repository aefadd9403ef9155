/* The kinds of core in a Linux or Android machine, as /sys describes them. hwloc knows the same,
 * but aborts or crashes when one of its allocations fails. This allocates nothing. */
#ifndef TRIT_BASE_CORES_H
#define TRIT_BASE_CORES_H

#include "base/common.h"

enum { MAX_CPUS = 1024 };

struct cpu_list {
    bool has[MAX_CPUS];
};

/* From the kernel's notation, such as "0-3,8". */
struct cpu_list cpu_list_parse(const char *text);

/* The fast physical cores that have a usable CPU; the slow ones if no fast one has. `root` goes
 * before /sys, and is normally empty. */
size_t count_fast_cores(const char *root, const struct cpu_list *usable);

#endif
