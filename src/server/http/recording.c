#include "server/http/recording.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/os.h"

/* Recordings leave most of the memory for requests to the requests that are under way. */
enum { PARTS_OF_CAPACITY = 4 };

struct recording {
    struct recordings *all;
    struct recording *newer;
    char id[MAX_RECORDING_ID + 1];
    size_t caller;
    struct bytes data;
    size_t most_bytes; /* of its caller's recordings, as the memory stood when it started */
    struct recording_watcher writer, *followers;
    size_t listeners; /* the followers and the writer's client */
    double window, last_heard;
    bool writing, stopped, given_up;
};

/* The list */

static struct recording *find(const struct recordings *all, const char *id)
{
    assert(on_event_thread());
    struct recording *r = all->oldest;
    while (r && strcmp(r->id, id) != 0)
        r = r->newer;
    return r;
}

static void forget_data(struct recording *r)
{
    claim_set(&r->all->claim, r->all->claim.held - r->data.size);
    bytes_free(&r->data);
}

static void forget(struct recording *r)
{
    struct recording **link = &r->all->oldest;
    while (*link != r)
        link = &(*link)->newer;
    *link = r->newer;
    forget_data(r);
    free(r);
}

/* Forgets the caller's oldest recording that is not in use, if there is one. */
static bool evict_one(struct recordings *all, size_t caller)
{
    struct recording *r = all->oldest;
    while (r && (r->caller != caller || r->writing || r->followers))
        r = r->newer;
    if (!r)
        return false;
    forget(r);
    return true;
}

struct recording_usage {
    size_t count, bytes;
};

static struct recording_usage usage_of(const struct recordings *all, size_t caller)
{
    struct recording_usage usage = {0};
    for (const struct recording *r = all->oldest; r; r = r->newer) {
        usage.count += r->caller == caller;
        usage.bytes += r->caller == caller ? r->data.size : 0;
    }
    return usage;
}

static struct recording *add(struct recordings *all, struct recording_name name)
{
    if (usage_of(all, name.caller).count >= MAX_RECORDINGS && !evict_one(all, name.caller))
        return NULL;
    struct recording *r = calloc(1, sizeof *r), **link = &all->oldest;
    if (!r)
        return NULL;
    r->all = all;
    r->caller = name.caller;
    snprintf(r->id, sizeof r->id, "%s", name.id);
    while (*link)
        link = &(*link)->newer;
    *link = r;
    return r;
}

static void tell_followers(const struct recording *r)
{
    for (const struct recording_watcher *w = r->followers; w; w = w->next)
        w->on_change(w->user);
}

/* A follower that is behind still gets what was written before a stop. */
static void settle(struct recording *r)
{
    if (r->stopped && !r->followers)
        forget_data(r);
    if (r->writing)
        r->writer.on_change(r->writer.user);
    tell_followers(r);
}

/* All of them */

void recordings_init(struct recordings *all, struct claims *claims, size_t n_callers)
{
    *all = (struct recordings){.claim = claim_new(claims), .n_callers = n_callers};
    all->claim.for_good = true;
}

void recordings_free(struct recordings *all)
{
    while (all->oldest) {
        assert(!all->oldest->writing && !all->oldest->followers);
        forget(all->oldest);
    }
}

void recordings_close(struct recordings *all)
{
    all->closing = true;
    for (struct recording *r = all->oldest; r; r = r->newer)
        settle(r);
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

bool recording_exists(const struct recordings *all, const char *id)
{
    return find(all, id);
}

bool recording_stop(struct recordings *all, struct recording_name name)
{
    struct recording *r = find(all, name.id);
    if (r && r->caller != name.caller)
        return false;
    if (!r)
        r = add(all, name);
    if (r) {
        r->stopped = true;
        settle(r);
    }
    return true;
}

/* Writing */

struct recording *recording_start(struct recordings *all, struct recording_name name, double window,
                                  struct recording_watcher writer)
{
    assert(!find(all, name.id));
    struct recording *r = add(all, name);
    if (!r)
        return NULL;
    r->most_bytes = min_size(MAX_RECORDED_BYTES,
                             claims_capacity(all->claim.all) / PARTS_OF_CAPACITY / all->n_callers);
    r->writer = writer;
    r->writing = true;
    r->listeners = 1;
    r->window = window;
    return r;
}

static bool try_append(struct recording *r, struct span piece)
{
    struct claim *claim = &r->all->claim;
    while (claim->held + piece.size > r->most_bytes &&
           usage_of(r->all, r->caller).bytes + piece.size > r->most_bytes)
        if (!evict_one(r->all, r->caller))
            return false;
    size_t before = r->data.size;
    bytes_append(&r->data, piece.data, piece.size);
    claim_set(claim, claim->held + r->data.size - before);
    return !r->data.failed;
}

void recording_append(struct recording *r, struct span piece)
{
    if (recording_is_whole(r) && !try_append(r, piece)) {
        r->given_up = true;
        forget_data(r);
        settle(r);
    }
    tell_followers(r);
}

bool recording_is_whole(const struct recording *r)
{
    return !r->stopped && !r->given_up;
}

double recording_wanted_for(const struct recording *r)
{
    if (r->listeners && !r->stopped)
        return INFINITY;
    bool awaited = recording_is_whole(r) && !r->all->closing;
    return awaited ? fmax(0, r->last_heard + r->window - clock_seconds()) : 0;
}

void recording_lose_listener(struct recording *r)
{
    assert(r->listeners);
    r->listeners--;
    r->last_heard = clock_seconds();
    settle(r);
}

void recording_end(struct recording *r)
{
    bool unused = recording_is_whole(r) && !r->data.size;
    r->writing = false;
    r->given_up |= unused;
    settle(r);
    if (unused && !r->followers)
        forget(r);
}

/* Following */

struct recording *recording_follow(struct recordings *all, struct recording_name name, size_t from,
                                   struct recording_watcher *follower)
{
    struct recording *r = find(all, name.id);
    if (!r || r->caller != name.caller || !recording_is_whole(r) || from > r->data.size)
        return NULL;
    follower->next = r->followers;
    r->followers = follower;
    r->listeners++;
    return r;
}

struct span recording_read(const struct recording *r, size_t from)
{
    return from < r->data.size ? (struct span){r->data.data + from, r->data.size - from}
                               : span_of("");
}

bool recording_has_ended(const struct recording *r)
{
    return !r->writing || r->given_up;
}

bool recording_is_lost(const struct recording *r)
{
    return r->given_up;
}

void recording_unfollow(struct recording *r, struct recording_watcher *follower)
{
    struct recording_watcher **link = &r->followers;
    while (*link != follower)
        link = &(*link)->next;
    *link = follower->next;
    recording_lose_listener(r);
}
