#include "server/models/reservations.h"

#include <assert.h>

#include "base/os/os.h"
#include "server/models/loading.h"

/* Unless it says otherwise, a static function is called within the models' monitor. */

static void advance(struct reservations *all);

static bool is_holding(const struct reservation *r)
{
    return !r->unload && (r->state == RESERVATION_GRANTED || r->state == RESERVATION_RECALLED);
}

static bool waits_to_hold(const struct reservation *r)
{
    return !r->unload && r->state == RESERVATION_WAITING;
}

static void set_state(struct reservation *r, enum reservation_state state)
{
    r->state = state;
    r->wake(r->user);
}

/* Holding */

static void add_demand(struct reservations *all, const struct reservation *r)
{
    budget_add_demand(&all->models->budget, r->model, r->tokens, r->has_images);
}

static bool would_fit(struct reservations *all, const struct reservation *r)
{
    struct demand before = r->model->demand;
    add_demand(all, r);
    bool fits =
        budget_fits(&all->models->budget) &&
        (r->model->residence != MODEL_UNLOADED || budget_can_load(&all->models->budget, r->model));
    r->model->demand = before;
    return fits;
}

static bool try_to_hold(struct reservations *all, struct reservation *r)
{
    struct model_entry *m = r->model;
    if (m->residence != MODEL_LOADED || m->closing || !would_fit(all, r))
        return false;
    add_demand(all, r);
    m->has_tower |= r->has_images;
    m->used = clock_seconds();
    set_state(r, RESERVATION_GRANTED);
    return true;
}

/* Works out each model's demand and whether it is closing, and answers those who wanted it gone. */
static void take_stock(struct reservations *all)
{
    for (struct model_entry *m = all->models->open; m; m = m->next) {
        m->demand = (struct demand){0};
        m->closing = m->residence == MODEL_LOADED && (m->stale || engine_device_lost(m->weights));
    }
    bool load_wanted = false;
    for (struct reservation *r = all->first; r; r = r->next) {
        bool waits_to_unload = r->unload && r->state == RESERVATION_WAITING;
        if (is_holding(r))
            add_demand(all, r);
        else if (waits_to_unload && r->model->residence == MODEL_UNLOADED)
            set_state(r, RESERVATION_GRANTED);
        else if (waits_to_unload)
            r->model->closing = true;
        load_wanted |= waits_to_hold(r) && r->model == all->moving;
    }
    all->load_wanted = load_wanted;
}

/* Loading and unloading */

static bool is_load_wanted(void *reservations, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return ((struct reservations *)reservations)->load_wanted;
}

/* This runs on the loader, outside the monitor. */
static void move_model(void *reservations)
{
    struct reservations *all = reservations;
    struct trit_progress progress = {is_load_wanted, all};
    if (!all->loading)
        weights_unload(all->models, all->moving);
    else if (!weights_load(all->models, all->moving, progress, &all->load_error))
        all->load_error.status = TRIT_OK;
}

/* All that wait for a model take hold at once, before the next in line can have it unloaded. This
 * is called outside the monitor. */
static void on_model_moved(void *reservations)
{
    struct reservations *all = reservations;
    struct model_entry *m = all->moving;
    bool failed = all->loading && all->load_error.status;
    monitor_enter(&all->models->monitor);
    take_stock(all);
    for (struct reservation *r = all->first; r && all->loading; r = r->next) {
        if (r->model != m || !waits_to_hold(r) || try_to_hold(all, r))
            continue;
        r->error = all->load_error;
        if (failed && r->error.status != TRIT_E_CANCELLED)
            set_state(r, RESERVATION_FAILED);
    }
    monitor_leave(&all->models->monitor);
    all->moving = NULL;
    if (failed || !all->loading)
        models_release(all->models, m);
    advance(all);
}

static void start_moving(struct reservations *all, struct model_entry *m, bool load)
{
    assert(!all->moving);
    if (load) {
        m->users++;
        m->residence = MODEL_LOADING;
        m->used = clock_seconds();
    } else {
        if (engine_device_lost(m->weights))
            all->on_device_lost(all->user, m);
        weights_retire(all->models, m);
    }
    all->moving = m;
    all->load_wanted = all->loading = load;
    all->task = (struct worker_task){.work = move_model, .done = on_model_moved, .user = all};
    int rc = workers_submit(all->loader, &all->task, NULL);
    assert(!rc); /* the loader's thread is kept */
    (void)rc;
}

/* Making way */

/* Of the models in memory but `keep`: an idle one before a busy one, then the least recently used.
 * *count gets how many there are. */
static struct model_entry *next_to_go(const struct reservations *all,
                                      const struct model_entry *keep, size_t *count)
{
    struct model_entry *found = NULL;
    *count = 0;
    for (struct model_entry *m = all->models->open; m; m = m->next) {
        if (m == keep || m->residence == MODEL_UNLOADED)
            continue;
        ++*count;
        bool busy = m->demand.count, found_busy = found && found->demand.count;
        if (!found || (busy == found_busy ? m->used < found->used : found_busy))
            found = m;
    }
    return found;
}

/* Serves the first reservation that cannot take hold. False if it has been refused. Once the other
 * models are gone its own may still be in the way, with a tower that a long prompt has no use for,
 * or a long reply beside which a tower does not fit. */
static bool make_way(struct reservations *all, struct reservation *r)
{
    struct budget *budget = &all->models->budget;
    struct model_entry *m = r->model;
    size_t count;
    struct model_entry *other = next_to_go(all, m, &count);
    if (m->closing || all->moving)
        return true;
    if (count < all->models->settings->max_models && would_fit(all, r)) {
        if (m->residence == MODEL_UNLOADED)
            start_moving(all, m, true);
    } else if (other) {
        other->closing = true;
    } else if ((m->has_tower || m->demand.count) &&
               r->tokens <= budget_room(budget, m, r->has_images)) {
        m->closing = true;
    } else {
        budget_refuse(budget, m, r->tokens, r->has_images, &r->error);
        set_state(r, RESERVATION_FAILED);
        return false;
    }
    return true;
}

