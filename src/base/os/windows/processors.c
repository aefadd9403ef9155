/* The processors, and how busy they are. */
#include "base/os/windows/win32.h"

size_t os_online_cpus(void)
{
    return max_size(1, GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

/* A machine of over 64 CPUs has several groups, and Windows 10 keeps a process within one. */
static GROUP_AFFINITY own_cpus(void)
{
    GROUP_AFFINITY own = {0};
    GetThreadGroupAffinity(GetCurrentThread(), &own);
    return own;
}

size_t os_allowed_cpus(void)
{
    return (size_t)__builtin_popcountll(own_cpus().Mask);
}

/* `list` holds a record for each physical core. The faster a core is, the higher is its class. */
static size_t count_fastest(const char *list, size_t size, GROUP_AFFINITY allowed)
{
    size_t count = 0;
    BYTE top = 0;
    for (size_t at = 0; at < size;) {
        const SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX *record = (const void *)(list + at);
        const PROCESSOR_RELATIONSHIP *core = &record->Processor;
        at += record->Size;
        if (core->GroupMask->Group != allowed.Group || !(core->GroupMask->Mask & allowed.Mask) ||
            core->EfficiencyClass < top)
            continue;
        count = core->EfficiencyClass > top ? 1 : count + 1;
        top = core->EfficiencyClass;
    }
    return count;
}

size_t os_fast_cores(void)
{
    DWORD size = 0;
    GetLogicalProcessorInformationEx(RelationProcessorCore, NULL, &size);
    void *list = size ? malloc(size) : NULL;
    const size_t count =
        list && GetLogicalProcessorInformationEx(RelationProcessorCore, list, &size)
            ? count_fastest(list, size, own_cpus())
            : 0;
    free(list);
    return count;
}

static double seconds_of(FILETIME time)
{
    return 1e-7 * (double)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime);
}

/* The kernel's time includes that of idling. */
double os_work_seconds(void)
{
    FILETIME idle, kernel, user;
    if (!GetSystemTimes(&idle, &kernel, &user))
        return -1;
    return seconds_of(kernel) - seconds_of(idle) + seconds_of(user);
}

/* Windows keeps no such average. */
double os_load(void)
{
    return 0;
}

/* A GPU's driver is what installs either library. */
bool os_may_have_gpu(void)
{
    static const wchar_t *const libraries[] = {L"nvcuda.dll", L"vulkan-1.dll"};
    wchar_t folder[MAX_PATH] = {0};
    GetSystemDirectoryW(folder, COUNT_OF(folder));
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (SearchPathW(folder, libraries[i], NULL, 0, NULL, NULL))
            return true;
    return false;
}
