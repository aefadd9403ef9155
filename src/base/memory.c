#include "base/memory.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/common.h"

enum { LINE = 64, HUGE_PAGE = 2 << 20, MAX_RUN = 128 << 20 };

/* AddressSanitizer guards only the heap. */
#ifdef __SANITIZE_ADDRESS__
static const size_t MAP_THRESHOLD = (size_t)64 << 20;
#else
static const size_t MAP_THRESHOLD = (size_t)256 << 10;
#endif

/* The line before each block holds the size of its mapping, or 0 if it is on the heap. */

static char *map_aligned(size_t size)
{
    char *wide =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)wide % HUGE_PAGE;
    if (lead)
        munmap(wide, lead);
    munmap(wide + lead + size, HUGE_PAGE - lead);
#ifdef MADV_HUGEPAGE
    madvise(wide + lead, size, MADV_HUGEPAGE);
#endif
    return wide + lead;
}

void *block_alloc(size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size_t mapped = size < MAP_THRESHOLD ? 0 : round_up(size + LINE, (size_t)sysconf(_SC_PAGESIZE));
    void *start = NULL;
    if (mapped)
        start = map_aligned(mapped);
    else if (!posix_memalign(&start, LINE, size + LINE))
        memset(start, 0, size + LINE);
    if (!start)
        return NULL;
    memcpy(start, &mapped, sizeof mapped);
    return (char *)start + LINE;
}

void block_free(void *block)
{
    if (!block)
        return;
    char *start = (char *)block - LINE;
    size_t mapped;
    memcpy(&mapped, start, sizeof mapped);
    if (mapped)
        munmap(start, mapped);
    else
        free(start);
}

struct heap_run {
    alignas(LINE) struct heap_run *previous;
    size_t used, size; /* of the bytes that follow */
};

void *heap_alloc(struct heap *heap, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = round_up(size, LINE);
    struct heap_run *run = heap->last;
    if (!run || size > run->size - run->used) {
        const size_t headers = LINE + sizeof *run,
                     grown = run ? min_size(4 * run->size, MAX_RUN) : 0;
        const size_t room = round_up(max_size(size + headers, grown), HUGE_PAGE) - headers;
        run = block_alloc(sizeof *run + room);
        if (!run)
            return NULL;
        *run = (struct heap_run){heap->last, 0, room};
        heap->last = run;
    }
    run->used += size;
    return (char *)(run + 1) + run->used - size;
}

void heap_free(struct heap *heap)
{
    for (struct heap_run *run; (run = heap->last);) {
        heap->last = run->previous;
        block_free(run);
    }
}
