#include "text/reply/parts.h"

#include <stdlib.h>

static bool grow(struct parts *p)
{
    size_t capacity = max_size(2 * p->capacity, 8);
    struct reply_part *items = realloc(p->items, capacity * sizeof *items);
    if (!items)
        return false;
    p->items = items;
    p->capacity = capacity;
    return true;
}

void parts_add(struct parts *p, enum part_kind kind, struct span text)
{
    if (p->failed || (!text.size && kind != PART_CALL_END))
        return;
    if (!p->count || p->items[p->count - 1].kind != kind) {
        p->failed = p->count == p->capacity && !grow(p);
        if (p->failed)
            return;
        p->calls += kind == PART_CALL_START;
        p->items[p->count++] =
            (struct reply_part){.kind = kind, .call = p->calls ? p->calls - 1 : 0};
    }
    p->items[p->count - 1].text.size += text.size;
    bytes_append(&p->text, text.data, text.size);
}

bool parts_seal(struct parts *p)
{
    if (p->failed || p->text.failed)
        return false;
    const char *text = p->text.data;
    for (size_t i = 0; i < p->count; i++) {
        p->items[i].text.data = text;
        text += p->items[i].text.size;
    }
    return true;
}

void parts_clear(struct parts *p)
{
    p->count = 0;
    bytes_truncate(&p->text, 0);
}

void parts_free(struct parts *p)
{
    free(p->items);
    bytes_free(&p->text);
    *p = (struct parts){0};
}
