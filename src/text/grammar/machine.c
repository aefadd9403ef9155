/* Steps each reading, runs the rules that only join others (words and sequences), and weeds out the
 * readings that could only end in a repeated item or key. */
#include "text/grammar/machine.h"

#include <string.h>

enum { MAX_SEARCH_DEPTH = 512, MAX_SEARCH_STEPS = 4096 };

static void step(struct machine *m, struct frame f, uint8_t byte);

/* Entering a shape */

static struct frame child_of(const struct machine *m, uint32_t parent)
{
    const struct frame *f = &m->saved.items[parent];
    return (struct frame){.parent = parent, .depth = f->depth, .compared = f->compared};
}

static void start_rules(struct machine *m, uint32_t parent, const struct shape *shape, uint8_t byte)
{
    struct frame f = child_of(m, parent);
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
    struct frame f = child_of(m, machine_save(m, next));
    for (f.rule = shape->rules; f.rule; f.rule = f.rule->next)
        if (frame_has_room(&f, f.rule->height))
            machine_emit(m, &f);
}

/* Words */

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

static bool is_whole(const struct machine *m, const struct frame *f)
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
        return parameters_are_whole(m, f);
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
        if (!is_whole(m, &f))
            break;
    }
}

/* Members that must differ.
 *
 * A member is compared when it ends, but a reading must not get so far if it can only end as a
 * repeat, as "re does once "red" has been taken from an enum. So while a member is still like an
 * earlier one, the machine searches for some way on that differs. A search that passes its limits
 * fails, which only narrows what can follow. One that succeeds has found a way whose every step
 * will pass its own, shorter search. */

bool machine_may_repeat(struct machine *m, const struct frame *f)
{
    for (; f->compared; f = &m->saved.items[f->parent])
        if (member_may_repeat(m, f))
            return true;
    return false;
}

/* Gaps, padding and needless escapes make no value different, and would multiply the search. */
static bool only_respells(const struct machine *m, const struct frame *f, uint8_t byte)
{
    if (f->reader.phase && !f->reader.first && m->text[m->text_size - 1] == '\\')
        return byte == 'u' || byte == '/';
    if (f->rule->kind == RULE_NUMBER)
        return byte <= ' ' || (byte == '0' && number_is_settled(f));
    return byte <= ' ' && is_between_members(f);
}

/* The search tries the bytes that close something first, for they decide soonest. The others come
 * in falling order, ASCII first, so that it does not pad a number with zeros. */
static const char CLOSERS[] = "\"]},";
enum { N_CLOSERS = sizeof CLOSERS - 1 };

static uint8_t byte_to_try(size_t turn)
{
    return turn < N_CLOSERS ? (uint8_t)CLOSERS[turn] : (uint8_t)(127 - (turn - N_CLOSERS));
}

static bool can_differ(struct machine *m, struct frame f)
{
    m->search_steps = m->search_depth ? m->search_steps + 1 : 0;
    if (m->search_depth == MAX_SEARCH_DEPTH || m->search_steps > MAX_SEARCH_STEPS)
        return false;
    struct machine_mark before = machine_mark(m);
    m->first = m->readings.count;
    machine_emit(m, &f);
    struct machine_mark start = machine_mark(m);
    bool found = false;
    m->search_depth++;
    for (size_t turn = 0; !found && turn < N_CLOSERS + 256; turn++) {
        uint8_t byte = byte_to_try(turn);
        if ((turn >= N_CLOSERS && strchr(CLOSERS, byte)) || only_respells(m, &f, byte))
            continue;
        found = machine_advance(m, byte);
        machine_rewind(m, start);
    }
    m->search_depth--;
    machine_rewind(m, before);
    return found;
}

static void drop_repeats(struct machine *m)
{
    size_t kept = m->first;
    for (size_t i = m->first; i < m->readings.count; i++) {
        struct frame f = m->readings.items[i];
        if (!machine_may_repeat(m, &f) || can_differ(m, f))
            m->readings.items[kept++] = f;
    }
    m->readings.count = kept;
}

/* The whole */

bool machine_advance(struct machine *m, uint8_t byte)
{
    size_t first = m->first;
    m->first = m->readings.count;
    if (m->text_size == m->text_capacity && !machine_grow_text(m))
        return false;
    m->text[m->text_size++] = (char)byte;
    for (size_t i = first; i < m->first; i++)
        step(m, m->readings.items[i], byte);
    bool compared = false;
    for (size_t i = m->first; i < m->readings.count; i++)
        compared |= m->readings.items[i].compared;
    if (compared)
        drop_repeats(m);
    return m->readings.count > m->first;
}

bool machine_may_end(const struct machine *m, const struct frame *f)
{
    while (f->rule && is_whole(m, f))
        f = &m->saved.items[f->parent];
    return !f->rule;
}
