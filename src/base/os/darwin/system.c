/* What os.h needs beyond POSIX, on macOS. */
#include <mach-o/dyld.h>
#include <mach/mach.h>
#include <malloc/malloc.h>
#include <math.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include "base/os/posix/posix.h"

int os_random(void *out, size_t size, struct trit_error *err)
{
    (void)err;
    arc4random_buf(out, size);
    return 0;
}

char *os_program(void)
{
    uint32_t size = 0;
    _NSGetExecutablePath(NULL, &size);
    char *path = malloc(size);
    if (path)
        _NSGetExecutablePath(path, &size);
    return path;
}

/* The roots are in the keychain, where the system's libcurl finds them. */
const char *os_root_certificates(void)
{
    return NULL;
}

struct os_quota os_quota(void)
{
    return (struct os_quota){INFINITY, INFINITY, INFINITY};
}

bool os_may_have_gpu(void)
{
    return true;
}

size_t os_allowed_cpus(void)
{
    return 0;
}

static size_t sysctl_count(const char *name)
{
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) || value < 0 ? 0 : (size_t)value;
}

/* Level 0 is the fastest. Before macOS 12 there are no levels. */
size_t os_fast_cores(void)
{
    const size_t fast = sysctl_count("hw.perflevel0.physicalcpu");
    return fast ? fast : sysctl_count("hw.physicalcpu");
}

/* `count` is the size of *out, in integers. */
static bool ask_host(host_flavor_t question, void *out, mach_msg_type_number_t count)
{
    const host_t host = mach_host_self();
    const kern_return_t result = host_statistics64(host, question, out, &count);
    mach_port_deallocate(mach_task_self(), host);
    return result == KERN_SUCCESS;
}

/* Pages of files and purgeable ones can be had back. Speculative ones count as both free and of
 * files. */
double os_free_memory(void)
{
    vm_statistics64_data_t vm;
    if (!ask_host(HOST_VM_INFO64, &vm, HOST_VM_INFO64_COUNT))
        return INFINITY;
    const double pages =
        (double)vm.free_count - vm.speculative_count + vm.external_page_count + vm.purgeable_count;
    return pages * (double)vm_kernel_page_size;
}

uint64_t os_peak_memory(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) ? 0 : (uint64_t)usage.ru_maxrss;
}

void os_trim_memory(void)
{
    malloc_zone_pressure_relief(NULL, 0);
}

void os_keep_heap_small(void)
{
}

double os_work_seconds(void)
{
    host_cpu_load_info_data_t load;
    if (!ask_host(HOST_CPU_LOAD_INFO, &load, HOST_CPU_LOAD_INFO_COUNT))
        return -1;
    const double ticks = (double)load.cpu_ticks[CPU_STATE_USER] + load.cpu_ticks[CPU_STATE_NICE] +
                         load.cpu_ticks[CPU_STATE_SYSTEM];
    return ticks / (double)sysconf(_SC_CLK_TCK);
}

double os_load(void)
{
    double load;
    return getloadavg(&load, 1) == 1 ? load : 0;
}

int memory_file_create(void)
{
    return -1;
}

int nameless_create(const char *folder, mode_t mode)
{
    (void)folder, (void)mode;
    return -1;
}

int nameless_link(int fd, const char *path)
{
    (void)fd, (void)path;
    return ENOTSUP;
}
