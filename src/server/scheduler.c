#include "server/scheduler.h"

#include <string.h>

static const double HANG_UP_POLL = 0.1; /* seconds; a turn that ends wakes the waiters at once */

static struct ticket **link_to(struct scheduler *s, const struct ticket *t)
{
    struct ticket **link = &s->first;
    while (*link != t)
        link = &(*link)->next;
    return link;
}

bool scheduler_join(struct scheduler *s, struct ticket *t)
{
    monitor_enter(&s->monitor);
    bool room = s->length <= s->max_waiting;
    if (room) {
        *link_to(s, NULL) = t;
        s->length++;
    }
    monitor_leave(&s->monitor);
    return room;
}

bool scheduler_wait(struct scheduler *s, const struct ticket *t, const struct channel *client)
{
    bool gone;
    monitor_enter(&s->monitor);
    while (!(gone = client && channel_gone(client)) && s->first != t)
        monitor_wait(&s->monitor, HANG_UP_POLL);
    monitor_leave(&s->monitor);
    return !gone;
}

void scheduler_leave(struct scheduler *s, struct ticket *t)
{
    monitor_enter(&s->monitor);
    *link_to(s, t) = t->next;
    s->length--;
    monitor_notify(&s->monitor);
    monitor_leave(&s->monitor);
}

size_t scheduler_length(struct scheduler *s)
{
    monitor_enter(&s->monitor);
    size_t length = s->length;
    monitor_leave(&s->monitor);
    return length;
}

bool scheduler_end_thinking(struct scheduler *s, const char *id)
{
    monitor_enter(&s->monitor);
    struct ticket *t = s->first;
    while (t && !(t->id && !strcmp(t->id, id)))
        t = t->next;
    if (t)
        t->end_thinking = true;
    monitor_leave(&s->monitor);
    return t;
}
