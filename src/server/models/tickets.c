/* Which requests hold which model, and which model makes way. A ticket whose model is at hand takes
 * hold at once. The others are served in order of arrival, and only the first of them loads. */
#include "base/os/os.h"
#include "server/models/models.h"

static const double HANG_UP_POLL = 0.1; /* seconds; any other change wakes the waiters at once */

/* The static functions are called within the monitor. */

static int wait_for_change(struct models *all, struct trit_progress presence,
                           struct trit_error *err)
{
    if (!presence.report(presence.user, 0, 0))
        return fail(err, TRIT_E_CANCELLED, "the client left");
    monitor_wait(&all->monitor, HANG_UP_POLL);
    return 0;
}

static bool is_held(const struct models *all, const struct model_entry *m)
{
    for (const struct ticket *t = all->tickets; t; t = t->next)
        if (t->model == m && t->holding)
            return true;
    return false;
}

/* Making way */

/* Of the models in memory but `keep`: an idle one before a busy one, then the least recently used.
 * *count gets how many there are. */
static struct model_entry *next_to_go(const struct models *all, const struct model_entry *keep,
                                      size_t *count)
{
    struct model_entry *found = NULL;
    bool found_busy = false;
    *count = 0;
    for (struct model_entry *m = all->open; m; m = m->next) {
        if (m == keep || m->residence == MODEL_UNLOADED)
            continue;
        ++*count;
        bool busy = m->residence == MODEL_LOADING || is_held(all, m);
        if (!found || (busy == found_busy ? m->used < found->used : found_busy)) {
            found = m;
            found_busy = busy;
        }
    }
    return found;
}

static int retire(struct models *all, struct model_entry *m, struct trit_progress presence,
                  struct trit_error *err)
{
    int rc = 0;
    m->users++;
    m->closing++;
    while (!rc && m->residence != MODEL_UNLOADED) {
        if (m->residence == MODEL_LOADED && !is_held(all, m))
            weights_unload(all, m);
        else
            rc = wait_for_change(all, presence, err);
    }
    m->closing--;
    monitor_notify(&all->monitor);
    monitor_leave(&all->monitor);
    models_release(all, m);
    monitor_enter(&all->monitor);
    return rc;
}

/* Retires other models until the ticket fits; TRIT_E_NOMEM, with no message, if it never does. */
static int make_way(struct models *all, const struct ticket *t, struct trit_progress presence,
                    struct trit_error *err)
{
    int rc = 0;
    while (!rc) {
        size_t count;
        struct model_entry *other = next_to_go(all, t->model, &count);
        if (count < all->settings->max_models && budget_fits(all, t))
            break;
        rc = other ? retire(all, other, presence, err) : TRIT_E_NOMEM;
    }
    return rc;
}

/* An idle model is not worth setting a request aside for. */
static void unload_idle_if_short(struct models *all, const struct model_entry *keep)
{
    size_t count;
    for (struct model_entry *m; (m = next_to_go(all, keep, &count)); weights_unload(all, m))
        if (budget_is_ample(all) || m->residence != MODEL_LOADED || is_held(all, m))
            break;
}

/* Holding */

static bool try_to_hold(struct models *all, struct ticket *t)
{
    struct model_entry *m = t->model;
    if (!t->holding && m->residence == MODEL_LOADED && !m->closing && budget_fits(all, t)) {
        t->holding = true;
        m->has_tower |= t->has_images;
        m->used = clock_seconds();
    }
    return t->holding;
}

static bool has_turn(const struct models *all, const struct ticket *t)
{
    const struct ticket *first = all->tickets;
    while (first->holding)
        first = first->next;
    return first == t && !t->model->closing && t->model->residence != MODEL_UNLOADING;
}

/* Once the other models are gone. The ticket's own may still be in the way, with a tower that a
 * long prompt has no use for, or a long reply beside which a tower does not fit. */
static int start_afresh(struct models *all, const struct ticket *t, struct trit_progress presence,
                        struct trit_error *err)
{
    struct model_entry *m = t->model;
    bool in_the_way = m->has_tower || is_held(all, m);
    monitor_leave(&all->monitor);
    int rc = in_the_way && t->reserved <= budget_room(all, m, t->has_images)
                 ? 0
                 : budget_refuse(all, m, t->reserved, t->has_images, err);
    monitor_enter(&all->monitor);
    return rc ? rc : retire(all, m, presence, err);
}

