/* Tells the fast cores from the slow ones. */
#include <math.h>
#include <stdlib.h>

#include "base/os/linux/sysfs.h"

/* Being below the top is not enough to be slow: desktops have a favoured core or two, and phones
 * one prime core above their big ones. */
static const double SLOW_FRACTION = 0.72;

struct cpu_list cpu_list_parse(const char *text)
{
    struct cpu_list list = {0};
    for (char *end; *text >= '0' && *text <= '9'; text = end + (*end == ',')) {
        unsigned long cpu = strtoul(text, &end, 10);
        const unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : cpu;
        for (; cpu <= last && cpu < MAX_CPUS; cpu++)
            list.has[cpu] = true;
    }
    return list;
}

static double cpu_number(const char *root, size_t cpu, const char *name, double missing)
{
    const struct attribute a =
        attribute_read("%s/sys/devices/system/cpu/cpu%zu/%s", root, cpu, name);
    return *a.text ? strtod(a.text, NULL) : missing;
}

/* Marks the CPUs whose attribute `name` is far below the highest, and tells whether any is. */
static bool mark_slow_by(struct cpu_list *slow, const char *root, const char *name)
{
    const struct attribute listed = attribute_read("%s/sys/devices/system/cpu/present", root);
    const struct cpu_list present = cpu_list_parse(listed.text);
    double speeds[MAX_CPUS], top = 0;
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++) {
        speeds[cpu] = present.has[cpu] ? cpu_number(root, cpu, name, 0) : 0;
        top = fmax(top, speeds[cpu]);
    }
    bool any = false;
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++) {
        slow->has[cpu] = speeds[cpu] > 0 && speeds[cpu] < SLOW_FRACTION * top;
        any |= slow->has[cpu];
    }
    return any;
}

/* Intel's efficiency and low-power cores are named as such, since their clocks are too close to
 * tell by. Elsewhere the capacity comes first: it also counts how much a core does in a cycle. */
static struct cpu_list slow_cpus(const char *root)
{
    const struct attribute atoms = attribute_read("%s/sys/devices/cpu_atom/cpus", root);
    const struct attribute low = attribute_read("%s/sys/devices/cpu_lowpower/cpus", root);
    const struct cpu_list low_power = cpu_list_parse(low.text);
    struct cpu_list slow = cpu_list_parse(atoms.text);
    if (!*atoms.text && !mark_slow_by(&slow, root, "cpu_capacity"))
        mark_slow_by(&slow, root, "cpufreq/cpuinfo_max_freq");
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++)
        slow.has[cpu] |= low_power.has[cpu];
    return slow;
}

size_t count_fast_cores(const char *root, const struct cpu_list *usable)
{
    const struct cpu_list slow = slow_cpus(root);
    struct cpu_list counted = {0}; /* Each core goes by its first CPU. */
    size_t all = 0, fast = 0;
    for (size_t cpu = 0; cpu < MAX_CPUS; cpu++) {
        if (!usable->has[cpu])
            continue;
        const double first = cpu_number(root, cpu, "topology/thread_siblings_list", -1);
        const size_t core = first >= 0 && first < MAX_CPUS ? (size_t)first : cpu;
        if (counted.has[core])
            continue;
        counted.has[core] = true;
        all++;
        fast += !slow.has[cpu];
    }
    return fast ? fast : all;
}
