#include "engine/history.h"

#include <assert.h>
#include <stdlib.h>

enum { MIN_CAPACITY = 1024 };

/* One text */

static size_t slot_of(const struct history_text *text, const int32_t *gram)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < HISTORY_GRAM; i++)
        hash = (hash ^ (uint32_t)gram[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)(hash >> 40) & (text->capacity - 1);
}

size_t history_latest(const struct history_text *text, const int32_t *gram)
{
    return text->latest[slot_of(text, gram)];
}

static void push(struct history_text *text, int32_t token)
{
    const size_t place = text->count++;
    assert(place < text->capacity);
    text->tokens[place] = token;
    if (place < HISTORY_GRAM || token == HISTORY_SEPARATOR)
        return;
    uint32_t *latest = &text->latest[slot_of(text, text->tokens + place - HISTORY_GRAM)];
    text->earlier[place] = *latest;
    *latest = (uint32_t)place;
}

static struct history_text *text_new(const struct tenant *tenant, size_t capacity)
{
    struct history_text *text = calloc(1, sizeof *text + 3 * capacity * sizeof(uint32_t));
    if (!text)
        return NULL;
    uint32_t *arrays = (uint32_t *)(text + 1);
    *text = (struct history_text){.tenant = *tenant,
                                  .capacity = capacity,
                                  .tokens = (int32_t *)arrays,
                                  .latest = arrays + capacity,
                                  .earlier = arrays + 2 * capacity};
    return text;
}

/* Takes a text, which may be NULL, and returns one with room for `more` tokens, or NULL. */
static struct history_text *with_room(struct history_text *old, const struct tenant *tenant,
                                      size_t more)
{
    if (old && old->count + more <= old->capacity)
        return old;
    size_t kept = old ? old->count : 0, capacity = MIN_CAPACITY;
    if (kept + more > HISTORY_TOKENS)
        kept = HISTORY_TOKENS / 2;
    while (capacity < kept + more)
        capacity *= 2;
    struct history_text *text = text_new(tenant, capacity);
    for (size_t i = 0; text && old && i < kept; i++)
        push(text, old->tokens[old->count - kept + i]);
    free(old);
    return text;
}

/* All of them */

const struct history_text *history_of(const struct history *h, const struct tenant *tenant)
{
    const struct history_text *text = h->first;
    while (text && !tenant_equal(&text->tenant, tenant))
        text = text->next;
    return text;
}

/* Takes the tenant's text out of the list, and returns it or NULL. */
static struct history_text *take(struct history *h, const struct tenant *tenant)
{
    struct history_text **link = &h->first;
    while (*link && !tenant_equal(&(*link)->tenant, tenant))
        link = &(*link)->next;
    struct history_text *text = *link;
    if (text)
        *link = text->next;
    return text;
}

static void keep_newest(struct history *h, size_t capacity)
{
    struct history_text **link = &h->first;
    for (; *link && (*link)->capacity <= capacity; link = &(*link)->next)
        capacity -= (*link)->capacity;
    for (struct history_text *text; (text = *link); free(text))
        *link = text->next;
}

void history_add(struct history *h, const struct tenant *tenant, const int32_t *tokens,
                 size_t count)
{
    const size_t kept = min_size(count, HISTORY_TOKENS / 2 - 1);
    struct history_text *text = with_room(take(h, tenant), tenant, kept + 1);
    if (!text)
        return;
    for (size_t i = count - kept; i < count; i++)
        push(text, tokens[i]);
    push(text, HISTORY_SEPARATOR);
    text->next = h->first;
    h->first = text;
    keep_newest(h, 2 * (size_t)HISTORY_TOKENS);
}

void history_forget(struct history *h, const struct tenant *tenant)
{
    if (tenant)
        free(take(h, tenant));
    else
        keep_newest(h, 0);
}
