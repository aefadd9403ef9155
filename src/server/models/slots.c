/* Which session a prompt gets, and which is given up when memory is short. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "engine/engine.h"
#include "server/models/models.h"

void slot_empty(struct models *all, struct slot *slot)
{
    trit_session_free(slot->session);
    free(slot->prompt);
    monitor_enter(&all->monitor);
    *slot = (struct slot){0};
    monitor_leave(&all->monitor);
}

/* How much of the slot's last prompt this one repeats; 0 if to take the slot would be to wreck
 * another conversation for the sake of a shared opening. A recurrent state cannot be wound back
 * past its snapshot, so there the prompt must repeat all that leads up to it. */
static size_t affinity(const struct served *m, const struct slot *slot,
                       const struct trit_prompt *prompt)
{
    size_t common = 0, most = min_size(slot->n_prompt, prompt->count);
    while (common < most && slot->prompt[common] == prompt->tokens[common])
        common++;
    size_t enough = hparams_state_bytes(&m->checkpoint->hp) ? slot->stable : slot->n_prompt / 2;
    return common >= enough ? common : 0;
}

/* The best fit, else the least recently used; an empty slot was last used at time 0. */
static struct slot *choose(struct models *all, struct served *m, const struct trit_prompt *prompt)
{
    struct slot *best = m->slots;
    size_t most = 0;
    for (struct slot *slot = m->slots; slot < m->slots + all->settings->slots; slot++) {
        size_t common = affinity(m, slot, prompt);
        if (common > most || (common == most && slot->used < best->used)) {
            best = slot;
            most = common;
        }
    }
    return best;
}

/* Of any model's slots that hold something, but for `keep`. *bytes gets what they all take. */
static struct slot *oldest(struct models *all, const struct slot *keep, uint64_t *bytes)
{
    struct slot *found = NULL;
    *bytes = 0;
    monitor_enter(&all->monitor);
    for (struct served *m = all->open; m; m = m->next)
        for (struct slot *slot = m->slots; slot < m->slots + all->settings->slots; slot++) {
            if (slot == keep || !slot->reserved)
                continue;
            *bytes += budget_slot(m, slot->reserved);
            if (!found || slot->used < found->used)
                found = slot;
        }
    monitor_leave(&all->monitor);
    return found;
}

int slot_reserve(struct models *all, struct served *m, struct slot *slot, size_t tokens,
                 struct trit_error *err)
{
    if (tokens <= slot->reserved)
        return 0;
    uint64_t more = budget_slot(m, tokens) - budget_slot(m, slot->reserved), idle;
    while (budget_used(all) + more > budget_total(all)) {
        if (models_unload_oldest(all, m))
            continue;
        struct slot *victim = oldest(all, slot, &idle);
        if (!victim)
            return budget_refuse(all, m, tokens, err);
        slot_empty(all, victim);
        budget_return_freed();
    }
    monitor_enter(&all->monitor);
    slot->reserved = round_up(tokens, KV_PAGE);
    monitor_leave(&all->monitor);
    return 0;
}

static int remember(struct models *all, struct slot *slot, const struct trit_prompt *prompt,
                    struct trit_error *err)
{
    int32_t *copy = realloc(slot->prompt, prompt->count * sizeof *copy);
    if (!copy)
        return fail_nomem(err);
    slot->prompt = memcpy(copy, prompt->tokens, prompt->count * sizeof *copy);
    slot->stable = prompt->stable;
    monitor_enter(&all->monitor);
    slot->n_prompt = prompt->count;
    slot->busy = true;
    monitor_leave(&all->monitor);
    return 0;
}

/* A new conversation starts from the system turn of any other that has the same. */
static int borrow_opening(struct models *all, struct served *m, struct slot *slot,
                          const struct trit_prompt *prompt, struct trit_error *err)
{
    if (affinity(m, slot, prompt) || session_has_opening(slot->session, prompt))
        return 0;
    for (struct slot *other = m->slots; other < m->slots + all->settings->slots; other++)
        if (other->session && session_has_opening(other->session, prompt))
            return session_copy_opening(slot->session, other->session, prompt, err);
    return 0;
}

int slot_take(struct models *all, struct served *m, const struct trit_prompt *prompt,
              struct slot **out, struct trit_error *err)
{
    struct slot *slot = choose(all, m, prompt);
    int rc = slot_reserve(all, m, slot, prompt->count, err);
    if (!rc && !slot->session)
        rc = trit_session_new(&slot->session, m->weights, err);
    if (!rc)
        rc = borrow_opening(all, m, slot, prompt, err);
    if (!rc)
        rc = remember(all, slot, prompt, err);
    if (rc && !slot->session)
        slot_empty(all, slot);
    *out = rc ? NULL : slot;
    return rc;
}

void slot_give_back(struct models *all, struct slot *slot)
{
    monitor_enter(&all->monitor);
    slot->length = trit_session_length(slot->session);
    slot->used = clock_seconds();
    slot->busy = false;
    monitor_leave(&all->monitor);
    uint64_t idle;
    for (struct slot *old; (old = oldest(all, slot, &idle)) && idle > all->settings->cache_limit;)
        slot_empty(all, old);
}
