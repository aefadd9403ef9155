/* Back-end memory that sequences share. Only the thread that runs the model may call any of this.
 *
 * A page has a part on each stage's back end, for that stage's layers. These invariants are
 * asserted:
 *   - A page lives while it has a holder, and only a page with one holder is written.
 *   - Each mark belongs to a holder, so a page has no more marks than holders.
 *   - pool->bytes is the size of all pages, and pool->cached that of those with a mark.
 */
#ifndef TRIT_MODEL_PAGES_H
#define TRIT_MODEL_PAGES_H

#include "compute/backend.h"

/* A model's layers run in at most two stages. The main one has the last layers, the head, the
 * drafter and the vision tower. The front one has any layers before those, and is on the CPU. */
enum { STAGE_FRONT, STAGE_MAIN, MAX_STAGES };

struct page_pool {
    struct backend *backends[MAX_STAGES]; /* They are indexed by stage. */
    uint64_t bytes;                       /* All pages take this, over all stages. */
    uint64_t cached;                      /* The pages that a cache has marked take this. */
};

/* The bytes of a page on each stage. Any of them may be 0. */
struct page_size {
    size_t parts[MAX_STAGES];
};

static inline size_t page_size_total(struct page_size size)
{
    return size.parts[STAGE_FRONT] + size.parts[STAGE_MAIN];
}

struct page {
    struct buffer *buffers[MAX_STAGES]; /* An empty part has NULL. */
    struct page_size size;
    unsigned holders, marks;
};

/* These ignore NULL. */
struct page *page_hold(struct page *page);
void page_drop(struct page_pool *pool, struct page **page);
/* Enters the page in pool->cached, once however often it is marked, or takes a mark back. */
void page_mark(struct page_pool *pool, struct page *page, bool mark);
/* Returns the part of its size that falls to one of the holders that have not marked it. */
size_t page_share(const struct page *page);
struct buffer *page_buffer(const struct page *page, size_t stage);

/* Makes *page the caller's own to write: zeros if it was NULL, and a copy if it was shared. A page
 * of no bytes stays NULL. */
bool page_own(struct page_pool *pool, struct page **page, struct page_size size);
/* Returns the memory that page_own would take. */
size_t page_own_cost(const struct page *page, struct page_size size);

/* The host sees a page as its parts joined, so its layers are in order however they are split. */
void page_read(struct page_pool *pool, const struct page *page, size_t offset, void *to,
               size_t bytes);
void page_write(struct page_pool *pool, struct page *page, size_t offset, const void *from,
                size_t bytes);
/* The two pages have the same size. */
void page_copy(struct page_pool *pool, struct page *to, const struct page *from);

/* A table has a page, or NULL, for each KV_PAGE positions. It starts zeroed. */
struct page_table {
    struct page **pages;
    struct buffer **buffers[MAX_STAGES]; /* These list the pages' parts on each stage. */
    size_t count, capacity;
};

/* These are page_own and its cost for the pages of the positions from `begin` to `end`. */
bool table_own(struct page_pool *pool, struct page_table *t, size_t begin, size_t end,
               struct page_size size);
uint64_t table_own_cost(const struct page_table *t, size_t begin, size_t end,
                        struct page_size size);
/* Makes `to` share the pages of the first `length` positions. After a failure it is unchanged. */
bool table_share(struct page_pool *pool, struct page_table *to, const struct page_table *from,
                 size_t length);
/* Drops the pages that hold no position from `begin` to `end`. */
void table_trim(struct page_pool *pool, struct page_table *t, size_t begin, size_t end);
void table_free(struct page_pool *pool, struct page_table *t);

#endif
