#include "text/grammar/readings.h"

#include <stdlib.h>
#include <string.h>

static bool push(struct machine *m, struct frames *list, const struct frame *f)
{
    if (list->count == list->capacity) {
        size_t capacity = max_size(2 * list->capacity, 1024);
        struct frame *items =
            capacity <= UINT32_MAX ? realloc(list->items, capacity * sizeof *items) : NULL;
        if (!items) {
            m->failed = true;
            return false;
        }
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = *f;
    return true;
}

void machine_free(struct machine *m)
{
    free(m->readings.items);
    free(m->saved.items);
    free(m->text);
}

bool machine_grow_text(struct machine *m)
{
    size_t capacity = max_size(2 * m->text_capacity, 1024);
    char *text = capacity <= UINT32_MAX ? realloc(m->text, capacity) : NULL;
    m->failed |= !text;
    if (text) {
        m->text = text;
        m->text_capacity = capacity;
    }
    return text;
}

void machine_emit(struct machine *m, const struct frame *f)
{
    for (size_t i = m->first; i < m->readings.count; i++)
        if (!memcmp(&m->readings.items[i], f, sizeof *f))
            return;
    if (m->readings.count - m->first < GRAMMAR_MAX_READINGS)
        push(m, &m->readings, f);
}

uint32_t machine_save(struct machine *m, const struct frame *f)
{
    return push(m, &m->saved, f) ? (uint32_t)m->saved.count - 1 : 0;
}

void machine_leave(struct machine *m, const struct frame *f)
{
    machine_emit(m, &m->saved.items[f->parent]);
}

/* The first of the frame's words whose next byte is at least `byte`. */
static uint32_t first_from(const struct frame *f, const struct words *words, int byte)
{
    uint32_t low = f->low, high = f->high;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        struct span text = words->items[middle].text;
        if (text.size <= f->at || (uint8_t)text.data[f->at] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool frame_narrow(struct frame *f, const struct words *words, uint8_t byte)
{
    if (!f->at) {
        f->low = 0;
        f->high = (uint32_t)words->count;
    }
    f->low = first_from(f, words, byte);
    f->high = first_from(f, words, byte + 1);
    f->at++;
    return f->low < f->high;
}
