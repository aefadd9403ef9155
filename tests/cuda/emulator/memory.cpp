/* Memory of the card, and memory of the host that the card can reach. An allocation starts out
 * poisoned, and ends as close before an unmapped range as its alignment allows. */
#include <cstring>
#include <sys/mman.h>

#include "driver.h"

namespace emulator
{

constexpr size_t page_bytes = 4096, guard_bytes = 2 << 20, alignment = 256;

struct allocation {
    uintptr_t start;
    size_t bytes;
    char *pages;
    size_t page_span;
    bool on_host, reachable;
};

static std::vector<allocation> allocations;
static size_t used_bytes;

static size_t round_up(size_t n, size_t multiple)
{
    return (n + multiple - 1) / multiple * multiple;
}

static const allocation *find(uintptr_t address, size_t bytes)
{
    for (const allocation &a : allocations)
        if (address - a.start <= a.bytes && bytes <= a.bytes - (address - a.start))
            return &a;
    return nullptr;
}

void check_global(uint64_t address, size_t bytes)
{
    const allocation *a = find(address, bytes);
    const bool absent = !address && !bytes; /* such as a bias that a product does not have */
    if (!absent && (!a || !a->reachable))
        fail_kernel("%zu bytes at %#zx are in no allocation", bytes, address);
}

static void protect_device_memory(int protection)
{
    for (const allocation &a : allocations)
        if (!a.on_host)
            mprotect(a.pages, a.page_span, protection);
}

memory_access::memory_access()
{
    protect_device_memory(PROT_READ | PROT_WRITE);
}

memory_access::~memory_access()
{
    protect_device_memory(PROT_NONE);
}

static CUresult allocate(uintptr_t &start, size_t bytes, bool on_host, bool reachable)
{
    if (!bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation has no bytes");
    if (has_fault("out_of_memory") || bytes > memory_bytes - (on_host ? 0 : used_bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    const size_t span = round_up(bytes, page_bytes);
    void *room =
        mmap(nullptr, span + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    char *pages = static_cast<char *>(room) + guard_bytes;
    if (mprotect(pages, span, PROT_READ | PROT_WRITE)) {
        munmap(room, span + 2 * guard_bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    madvise(pages, span, MADV_HUGEPAGE); /* which makes protecting them at every wait cheap */
    memset(pages, poison, span);
    if (!on_host) {
        mprotect(pages, span, PROT_NONE);
        used_bytes += bytes;
    }
    start = reinterpret_cast<uintptr_t>(pages) + span - round_up(bytes, alignment);
    allocations.push_back({start, bytes, pages, span, on_host, reachable});
    counts.objects++;
    return CUDA_SUCCESS;
}

static CUresult release(uintptr_t start, bool on_host)
{
    if (const CUresult result = finish_streams())
        return result;
    const allocation *a = find(start, 0);
    if (!a || a->start != start || a->on_host != on_host)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%#zx is freed but was not allocated", start);
    munmap(a->pages - guard_bytes, a->page_span + 2 * guard_bytes);
    used_bytes -= on_host ? 0 : a->bytes;
    allocations.erase(allocations.begin() + (a - allocations.data()));
    counts.objects--;
    return CUDA_SUCCESS;
}

} // namespace emulator

using namespace emulator;

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    ENTER_CONTEXT();
    *available = memory_bytes - used_bytes;
    *total = memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes)
{
    ENTER_CONTEXT();
    uintptr_t start = 0;
    const CUresult result = allocate(start, bytes, false, true);
    *address = start;
    return result;
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER_CONTEXT();
    return release(address, false);
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    ENTER_CONTEXT();
    uintptr_t start = 0;
    const CUresult result = allocate(start, bytes, true, flags & CU_MEMHOSTALLOC_DEVICEMAP);
    *memory = reinterpret_cast<void *>(start);
    return result;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *memory, unsigned flags)
{
    ENTER_CONTEXT();
    const allocation *a = find(reinterpret_cast<uintptr_t>(memory), 1);
    if (flags || !a || !a->on_host || !a->reachable)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%p is not mapped for the device", memory);
    *address = reinterpret_cast<uintptr_t>(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory)
{
    ENTER_CONTEXT();
    return release(reinterpret_cast<uintptr_t>(memory), true);
}