/* All that wait for the model take hold with the first, before the next in line can retire it. */
static int take_turn(struct models *all, struct ticket *t, struct trit_progress presence,
                     struct trit_error *err)
{
    struct model_entry *m = t->model;
    int rc = make_way(all, t, presence, err);
    if (rc == TRIT_E_NOMEM)
        return start_afresh(all, t, presence, err);
    if (!rc && m->residence == MODEL_UNLOADED)
        rc = weights_load(all, m, presence, err);
    for (struct ticket *other = t; !rc && other; other = other->next)
        if (other->model == m)
            try_to_hold(all, other);
    return rc;
}

int ticket_hold(struct models *all, struct ticket *t, struct trit_progress presence,
                struct trit_error *err)
{
    int rc = 0;
    monitor_enter(&all->monitor);
    while (!rc && !try_to_hold(all, t))
        rc = has_turn(all, t) ? take_turn(all, t, presence, err)
                              : wait_for_change(all, presence, err);
    monitor_notify(&all->monitor);
    if (!rc) {
        unload_idle_if_short(all, t->model);
        budget_share(all);
    }
    monitor_leave(&all->monitor);
    return rc;
}

/* The replies of two models must not wait for each other, so those of the second go without. */
static bool wait_for_room(struct models *all, const struct ticket *t, struct trit_progress presence)
{
    if (all->n_starved && all->starved != t->model)
        return false;
    all->starved = t->model;
    all->n_starved++;
    int rc = make_way(all, t, presence, NULL);
    all->n_starved--;
    return !rc;
}

bool ticket_grow(struct models *all, struct ticket *t, size_t tokens, struct trit_progress presence)
{
    size_t before = t->reserved;
    if (tokens <= before)
        return true;
    monitor_enter(&all->monitor);
    t->reserved = round_up(tokens, KV_PAGE);
    unload_idle_if_short(all, t->model);
    bool grown = budget_fits(all, t) || wait_for_room(all, t, presence);
    if (!grown)
        t->reserved = before;
    budget_share(all);
    monitor_leave(&all->monitor);
    return grown;
}

/* The list */

static struct ticket **link_to(struct models *all, const struct ticket *t)
{
    struct ticket **link = &all->tickets;
    while (*link != t)
        link = &(*link)->next;
    return link;
}

static size_t count_replies(const struct models *all, const struct model_entry *m)
{
    size_t count = 0;
    for (const struct ticket *t = all->tickets; t; t = t->next)
        count += t->model == m && t->id;
    return count;
}

static bool queue_has_room(const struct models *all, const struct model_entry *m)
{
    size_t parallel = all->settings->engine.parallel, waiting = 0;
    for (const struct model_entry *each = all->open; each; each = each->next)
        waiting += max_size(count_replies(all, each), parallel) - parallel;
    return count_replies(all, m) < parallel || waiting < all->settings->max_queue;
}

bool ticket_join(struct models *all, struct ticket *t)
{
    t->reserved = round_up(max_size(t->prompt_tokens, 1), KV_PAGE);
    monitor_enter(&all->monitor);
    bool room = !t->id || queue_has_room(all, t->model);
    if (room)
        *link_to(all, NULL) = t;
    monitor_leave(&all->monitor);
    return room;
}

void ticket_leave(struct models *all, struct ticket *t)
{
    monitor_enter(&all->monitor);
    *link_to(all, t) = t->next;
    if (t->holding)
        t->model->used = clock_seconds();
    budget_share(all);
    monitor_notify(&all->monitor);
    monitor_leave(&all->monitor);
}

bool tickets_end_thinking(struct models *all, const char *id)
{
    monitor_enter(&all->monitor);
    struct ticket *t = all->tickets;
    while (t && !(t->id && !strcmp(t->id, id)))
        t = t->next;
    if (t)
        t->end_thinking = true;
    monitor_leave(&all->monitor);
    return t;
}

/* On command */

int models_load(struct models *all, struct model_entry *m, struct trit_progress presence,
                struct trit_error *err)
{
    struct ticket t = {.model = m};
    ticket_join(all, &t);
    int rc = ticket_hold(all, &t, presence, err);
    ticket_leave(all, &t);
    return rc;
}

int models_unload(struct models *all, struct model_entry *m, struct trit_progress presence,
                  struct trit_error *err)
{
    monitor_enter(&all->monitor);
    int rc = retire(all, m, presence, err);
    budget_share(all);
    monitor_leave(&all->monitor);
    return rc;
}

void models_unload_all(struct models *all)
{
    size_t count;
    monitor_enter(&all->monitor);
    for (struct model_entry *m; (m = next_to_go(all, NULL, &count));)
        weights_unload(all, m);
    monitor_leave(&all->monitor);
}
