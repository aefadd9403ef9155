/* The stacks, and the rules that only join others: words and sequences. */
#include "text/grammar/machine.h"

#include <stdlib.h>
#include <string.h>

static void step(struct machine *m, struct frame f, uint8_t byte);

/* The stacks */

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

void machine_start(struct machine *m, const struct rule *start)
{
    machine_save(m, &(struct frame){0});
    machine_emit(m, &(struct frame){.rule = start});
}

void machine_free(struct machine *m)
{
    free(m->readings.items);
    free(m->saved.items);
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

static void start_rules(struct machine *m, uint32_t parent, const struct shape *shape, uint8_t byte)
{
    struct frame f = {.parent = parent, .depth = m->saved.items[parent].depth};
    for (f.rule = shape->rules; f.rule; f.rule = f.rule->next)
        if (frame_has_room(&f, f.rule->height))
            step(m, f, byte);
}

void machine_enter(struct machine *m, const struct frame *next, const struct shape *shape,
                   uint8_t byte)
{
    size_t n_readings = m->readings.count, n_saved = m->saved.count;
    start_rules(m, machine_save(m, next), shape, byte);
    if (m->readings.count == n_readings)
        m->saved.count = n_saved;
}

void machine_await(struct machine *m, const struct frame *next, const struct shape *shape)
{
    struct frame f = {.parent = machine_save(m, next), .depth = next->depth};
    for (f.rule = shape->rules; f.rule; f.rule = f.rule->next)
        if (frame_has_room(&f, f.rule->height))
            machine_emit(m, &f);
}

/* Words */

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

/* The word that has been read to its end, which sorts before those that go on; or NULL. */
static const struct word *whole_word(const struct frame *f)
{
    const struct word *word = &f->rule->words.items[f->low];
    return word->text.size == f->at ? word : NULL;
}

static void step_words(struct machine *m, struct frame f, uint8_t byte)
{
    const struct word *word = whole_word(&f);
    if (word && word->then)
        start_rules(m, f.parent, word->then, byte);
    if (frame_narrow(&f, &f.rule->words, byte))
        machine_emit(m, &f);
}

/* Sequences */

static void step_sequence(struct machine *m, struct frame f, uint8_t byte)
{
    const struct sequence_rule *rule = &f.rule->sequence;
    if (f.count == rule->count)
        return;
    const struct shape *item = rule->items[f.count++];
    if (rule->repeats)
        f.count %= (uint32_t)rule->count;
    machine_enter(m, &f, item, byte);
}

/* Any rule */

static bool is_whole(const struct frame *f)
{
    const struct word *word;
    switch (f->rule->kind) {
    case RULE_WORDS:
        word = whole_word(f);
        return word && !word->then;
    case RULE_STRING:
        return string_is_whole(f);
    case RULE_NUMBER:
        return number_is_whole(f);
    case RULE_PARAMETERS:
        return parameters_are_whole(f);
    case RULE_SEQUENCE:
        return f->count + f->rule->sequence.repeats == f->rule->sequence.count;
    default:
        return false;
    }
}

static void step(struct machine *m, struct frame f, uint8_t byte)
{
    static void (*const STEPS[])(struct machine *, struct frame, uint8_t) = {
        [RULE_WORDS] = step_words,       [RULE_STRING] = step_string,
        [RULE_NUMBER] = step_number,     [RULE_ARRAY] = step_array,
        [RULE_OBJECT] = step_object,     [RULE_PARAMETERS] = step_parameters,
        [RULE_SEQUENCE] = step_sequence,
    };
    for (; f.rule; f = m->saved.items[f.parent]) {
        STEPS[f.rule->kind](m, f, byte);
        if (!is_whole(&f))
            break;
    }
}

bool machine_advance(struct machine *m, uint8_t byte)
{
    size_t first = m->first;
    m->first = m->readings.count;
    for (size_t i = first; i < m->first; i++)
        step(m, m->readings.items[i], byte);
    return m->readings.count > m->first;
}

bool machine_may_end(const struct machine *m, const struct frame *f)
{
    while (f->rule && is_whole(f))
        f = &m->saved.items[f->parent];
    return !f->rule;
}
