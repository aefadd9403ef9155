/* Counts, from below, the different values that a shape has. */
#include "text/grammar/compiler.h"
#include "text/grammar/json_text.h"

enum { MAX_DEPTH = 3, EXTRA_LENGTHS = 16 };

static size_t capped(uint64_t count)
{
    return count < MAX_VARIETY ? (size_t)count : MAX_VARIETY;
}

/* Two spellings may stand for one value. The NUL after a word ends a number. */
static size_t words_variety(struct builder *b, const struct words *words)
{
    size_t count = 0;
    for (size_t i = 0; i < words->count && count < MAX_VARIETY; i++) {
        struct span text = words->items[i].text;
        size_t earlier = 0;
        builder_spend(b, i * (8 + text.size));
        while (earlier < i && json_text_compare((struct span){text.data, text.size + 1},
                                                words->items[earlier].text) != LIKENESS_SAME)
            earlier++;
        count += earlier == i;
    }
    return count;
}

/* Given how many texts lead to each state, works out the same for one character more. */
static void lengthen(const struct automaton *a, const size_t *sizes, const size_t *ways,
                     size_t *longer)
{
    memset(longer, 0, a->n_states * sizeof *longer);
    for (size_t state = AUTOMATON_START; state < a->n_states; state++) {
        for (size_t class = 0; ways[state] && class < a->n_classes; class ++) {
            size_t *to = &longer[a->next[state * a->n_classes + class]];
            *to = capped(*to + ways[state] * sizes[class]);
        }
    }
}

/* Only the shortest strings are counted. */
static size_t string_variety(struct builder *b, const struct string_rule *rule)
{
    const struct automaton *a = rule->automaton;
    if (!a)
        return rule->max ? MAX_VARIETY : 1;
    struct arena mark = arena_mark(&b->scratch);
    size_t *sizes = builder_scratch(b, a->n_classes, sizeof *sizes), count = 0;
    size_t *ways = builder_scratch(b, 2 * a->n_states, sizeof *ways);
    for (size_t run = 0; run < a->n_runs; run++) {
        uint32_t end = run + 1 < a->n_runs ? a->run_starts[run + 1] : CODE_MAX + 1;
        sizes[a->run_classes[run]] = capped(sizes[a->run_classes[run]] + end - a->run_starts[run]);
    }
    ways[AUTOMATON_START] = 1;
    size_t longest = min_size(rule->max, a->distance[AUTOMATON_START] + EXTRA_LENGTHS);
    for (size_t length = 0; length <= longest && count < MAX_VARIETY; length++) {
        size_t *now = ways + length % 2 * a->n_states, *longer = ways + !(length % 2) * a->n_states;
        builder_spend(b, a->n_states * 4);
        for (size_t state = AUTOMATON_START; state < a->n_states; state++) {
            builder_spend(b, now[state] ? a->n_classes : 0);
            count += a->distance[state] ? 0 : now[state];
        }
        lengthen(a, sizes, now, longer);
    }
    arena_release(&b->scratch, mark);
    return capped(count);
}

/* Numbers that are closer than a millionth of a millionth of their size might be read as one. */
static size_t number_variety(const struct range *range)
{
    decimal size = range->max > -range->min ? range->max : -range->min;
    decimal step = range->step, least = range->integer ? 0 : size / 1000000000000;
    step *= least / step + 1;
    decimal first = range->min + (step - range->min % step) % step;
    decimal count = first > range->max ? 1 : (range->max - first) / step + 1;
    return count < MAX_VARIETY ? (size_t)count : MAX_VARIETY;
}

static size_t variety(struct builder *b, const struct shape *shape, size_t depth);

static size_t array_variety(struct builder *b, const struct array_rule *array, size_t depth)
{
    size_t count = 1;
    for (size_t i = 0; i < min_size(array->min, 8) && (!array->unique || !i); i++)
        count = capped(count * variety(b, array_item(array, i), depth + 1));
    if (!array->min && array->max)
        count += variety(b, array_item(array, 0), depth + 1);
    return capped(count);
}

static size_t object_variety(struct builder *b, const struct object_rule *object, size_t depth)
{
    bool has_spare = object->n_required < object->max;
    if (has_spare && object->extra && object->extra->height < HEIGHT_NEVER)
        return MAX_VARIETY;
    size_t count = 1, optional = 1;
    for (size_t i = 0; i < object->keys.count && count < MAX_VARIETY; i++) {
        const struct word *key = &object->keys.items[i];
        size_t values = variety(b, key->then, depth + 1);
        if (key->required)
            count = capped(count * values);
        else if (has_spare && object->min <= object->n_required)
            optional = capped(optional + values);
    }
    return capped(count * optional);
}

static size_t rule_variety(struct builder *b, const struct rule *rule, size_t depth)
{
    builder_spend(b, 16);
    if (rule->height == HEIGHT_NEVER)
        return 0;
    switch (rule->kind) {
    case RULE_WORDS:
        return words_variety(b, &rule->words);
    case RULE_STRING:
        return string_variety(b, &rule->string);
    case RULE_NUMBER:
        return number_variety(&rule->number);
    case RULE_ARRAY:
        return depth < MAX_DEPTH ? array_variety(b, &rule->array, depth) : 1;
    default:
        return depth < MAX_DEPTH ? object_variety(b, &rule->object, depth) : 1;
    }
}

/* The rules of a shape may overlap, so only the richest counts. */
static size_t variety(struct builder *b, const struct shape *shape, size_t depth)
{
    size_t most = 0;
    for (const struct rule *rule = shape->rules; rule && most < MAX_VARIETY; rule = rule->next)
        most = max_size(most, rule_variety(b, rule, depth));
    return most;
}

size_t shape_variety(struct builder *b, const struct shape *shape)
{
    return variety(b, shape, 0);
}
