/* The thread that writes what the tree has gained to the disk. It works with the turn, in short
 * spells: freely once the model is idle, and between steps if it never is. */
#include <math.h>

#include "base/os/os.h"
#include "engine/core.h"

static const double IDLE = 1, OVERDUE = 30, SPELL = 0.1; /* seconds */

/* In a dense model a leaf stands for all above it. */
static bool wants_saving(const struct engine *e, const struct tree_node *n)
{
    return n->unsaved && (e->model->state_bytes ? n->sequence.state != NULL : !n->child);
}

size_t saver_count_unsaved(struct engine *e)
{
    size_t count = 0;
    for (struct tree_node *n = &e->tree.root; e->disk && (n = tree_next(n));)
        count += wants_saving(e, n);
    return count;
}

/* Of the latest prompt that is unsaved. False if there is none. */
static bool save_some(struct engine *e, double seconds)
{
    struct tree_node *latest = NULL;
    turn_take(e, NULL);
    for (struct tree_node *n = &e->tree.root; (n = tree_next(n));)
        if (wants_saving(e, n) && (!latest || n->used > latest->used))
            latest = n;
    if (latest && disk_save(e->disk, latest, clock_seconds() + seconds))
        latest->unsaved = false;
    turn_give(e);
    return latest;
}

static void *saver_main(void *arg)
{
    struct engine *e = arg;
    double clean = clock_seconds(), last_step = 0;
    monitor_enter(&e->monitor);
    while (!e->closing) {
        const double now = clock_seconds();
        const bool idle = !e->busy && !e->incoming && now > e->step_ended + IDLE;
        clean = e->shown.unsaved ? clean : now;
        if (!e->shown.unsaved || !(idle || (now > clean + OVERDUE && e->step_ended > last_step))) {
            monitor_wait(&e->monitor, e->shown.unsaved ? IDLE / 4 : OVERDUE / 4);
            continue;
        }
        const double seconds = idle ? SPELL : e->step_seconds / 4;
        monitor_leave(&e->monitor);
        save_some(e, seconds);
        monitor_enter(&e->monitor);
        last_step = e->step_ended;
    }
    monitor_leave(&e->monitor);
    while (save_some(e, INFINITY))
        continue;
    return NULL;
}

int saver_start(struct engine *e, struct trit_error *err)
{
    const int failure = thread_start(&e->saver, saver_main, e);
    e->has_saver = !failure;
    return failure ? fail(err, TRIT_E_NOMEM, "cannot start a thread: %s", strerror(failure)) : 0;
}

void saver_stop(struct engine *e)
{
    if (!e->has_saver)
        return;
    monitor_enter(&e->monitor);
    e->closing = true;
    monitor_notify(&e->monitor);
    monitor_leave(&e->monitor);
    thread_join(e->saver);
}