/* A reply whose thinking was ended from outside could not be made again, and one that no longer
 * fits even alone could not come back. Those keep their hold. */
static void recall(struct reservations *all, const struct model_entry *m, size_t longer_than)
{
    for (struct reservation *r = all->first; r; r = r->next)
        if (r->model == m && r->state == RESERVATION_GRANTED && r->tokens > longer_than &&
            r->reply && !r->reply->end_thinking &&
            r->tokens <= budget_room(&all->models->budget, m, r->has_images))
            set_state(r, RESERVATION_RECALLED);
}

/* Replies have outgrown the memory, and no model is idle. The model of the oldest reply stays, and
 * the others' replies wait for it. Alone, a model can still give up its tower. */
static void recall_some(struct reservations *all)
{
    const struct model_entry *oldest = NULL, *youngest = NULL;
    for (const struct reservation *r = all->first; r; r = r->next) {
        if (is_holding(r) && !oldest)
            oldest = r->model;
        else if (is_holding(r) && r->model != oldest)
            youngest = r->model;
    }
    if (youngest)
        recall(all, youngest, 0);
    else if (oldest && oldest->has_tower)
        recall(all, oldest, budget_room(&all->models->budget, oldest, true));
}

/* An idle model is not worth setting a request aside for. */
static void unload_one(struct reservations *all)
{
    struct budget *budget = &all->models->budget;
    struct model_entry *m = all->models->open;
    while (m && !(m->closing && m->residence == MODEL_LOADED && !m->demand.count))
        m = m->next;
    size_t count = 1;
    if (!m && !budget_is_ample(budget))
        m = next_to_go(all, NULL, &count);
    if (m && !m->demand.count && (m->closing || count > 1))
        start_moving(all, m, false);
    else if (!budget_fits(budget))
        recall_some(all);
}

/* The models share the machine, so none works ahead while another is wanted. */
static void suspend_idle_work(const struct reservations *all)
{
    for (struct model_entry *m = all->models->open; m; m = m->next) {
        const struct reservation *r = all->first;
        while (r && r->model == m)
            r = r->next;
        if (m->residence == MODEL_LOADED)
            engine_suspend_idle_work(m->weights, r);
    }
}

/* Does whatever the reservations now allow or need. This is called outside the monitor. */
static void advance(struct reservations *all)
{
    assert(on_event_thread());
    monitor_enter(&all->models->monitor);
    take_stock(all);
    bool first_served = false;
    for (struct reservation *r = all->first; r; r = r->next)
        if (waits_to_hold(r) && !try_to_hold(all, r) && !first_served)
            first_served = make_way(all, r);
    if (!all->moving)
        unload_one(all);
    budget_share(&all->models->budget);
    suspend_idle_work(all);
    monitor_leave(&all->models->monitor);
}

/* One reservation */

static struct reservation **link_to(struct reservations *all, const struct reservation *r)
{
    struct reservation **link = &all->first;
    while (*link != r)
        link = &(*link)->next;
    return link;
}

void reservation_join(struct reservations *all, struct reservation *r, size_t tokens)
{
    assert(!r->tokens);
    r->state = RESERVATION_WAITING;
    r->tokens = round_up(max_size(tokens, 1), KV_PAGE);
    r->next = NULL;
    *link_to(all, NULL) = r;
    advance(all);
}

void reservation_grow(struct reservations *all, struct reservation *r, size_t tokens)
{
    assert(is_holding(r));
    if (tokens <= r->tokens)
        return;
    r->tokens = round_up(tokens, KV_PAGE);
    advance(all);
}

void reservation_yield(struct reservations *all, struct reservation *r)
{
    assert(r->state == RESERVATION_RECALLED);
    r->state = RESERVATION_WAITING;
    advance(all);
}

void reservation_leave(struct reservations *all, struct reservation *r)
{
    if (!r->tokens)
        return;
    *link_to(all, r) = r->next;
    r->tokens = 0;
    monitor_enter(&all->models->monitor);
    if (is_holding(r))
        r->model->used = clock_seconds();
    monitor_leave(&all->models->monitor);
    advance(all);
}

/* All of them */

static size_t count_replies(const struct reservations *all, const struct model_entry *m)
{
    size_t count = 0;
    for (const struct reservation *r = all->first; r; r = r->next)
        count += r->model == m && r->reply;
    return count;
}

bool reservations_have_room(const struct reservations *all, const struct model_entry *m)
{
    const struct server_settings *settings = all->models->settings;
    size_t parallel = settings->engine.parallel, waiting = 0;
    monitor_enter(&all->models->monitor);
    for (const struct model_entry *each = all->models->open; each; each = each->next)
        waiting += max_size(count_replies(all, each), parallel) - parallel;
    monitor_leave(&all->models->monitor);
    return count_replies(all, m) < parallel || waiting < settings->max_queue;
}

int reservations_open(struct reservations *all, struct event_base *loop, struct trit_error *err)
{
    return workers_open(&all->loader, loop, 1, 1, err);
}

void reservations_close(struct reservations *all)
{
    assert(!all->first);
    workers_close(all->loader);
    struct models *models = all->models;
    if (all->moving && all->moving->residence == MODEL_UNLOADED)
        models_release(models, all->moving);
    for (struct model_entry *m = models->open, *next; m; m = next) {
        next = m->next;
        if (m->residence != MODEL_LOADED)
            continue;
        weights_retire(models, m);
        weights_unload(models, m);
        models_release(models, m);
    }
}
