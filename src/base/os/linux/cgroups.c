/* The limits of control groups. */
#include <math.h>
#include <stdlib.h>

#include "base/os/linux/sysfs.h"

/* Returns number `index` in a file of numbers. It is infinite for "max", -1 and a missing file. */
static double read_limit(const char *group, const char *name, int index)
{
    struct attribute a = attribute_read("%s/%s", group, name);
    double value = 0;
    for (char *at = a.text; index >= 0; index--)
        value = strtod(at, &at);
    return value > 0 ? value : INFINITY;
}

/* `active` and `inactive` are the entries of memory.stat for pages of files. */
static void tighten_memory(struct os_quota *q, const char *group, double limit,
                           const char *usage_file, const char *active, const char *inactive)
{
    if (isinf(limit))
        return;
    const struct attribute usage = attribute_read("%s/%s", group, usage_file);
    const struct attribute kinds = attribute_read("%s/memory.stat", group);
    const double held = attribute_entry(&usage, "", 0) - attribute_entry(&kinds, active, 0) -
                        attribute_entry(&kinds, inactive, 0);
    q->memory = fmin(q->memory, limit);
    q->memory_left = fmin(q->memory_left, fmax(0, limit - fmax(0, held)));
}

/* Reads only what a hierarchy of these controllers can have, as a server asks for each request.
 * Version 2 names none; it kills above memory.max, and throttles above memory.high. fmin() ignores
 * the NaN that an absent quota over an absent period gives. */
static void tighten(struct os_quota *q, const char *controllers, const char *group)
{
    if (!*controllers) {
        const double memory =
            fmin(read_limit(group, "memory.max", 0), read_limit(group, "memory.high", 0));
        q->cpus = fmin(q->cpus, read_limit(group, "cpu.max", 0) / read_limit(group, "cpu.max", 1));
        tighten_memory(q, group, memory, "memory.current", "active_file ", "inactive_file ");
    }
    if (strstr(controllers, "cpu"))
        q->cpus = fmin(q->cpus, read_limit(group, "cpu.cfs_quota_us", 0) /
                                    read_limit(group, "cpu.cfs_period_us", 0));
    if (strstr(controllers, "memory"))
        tighten_memory(q, group, read_limit(group, "memory.limit_in_bytes", 0),
                       "memory.usage_in_bytes", "total_active_file ", "total_inactive_file ");
}

struct os_quota cgroup_limits(const char *root)
{
    struct os_quota quota = {INFINITY, INFINITY, INFINITY};
    struct attribute list = attribute_read("%s/proc/self/cgroup", root);
    for (char *rest = list.text; rest;) {
        char *path = strsep(&rest, "\n"); /* Each line is id:controllers:path. */
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        for (size_t end = 0; path; end += 1 + strcspn(path + end + 1, "/")) {
            char group[4096];
            snprintf(group, sizeof group, "%s/sys/fs/cgroup/%s%.*s", root, controllers, (int)end,
                     path);
            tighten(&quota, controllers, group);
            if (!path[end])
                break;
        }
    }
    return quota;
}
