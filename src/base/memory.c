#include "base/memory.h"

#include <stdalign.h>
#include <string.h>

#include "base/os/os.h"

enum { LINE = 64, HUGE_PAGE = 2 << 20, MAX_RUN = 128 << 20 };

/* malloc() would keep the freed pages of a KV cache, in an arena for each thread, where no limit
 * counts them. So all but small blocks are mapped. AddressSanitizer guards only the heap. */
#ifdef __SANITIZE_ADDRESS__
static const size_t MAP_THRESHOLD = (size_t)64 << 20;
#else
static const size_t MAP_THRESHOLD = (size_t)16 << 10;
#endif

/* The line before each block holds the size of its mapping, or 0 if it is on the heap. */

void *block_alloc(size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size_t mapped = size < MAP_THRESHOLD ? 0 : round_up(size + LINE, os_page_size());
    void *start = mapped ? os_pages_map(mapped) : os_aligned_alloc(LINE, size + LINE);
    if (!start)
        return NULL;
    if (!mapped)
        memset(start, 0, size + LINE);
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
        os_pages_unmap(start, mapped);
    else
        os_aligned_free(start);
}

struct heap_run {
    alignas(LINE) struct heap_run *previous;
    size_t used, size; /* These count the bytes that follow. */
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
