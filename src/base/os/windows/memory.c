/* Pages, and the memory of the machine. */
#include <malloc.h>
#include <math.h>

#include "base/os/windows/win32.h"

#include <psapi.h>

size_t os_page_size(void)
{
    SYSTEM_INFO info;
    GetSystemInfo(&info);
    return info.dwPageSize;
}

/* Large pages need a privilege that users lack, and are taken at once and never swapped. */
void *os_pages_map(size_t size)
{
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void os_pages_unmap(void *pages, size_t size)
{
    (void)size;
    VirtualFree(pages, 0, MEM_RELEASE);
}

void *os_aligned_alloc(size_t alignment, size_t size)
{
    return _aligned_malloc(size, alignment);
}

void os_aligned_free(void *block)
{
    _aligned_free(block);
}

void os_trim_memory(void)
{
    HeapCompact(GetProcessHeap(), 0);
}

void os_keep_heap_small(void)
{
}

static MEMORYSTATUSEX memory_status(void)
{
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    return status;
}

double os_physical_memory(void)
{
    return (double)memory_status().ullTotalPhys;
}

double os_free_memory(void)
{
    return (double)memory_status().ullAvailPhys;
}

static PROCESS_MEMORY_COUNTERS own_memory(void)
{
    PROCESS_MEMORY_COUNTERS counters = {0};
    K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return counters;
}

uint64_t os_peak_memory(void)
{
    return own_memory().PeakWorkingSetSize;
}

/* A container is a job, whose rate counts hundredths of a percent of the whole machine. */
struct os_quota os_quota(void)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {0};
    QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL);
    QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate, NULL);
    const DWORD limits = job.BasicLimitInformation.LimitFlags;
    const double memory =
        fmin(limits & JOB_OBJECT_LIMIT_JOB_MEMORY ? (double)job.JobMemoryLimit : INFINITY,
             limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY ? (double)job.ProcessMemoryLimit : INFINITY);
    return (struct os_quota){
        .cpus = rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP
                    ? rate.CpuRate * 1e-4 * (double)os_online_cpus()
                    : INFINITY,
        .memory = memory,
        .memory_left = fmax(0, memory - (double)own_memory().PagefileUsage),
    };
}
