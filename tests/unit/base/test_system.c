/* Control groups and CPU topologies of machines that are only described. */
#include "unit.h"

#include <ftw.h>
#include <hwloc.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
    const char *shape, *usable, *property;
    struct {
        const char *cpus, *value;
    } kinds[3]; /* slowest first */
    size_t threads;
};

static size_t threads_on(const struct machine *m)
{
    hwloc_topology_t topology;
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    assert_false(hwloc_topology_init(&topology) ||
                 hwloc_topology_set_synthetic(topology, m->shape) || hwloc_topology_load(topology));
    for (int i = 0; i < 3 && m->kinds[i].cpus; i++) {
        struct hwloc_info_s info = {(char *)m->property, (char *)m->kinds[i].value};
        hwloc_bitmap_list_sscanf(set, m->kinds[i].cpus);
        assert_false(hwloc_cpukinds_register(topology, set, i, 1, &info, 0));
    }
    hwloc_bitmap_list_sscanf(set, m->usable);
    size_t threads = count_fast_cores(topology, set);
    hwloc_bitmap_free(set);
    hwloc_topology_destroy(topology);
    return threads;
}

static void test_fast_physical_cores(void **state)
{
    (void)state;
    static const struct machine machines[] = {
        {"core:8 pu:2", "0-15", .threads = 8},
        {"core:8 pu:2", "0-2", .threads = 2},
        {"core:12 pu:1", "0-11", "CoreType", {{"4-11", "IntelAtom"}, {"0-3", "IntelCore"}}, 4},
        {"core:12 pu:1", "6-11", "CoreType", {{"4-11", "IntelAtom"}, {"0-3", "IntelCore"}}, 6},
        {"core:8 pu:1",
         "0-7",
         "FrequencyMaxMHz",
         {{"0-3", "1800"}, {"4-6", "2400"}, {"7", "2630"}},
         4},
        {"core:8 pu:1", "0-7", "FrequencyMaxMHz", {{"2-7", "4900"}, {"0-1", "5100"}}, 8},
        {"core:10 pu:1", "0-9", "DarwinCompatible", {{"0-1", "icestorm"}, {"2-9", "firestorm"}}, 8},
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
