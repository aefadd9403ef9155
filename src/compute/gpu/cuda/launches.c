/* Recording copies and dispatches as a chain of launches, and waiting for them. The first launch of
 * a chain is a copy, whose first range is the tables that the chain's dispatches have added. */
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "compute/gpu/cuda/card.h"

/* The card starts on this many dispatches while the host records the rest. */
enum { HEAD_START = 24 };

/* A kernel that starts early crowds onto the multiprocessors that happen to be free. Past this many
 * multiply-adds, that costs more than the early start gains. */
static const double LONG_WORK = 0x1p31;

/* A step is polled without rest, since waking takes as long as a layer. Longer work is not. */
static const double BUSY_SECONDS = 0.02, REST_SECONDS = 100e-6;
/* A submission takes the slowest card a few seconds. */

static const char COPY[] = "copy_ranges";

static struct launch *last_launch(struct card *c)
{
    return &c->chain.launches[c->chain.count - 1];
}

static struct copy_range *ranges_of(struct card *c, const struct launch *l)
{
    return ((struct copy_params *)(c->chain.params + l->params_offset))->ranges;
}

/* Returns the room for the parameters. Kernels read uploads before they wait for earlier kernels,
 * so nothing overlaps an upload. */
static void *add_launch(struct card *c, struct launch_shape shape, size_t bytes)
{
    struct chain *chain = &c->chain;
    const bool overlaps = c->can_overlap && chain->count && !c->after_upload;
    chain->launches[chain->count++] = (struct launch){shape, overlaps, chain->params_bytes, bytes};
    chain->params_bytes += round_up(bytes, 16);
    c->open_ranges = 0;
    c->after_upload = false;
    return chain->params + last_launch(c)->params_offset;
}

static void add_copy_launch(struct card *c)
{
    const struct launch_shape shape = {COPY, {1, 1, 1}, WORKGROUP, 0};
    memset(add_launch(c, shape, sizeof(struct copy_params)), 0, sizeof(struct copy_params));
}

static void begin_chain(struct card *c)
{
    c->chain.count = c->chain.params_bytes = 0;
    add_copy_launch(c);
    c->open_ranges = 1;
    c->after_upload = true;
}

bool cuda_launches_init(struct card *c)
{
    c->chain.launches = malloc(MAX_LAUNCHES * sizeof *c->chain.launches);
    c->chain.params = malloc((size_t)MAX_LAUNCHES * MAX_PARAMS_BYTES);
    if (!c->chain.launches || !c->chain.params)
        return false;
    begin_chain(c);
    return true;
}

/* The caller has entered the context. */
static void start_recorded(struct card *c)
{
    struct gpu *g = &c->gpu;
    const size_t from = take_unsent_tables(g);
    *ranges_of(c, c->chain.launches) = (struct copy_range){
        address_of(g->tables) + from, g->table_stage->address + from, g->recording.tabled - from};
    /* A fixed number of blocks lets the graph recur as the tables grow. */
    unsigned *blocks = &c->chain.launches->shape.grid[0];
    *blocks = (unsigned)max_size(*blocks, 16);
    cuda_start_chain(c, &c->chain);
    begin_chain(c);
}

static void start_without_waiting(struct card *c)
{
    if (!card_enter(c))
        return;
    start_recorded(c);
    card_leave(c);
}

/* Returns the range of the last launch that now covers the transfer. */
static const struct copy_range *add_range(struct card *c, struct copy_range range, bool waits)
{
    if (!waits && c->open_ranges && range.from) {
        struct copy_range *last = ranges_of(c, last_launch(c)) + c->open_ranges - 1;
        if (last->from && last->to + last->bytes == range.to &&
            last->from + last->bytes == range.from) {
            last->bytes += range.bytes;
            return last;
        }
    }
    if (waits || !c->open_ranges || c->open_ranges == COPY_RANGES)
        add_copy_launch(c);
    struct copy_range *added = ranges_of(c, last_launch(c)) + c->open_ranges++;
    *added = range;
    return added;
}

void cuda_copy(struct gpu *g, const struct transfer *t)
{
    struct card *c = card_of(g);
    if (c->chain.count == MAX_LAUNCHES)
        start_without_waiting(c);
    if (g->failure.status)
        return;
    const struct copy_range wanted = {t->to.block->address + t->to.offset,
                                      t->from.block ? t->from.block->address + t->from.offset : 0,
                                      t->bytes};
    const size_t blocks = ceil_div(add_range(c, wanted, t->waits)->bytes, COPY_BYTES);
    unsigned *grid = last_launch(c)->shape.grid;
    grid[0] = (unsigned)max_size(grid[0], min_size(blocks, COPY_BLOCKS));
    grid[1] = (unsigned)c->open_ranges;
    c->after_upload |= t->from.block && t->from.block->use == MEMORY_UPLOAD;
}

void cuda_launch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes)
{
    struct card *c = card_of(g);
    if (g->recording.dispatches == HEAD_START || c->chain.count == MAX_LAUNCHES)
        start_without_waiting(c);
    if (g->failure.status)
        return;
    memcpy(add_launch(c, cuda_launch_shape(c, d, params), bytes), params, bytes);
    if (d->work > LONG_WORK || d->kernel.name == KERNEL_PRODUCT_TILED)
        last_launch(c)->overlaps = false;
}

static void wait_until_idle(struct card *c)
{
    const double start = clock_seconds();
    CUresult result;
    while ((result = c->cu.cuStreamQuery(c->stream)) == CUDA_ERROR_NOT_READY) {
        const double waited = clock_seconds() - start;
        if (waited > HUNG_SECONDS) {
            c->hung = true;
            result = CUDA_ERROR_LAUNCH_TIMEOUT;
            break;
        }
        if (waited > BUSY_SECONDS)
            os_sleep(REST_SECONDS);
    }
    card_check(c, result, "computing");
}

void cuda_submit(struct gpu *g)
{
    struct card *c = card_of(g);
    if (!card_enter(c))
        return;
    start_recorded(c);
    wait_until_idle(c);
    card_leave(c);
}
