/* What Linux and Android tell in /sys and /proc. hwloc knows the same of the cores, but aborts or
 * crashes when one of its allocations fails. Nothing here allocates.
 *
 * `root` goes before each path. It is empty but in tests. */
#ifndef TRIT_BASE_OS_LINUX_SYSFS_H
#define TRIT_BASE_OS_LINUX_SYSFS_H

#include "base/os/os.h"

/* The start of one of the kernel's small files (sysfs.c) */

struct attribute {
    char text[8192]; /* This is empty if the file cannot be read. */
};

struct attribute attribute_read(const char *path_format, ...) PRINTF_LIKE(1, 2);
/* Returns the number after `key` at the start of a line, or `missing` if there is no such line. */
double attribute_entry(const struct attribute *a, const char *key, double missing);

/* The kinds of core (cores.c) */

enum { MAX_CPUS = 1024 };

struct cpu_list {
    bool has[MAX_CPUS];
};

/* Reads the kernel's notation, such as "0-3,8". */
struct cpu_list cpu_list_parse(const char *text);
/* Counts the fast physical cores that have a usable CPU, or the slow ones if no fast one has. */
size_t count_fast_cores(const char *root, const struct cpu_list *usable);

/* Control groups, of version 1 or 2 (cgroups.c) */

/* Returns the tightest limits of this process's groups and their ancestors. */
struct os_quota cgroup_limits(const char *root);

#endif
