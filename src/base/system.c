#include "base/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/platform.h"

/* Number `index` in a file of numbers; infinite for "max", -1 and a missing file. */
static double read_limit(const char *folder, const char *name, int index)
{
    struct bytes text = {0};
    char *path = path_join(folder, name);
    double value = 0;
    if (path && !file_read_text(path, 256, &text, NULL))
        for (char *at = text.data; index >= 0; index--)
            value = strtod(at, &at);
    bytes_free(&text);
    free(path);
    return value > 0 ? value : INFINITY;
}

/* `active` and `inactive` are the entries of memory.stat for pages of files. */
static void tighten_memory(struct cgroup_limits *l, const char *group, const char *limit_file,
                           const char *usage_file, const char *active, const char *inactive)
{
    double limit = read_limit(group, limit_file, 0);
    if (isinf(limit))
        return;
    double held = file_read_entry(group, usage_file, "", 0) -
                  file_read_entry(group, "memory.stat", active, 0) -
                  file_read_entry(group, "memory.stat", inactive, 0);
    l->memory = fmin(l->memory, limit);
    l->memory_left = fmin(l->memory_left, fmax(0, limit - fmax(0, held)));
}

/* Reads only what a hierarchy of these controllers can have, as a server asks for each request.
 * Version 2 names none. fmin ignores the NaN that an absent quota over an absent period gives. */
static void tighten(struct cgroup_limits *l, const char *controllers, const char *group)
{
    if (!*controllers) {
        l->cpus = fmin(l->cpus, read_limit(group, "cpu.max", 0) / read_limit(group, "cpu.max", 1));
        tighten_memory(l, group, "memory.max", "memory.current", "active_file ", "inactive_file ");
    }
    if (strstr(controllers, "cpu"))
        l->cpus = fmin(l->cpus, read_limit(group, "cpu.cfs_quota_us", 0) /
                                    read_limit(group, "cpu.cfs_period_us", 0));
    if (strstr(controllers, "memory"))
        tighten_memory(l, group, "memory.limit_in_bytes", "memory.usage_in_bytes",
                       "total_active_file ", "total_inactive_file ");
}

struct cgroup_limits cgroup_limits(const char *root)
{
    struct cgroup_limits limits = {INFINITY, INFINITY, INFINITY};
    struct bytes path = {0}, list = {0};
    bytes_printf(&path, "%s/proc/self/cgroup", root);
    char *rest =
        !path.failed && !file_read_text(path.data, 1 << 16, &list, NULL) ? list.data : NULL;
    while (rest) { /* each line is id:controllers:path */
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        bytes_truncate(&path, 0);
        bytes_printf(&path, "%s/sys/fs/cgroup/%s", root, controllers);
        while (line && !path.failed) {
            bytes_printf(&path, "%s/", strsep(&line, "/"));
            tighten(&limits, controllers, path.data);
        }
    }
    bytes_free(&path);
    bytes_free(&list);
    return limits;
}

static double physical_memory(void)
{
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

uint64_t memory_limit(void)
{
    return (uint64_t)fmin(physical_memory(), cgroup_limits("").memory);
}

uint64_t memory_available(void)
{
    const double machine = fmin(physical_memory(), platform_free_memory());
    return (uint64_t)fmin(machine, cgroup_limits("").memory_left);
}

size_t usable_cpus(void)
{
    const size_t allowed = platform_allowed_cpus();
    return allowed ? allowed : (size_t)fmax(1, (double)sysconf(_SC_NPROCESSORS_ONLN));
}

size_t default_threads(void)
{
    const size_t cores = platform_fast_cores();
    const double found = (double)(cores ? cores : usable_cpus());
    return (size_t)fmax(1, fmin(found, round(cgroup_limits("").cpus)));
}
