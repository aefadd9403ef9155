/* Pages, and the size of the machine. */
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/os.h"

enum { HUGE_PAGE = 2 << 20 };

size_t os_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static char *map(size_t size)
{
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

/* Small mappings are left to lie side by side, where the kernel counts them as one. */
void *os_pages_map(size_t size)
{
    if (size < HUGE_PAGE)
        return map(size);
    char *wide = map(size + HUGE_PAGE);
    if (!wide)
        return NULL;
    const size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + size, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(wide + lead, size, MADV_HUGEPAGE);
#endif
    return wide + lead;
}

void os_pages_unmap(void *pages, size_t size)
{
    munmap(pages, size);
}

void *os_aligned_alloc(size_t alignment, size_t size)
{
    void *block;
    return posix_memalign(&block, alignment, size) ? NULL : block;
}

void os_aligned_free(void *block)
{
    free(block);
}

double os_physical_memory(void)
{
    return (double)sysconf(_SC_PHYS_PAGES) * (double)os_page_size();
}

size_t os_online_cpus(void)
{
    return (size_t)fmax(1, (double)sysconf(_SC_NPROCESSORS_ONLN));
}
