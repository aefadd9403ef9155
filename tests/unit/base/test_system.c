/* Control groups and CPU topologies of machines that are only described. */
#include "unit.h"

#include <ftw.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os/linux/sysfs.h"
#include "base/system.h"

static void put(const char *root, const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *f = fopen(path, "w");
    assert_true(f && fputs(text, f) >= 0 && !fclose(f));
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
    (void)st, (void)type, (void)where;
    return remove(path);
}

static void test_cgroup_limits(void **state)
{
    (void)state;
    char root[] = "/tmp/trit-cgroup-XXXXXX";
    assert_non_null(mkdtemp(root));
    assert_true(isinf(cgroup_limits(root).cpus) && isinf(cgroup_limits(root).memory));

    put(root, "proc/self/cgroup", "0::/pod/job\n");
    put(root, "sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
    put(root, "sys/fs/cgroup/pod/memory.max", "max\n");
    put(root, "sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
    put(root, "sys/fs/cgroup/pod/job/memory.max", "8589934592\n");
    assert_true(cgroup_limits(root).cpus == 2.5 && cgroup_limits(root).memory == 0x1p33);
    put(root, "sys/fs/cgroup/pod/job/memory.current", "5000\n");
    put(root, "sys/fs/cgroup/pod/job/memory.stat", "anon 9\ninactive_file 300\nactive_file 700\n");
    assert_true(cgroup_limits(root).memory_left == 0x1p33 - 4000);
    put(root, "sys/fs/cgroup/pod/job/memory.high", "max\n");
    assert_true(cgroup_limits(root).memory == 0x1p33);
    put(root, "sys/fs/cgroup/pod/job/memory.high", "1073741824\n");
    assert_true(cgroup_limits(root).memory == 0x1p30);
    assert_true(cgroup_limits(root).memory_left == 0x1p30 - 4000);
    put(root, "sys/fs/cgroup/pod/job/memory.high", "17179869184\n");
    assert_true(cgroup_limits(root).memory == 0x1p33);

    /* Version 1 in a container, whose own group is mounted as the root. */
    put(root, "proc/self/cgroup", "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n");
    put(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "150000\n");
    put(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    put(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "1048576\n");
    assert_true(cgroup_limits(root).cpus == 3 && cgroup_limits(root).memory == 0x1p20);
    put(root, "sys/fs/cgroup/memory/memory.usage_in_bytes", "5000\n");
    put(root, "sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n");
    assert_true(cgroup_limits(root).memory_left == 0x1p20 - 4700);
    put(root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_true(isinf(cgroup_limits(root).cpus));
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct machine {
    size_t cpus, cores; /* CPU n is in core n % cores; 0 cores: /sys does not say */
    const char *usable;
    size_t threads;
    const char *atoms, *attribute;
    struct {
        const char *cpus, *value, *capacity;
    } kinds[3];
    const char *low_power;
};

static void put_for_cpu(const char *root, size_t cpu, const char *name, const char *text)
{
    char path[128];
    snprintf(path, sizeof path, "sys/devices/system/cpu/cpu%zu/%s", cpu, name);
    put(root, path, text);
}

static size_t threads_on(const struct machine *m)
{
    char root[] = "/tmp/trit-cores-XXXXXX", text[64];
    assert_non_null(mkdtemp(root));
    snprintf(text, sizeof text, "0-%zu\n", m->cpus - 1);
    put(root, "sys/devices/system/cpu/present", text);
    if (m->low_power)
        put(root, "sys/devices/cpu_lowpower/cpus", m->low_power);
    if (m->atoms)
        put(root, "sys/devices/cpu_atom/cpus", m->atoms);
    for (size_t cpu = 0; m->cores && cpu < m->cpus; cpu++) {
        const size_t first = cpu % m->cores, second = first + m->cores;
        snprintf(text, sizeof text, second < m->cpus ? "%zu,%zu\n" : "%zu\n", first, second);
        put_for_cpu(root, cpu, "topology/thread_siblings_list", text);
        for (size_t i = 0; i < COUNT_OF(m->kinds) && m->kinds[i].cpus; i++)
            if (cpu_list_parse(m->kinds[i].cpus).has[cpu]) {
                put_for_cpu(root, cpu, m->attribute, m->kinds[i].value);
                if (m->kinds[i].capacity)
                    put_for_cpu(root, cpu, "cpu_capacity", m->kinds[i].capacity);
            }
    }
    const struct cpu_list usable = cpu_list_parse(m->usable);
    const size_t threads = count_fast_cores(root, &usable);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return threads;
}

static void test_fast_physical_cores(void **state)
{
    (void)state;
    static const char CLOCK[] = "cpufreq/cpuinfo_max_freq";
    static const struct machine machines[] = {
        {16, 8, "0-15", .threads = 8},
        {16, 8, "0-1,8", .threads = 2},
        {16, 8, "9,10,2000-4000", .threads = 2},
        {4, 0, "0-2", .threads = 3},
        {16, 12, "0-15", 4, "4-11\n", CLOCK,
         .kinds = {{"4-11", "3800000", NULL}, {"0-3,12-15", "4900000", NULL}}},
        {16, 12, "6-11", 6, .atoms = "4-11\n"},
        {8, 8, "0-7", 4, NULL, CLOCK,
         .kinds = {{"0-3", "1800000", NULL}, {"4-6", "2400000", NULL}, {"7", "2630000", NULL}}},
        {8, 8, "0-6", 3, NULL, CLOCK,
         .kinds = {{"0-3", "1800000", NULL}, {"4-6", "2400000", NULL}, {"7", "2630000", NULL}}},
        {8, 8, "0-7", 8, NULL, CLOCK,
         .kinds = {{"2-7", "4900000", NULL}, {"0-1", "5100000", NULL}}},
        {10, 10, "0-9", 8, NULL, "cpu_capacity",
         .kinds = {{"0-1", "485", NULL}, {"2-9", "1024", NULL}}},
        /* These are an RK3588, an Arrow Lake-H, and a machine whose capacities say nothing. */
        {8, 8, "0-7", 4, NULL, CLOCK,
         .kinds = {{"0-3", "1800000", "414"}, {"4-7", "2400000", "1024"}}},
        {16, 16, "0-15", 6, "6-13\n", .low_power = "14-15\n"},
        {8, 8, "0-7", 4, NULL, CLOCK,
         .kinds = {{"0-3", "1000000", "1024"}, {"4-7", "2400000", "1024"}}},
    };
    for (size_t i = 0; i < COUNT_OF(machines); i++)
        assert_int_equal(threads_on(&machines[i]), machines[i].threads);
}

static void test_affinity_limits_the_default(void **state)
{
    (void)state;
    cpu_set_t before, one;
    assert_false(sched_getaffinity(0, sizeof before, &before));
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_false(sched_setaffinity(0, sizeof one, &one));
    assert_int_equal(default_threads(), 1);
    assert_false(sched_setaffinity(0, sizeof before, &before));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cgroup_limits),
        cmocka_unit_test(test_fast_physical_cores),
        cmocka_unit_test(test_affinity_limits_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
