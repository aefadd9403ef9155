/* Recording and submitting. Each dispatch needs all before it; transfers may run together until
 * their ranges meet. Tables gather on the host, and the driver copies them to the device, where the
 * kernels read them faster. */
#include <assert.h>

#include "base/os/os.h"
#include "compute/gpu/gpu.h"

static bool ready_to_record(struct gpu *g)
{
    g->recording.open = true;
    return !g->failure.status;
}

static struct extent extent_at(struct block_place at, size_t bytes)
{
    return (struct extent){at.block->address + at.offset, at.block->address + at.offset + bytes};
}

static bool meets_touched(const struct recording *r, struct extent e)
{
    for (size_t i = 0; i < r->n_touched; i++)
        if (r->touched[i].begin < e.end && e.begin < r->touched[i].end)
            return true;
    return false;
}

/* The rows of a batch are written one by one, and take one entry between them. */
static void touch(struct recording *r, struct extent e)
{
    size_t i = 0;
    while (i < r->n_touched && r->touched[i].end != e.begin)
        i++;
    if (i < r->n_touched)
        r->touched[i].end = e.end;
    else
        r->touched[r->n_touched++] = e;
}

void gpu_transfer(struct gpu *g, struct block_place to, struct block_place from, size_t bytes)
{
    struct recording *r = &g->recording;
    if (!bytes || !ready_to_record(g))
        return;
    const struct extent written = extent_at(to, bytes);
    const struct extent read = from.block ? extent_at(from, bytes) : written;
    const bool waits = r->dispatched || r->n_touched + 2 > MAX_TOUCHED ||
                       meets_touched(r, written) || meets_touched(r, read);
    if (waits)
        r->n_touched = 0;
    r->dispatched = false;
    touch(r, written);
    if (from.block)
        touch(r, read);
    g->driver->copy(g, &(struct transfer){to, from, bytes, waits});
}

static void make_table_room(struct gpu *g, size_t bytes)
{
    if (g->recording.tabled + round_up(bytes, ALIGNMENT) + LAUNCH_TABLE_BYTES > TABLE_BYTES)
        gpu_submit(g);
}

void *gpu_table(struct gpu *g, size_t bytes, device_address *at)
{
    assert(bytes <= TABLE_BYTES / 2);
    make_table_room(g, bytes);
    const size_t offset = take_table_room(g, bytes);
    *at = address_of(g->tables) + offset;
    return g->table_stage->mapped + offset;
}

static bool within_limits(struct gpu *g, const struct dispatch *d)
{
    for (size_t i = 0; i < 3; i++)
        if (!g->failure.status && d->groups[i] > g->most_groups[i])
            error_set(&g->failure, TRIT_E_UNSUPPORTED,
                      "%s: %s needs %zu workgroups, more than the device allows; use a smaller "
                      "batch or --device cpu",
                      g->backend.device, operation_name(d->operation), d->groups[i]);
    return !g->failure.status;
}

static void record_piece(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes)
{
    if (!ready_to_record(g))
        return;
    g->driver->launch(g, d, params, bytes);
    g->recording.dispatches++;
    g->recording.dispatched = true;
    g->recording.work += d->work;
    g->facts.dispatches++;
}

/* How many of a dispatch's workgroups along y, from first_y on, one submission can hold. */
static size_t piece_height(const struct gpu *g, const struct dispatch *d, size_t first_y)
{
    const size_t rest = d->groups[1] - first_y;
    if (!g->driver->takes_pieces || d->work <= g->most_work)
        return rest;
    const size_t fitting = (size_t)((double)d->groups[1] * g->most_work / d->work);
    return min_size(max_size(fitting, 1), rest);
}

/* Each piece after the first starts a submission, and takes the same room for its parameters. */
static void record_in_pieces(struct gpu *g, const struct dispatch *d, const void *params,
                             size_t bytes)
{
    const size_t tabled = g->recording.tabled;
    struct dispatch piece = *d;
    for (piece.first_y = 0; piece.first_y < d->groups[1]; piece.first_y += piece.groups[1]) {
        piece.groups[1] = piece_height(g, d, piece.first_y);
        piece.work = d->work * (double)piece.groups[1] / (double)d->groups[1];
        const double before = g->recording.work;
        if (piece.first_y || (before > 0 && piece.work > 0 && before + piece.work > g->most_work)) {
            gpu_submit(g);
            g->recording.tabled = tabled; /* the dispatch may have a table among these */
        }
        record_piece(g, &piece, params, bytes);
    }
}

/* While a profile is taken each dispatch is submitted alone, and its time includes that. */
void gpu_dispatch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes)
{
    assert(bytes <= MAX_PARAMS_BYTES);
    if (!d->groups[0] || !d->groups[1] || !d->groups[2] || !within_limits(g, d))
        return;
    make_table_room(g, 0); /* which gpu_table has left, if there is a table */
    struct profile *profile = g->backend.profile;
    const double start = profile ? clock_seconds() : 0;
    record_in_pieces(g, d, params, bytes);
    if (profile) {
        gpu_submit(g);
        profile->seconds[d->operation] += clock_seconds() - start;
        profile->calls[d->operation]++;
    }
}

void gpu_submit(struct gpu *g)
{
    if (g->recording.open && !g->failure.status) {
        g->facts.submissions++;
        g->driver->submit(g);
    }
    g->recording = (struct recording){0};
}
