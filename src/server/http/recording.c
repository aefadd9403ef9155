#include "server/http/recording.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/os/os.h"

enum { READ_BYTES = 64 << 10 };
static const double READ_SECONDS = 0.1;

struct recording {
    struct recordings *all;
    struct recording *newer;
    char id[MAX_RECORDING_ID + 1];
    struct bytes data;
    size_t followers, listeners; /* the listeners are the followers and the writer's client */
    double window, last_heard;
    bool writing, stopped, given_up;
};

/* The list. The caller holds the monitor. */

static struct recording *find(const struct recordings *all, const char *id)
{
    struct recording *r = all->oldest;
    while (r && strcmp(r->id, id) != 0)
        r = r->newer;
    return r;
}

static void forget_data(struct recording *r)
{
    r->all->bytes -= r->data.size;
    bytes_free(&r->data);
}

static bool evict_oldest(struct recordings *all)
{
    struct recording **link = &all->oldest;
    while (*link && ((*link)->writing || (*link)->followers))
        link = &(*link)->newer;
    struct recording *r = *link;
    if (!r)
        return false;
    *link = r->newer;
    all->count--;
    forget_data(r);
    free(r);
    return true;
}

static struct recording *add(struct recordings *all, const char *id)
{
    if (all->count >= MAX_RECORDINGS)
        evict_oldest(all); /* those in use are bounded by the threads at work */
    struct recording *r = calloc(1, sizeof *r), **link = &all->oldest;
    if (!r)
        return NULL;
    r->all = all;
    snprintf(r->id, sizeof r->id, "%s", id);
    while (*link)
        link = &(*link)->newer;
    *link = r;
    all->count++;
    return r;
}

/* A follower that is behind still gets what was written before the stop. */
static void tidy(struct recording *r)
{
    if (r->stopped && !r->followers)
        forget_data(r);
    monitor_notify(&r->all->monitor);
}

/* All of them */

void recordings_free(struct recordings *all)
{
    while (evict_oldest(all))
        continue;
    monitor_destroy(&all->monitor);
}

void recordings_close(struct recordings *all)
{
    monitor_enter(&all->monitor);
    all->closing = true;
    monitor_leave(&all->monitor);
}

int recording_check_id(const char *id, const char *field, struct trit_error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    size_t size = id ? strspn(id, allowed) : 0;
    if (size < MIN_RECORDING_ID || size > MAX_RECORDING_ID || id[size])
        return fail(err, TRIT_E_ARGUMENT, "%s: must be %d to %d random letters, digits, - or _",
                    field, MIN_RECORDING_ID, MAX_RECORDING_ID);
    return 0;
}

bool recording_exists(struct recordings *all, const char *id)
{
    monitor_enter(&all->monitor);
    bool found = find(all, id);
    monitor_leave(&all->monitor);
    return found;
}

void recording_stop(struct recordings *all, const char *id)
{
    monitor_enter(&all->monitor);
    struct recording *r = find(all, id);
    if (!r)
        r = add(all, id);
    if (r) {
        r->stopped = true;
        tidy(r);
    }
    monitor_leave(&all->monitor);
}

/* Writing */

int recording_start(struct recordings *all, const char *id, double window, struct recording **out,
                    struct trit_error *err)
{
    monitor_enter(&all->monitor);
    bool taken = find(all, id);
    struct recording *r = *out = taken ? NULL : add(all, id);
    if (r) {
        r->writing = true;
        r->listeners = 1;
        r->window = window;
    }
    monitor_leave(&all->monitor);
    if (taken)
        return fail(err, TRIT_E_ARGUMENT, "the reply's id: already in use; choose another");
    return r ? 0 : fail_nomem(err);
}

static bool try_append(struct recording *r, struct span piece)
{
    struct recordings *all = r->all;
    while (all->bytes + piece.size > MAX_RECORDED_BYTES)
        if (!evict_oldest(all))
            return false;
    size_t before = r->data.size;
    bytes_append(&r->data, piece.data, piece.size);
    all->bytes += r->data.size - before;
    return !r->data.failed;
}

void recording_append(struct recording *r, struct span piece)
{
    monitor_enter(&r->all->monitor);
    if (!r->stopped && !r->given_up && !try_append(r, piece)) {
        r->given_up = true;
        forget_data(r);
    }
    monitor_notify(&r->all->monitor);
    monitor_leave(&r->all->monitor);
}

bool recording_is_whole(const struct recording *r)
{
    monitor_enter(&r->all->monitor);
    bool whole = !r->stopped && !r->given_up;
    monitor_leave(&r->all->monitor);
    return whole;
}

bool recording_is_wanted(const struct recording *r)
{
    monitor_enter(&r->all->monitor);
    bool awaited = !r->given_up && !r->all->closing && clock_seconds() < r->last_heard + r->window;
    bool wanted = !r->stopped && (r->listeners || awaited);
    monitor_leave(&r->all->monitor);
    return wanted;
}

void recording_lose_listener(struct recording *r)
{
    monitor_enter(&r->all->monitor);
    r->listeners--;
    r->last_heard = clock_seconds();
    monitor_leave(&r->all->monitor);
}

void recording_end(struct recording *r)
{
    struct recordings *all = r->all;
    monitor_enter(&all->monitor);
    r->writing = false;
    tidy(r);
    monitor_leave(&all->monitor);
}

/* Following */

struct recording *recording_follow(struct recordings *all, const char *id, size_t from)
{
    monitor_enter(&all->monitor);
    struct recording *r = find(all, id);
    if (r && (r->stopped || r->given_up || from > r->data.size))
        r = NULL;
    if (r) {
        r->followers++;
        r->listeners++;
    }
    monitor_leave(&all->monitor);
    return r;
}

bool recording_read(struct recording *r, size_t from, struct bytes *out)
{
    monitor_enter(&r->all->monitor);
    if (r->writing && from == r->data.size)
        monitor_wait(&r->all->monitor, READ_SECONDS);
    bool some = from < r->data.size, more = some || (r->writing && !r->given_up);
    if (some)
        bytes_append(out, r->data.data + from, min_size(r->data.size - from, READ_BYTES));
    monitor_leave(&r->all->monitor);
    return more;
}

void recording_unfollow(struct recording *r)
{
    struct recordings *all = r->all;
    recording_lose_listener(r);
    monitor_enter(&all->monitor);
    r->followers--;
    tidy(r);
    monitor_leave(&all->monitor);
}
