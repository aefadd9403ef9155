#include "text/grammar/rules.h"

#include <stdlib.h>
#include <string.h>

struct rule *shape_add(struct builder *b, struct shape *shape, enum rule_kind kind)
{
    struct rule *rule = builder_new(b, struct rule);
    rule->kind = kind;
    rule->next = shape->rules;
    shape->rules = rule;
    return rule;
}

/* The least height at which an object has its minimum number of keys to choose from. */
static size_t height_for_enough_keys(const struct object_rule *object)
{
    uint64_t counts[HEIGHT_NEVER + 1] = {0}, total = 0;
    for (size_t i = 0; i < object->keys.count; i++)
        counts[object->keys.items[i].then->height]++;
    for (size_t i = 0; i < object->n_named; i++)
        counts[object->named[i].values->height] += object->named[i].n_names;
    if (object->extra)
        counts[object->extra->height] += UNBOUNDED;
    size_t height = 0;
    while (height < HEIGHT_NEVER && (total += counts[height]) < object->min)
        height++;
    return height;
}

/* The greatest height among the values that the rule cannot do without. */
static size_t inner_height(struct builder *b, const struct rule *rule)
{
    size_t height = 0;
    if (rule->kind == RULE_ARRAY) {
        builder_spend(b, rule->array.n_items);
        for (size_t i = 0; i < min_size(rule->array.min, rule->array.n_items); i++)
            height = max_size(height, rule->array.items[i]->height);
    } else {
        const struct words *keys = &rule->object.keys;
        builder_spend(b, keys->count);
        if (rule->object.min) {
            builder_spend(b, keys->count + 2 * HEIGHT_NEVER);
            height = height_for_enough_keys(&rule->object);
        }
        for (size_t i = 0; i < keys->count; i++)
            if (keys->items[i].required)
                height = max_size(height, keys->items[i].then->height);
    }
    return height;
}

bool shape_measure(struct builder *b, struct shape *shape)
{
    unsigned before = shape->height;
    builder_spend(b, 4);
    for (struct rule *rule = shape->rules; rule; rule = rule->next) {
        builder_spend(b, 4);
        if (rule->kind == RULE_ARRAY || rule->kind == RULE_OBJECT || rule->kind == RULE_PARAMETERS)
            rule->height = (unsigned)min_size(inner_height(b, rule) + 1, HEIGHT_NEVER);
        if (rule->height < shape->height)
            shape->height = rule->height;
    }
    return shape->height != before;
}

struct word *words_add(struct builder *b, struct words *words, struct span text)
{
    words->items = builder_grow(b, words->items, words->count, sizeof *words->items);
    words->items[words->count].text = text;
    return &words->items[words->count++];
}

static int by_text(const void *a, const void *b)
{
    struct span x = ((const struct word *)a)->text, y = ((const struct word *)b)->text;
    int order = memcmp(x.data, y.data, min_size(x.size, y.size));
    return order ? order : (x.size > y.size) - (x.size < y.size);
}

void words_finish(struct builder *b, struct words *words)
{
    if (!words->count)
        return;
    builder_spend(b, 64 * words->count);
    qsort(words->items, words->count, sizeof *words->items, by_text);
    size_t kept = 1;
    for (size_t i = 1; i < words->count; i++)
        if (by_text(&words->items[kept - 1], &words->items[i]))
            words->items[kept++] = words->items[i];
    words->count = kept;
    words->items = builder_keep(b, words->items, kept * sizeof *words->items);
}

struct word *words_find(const struct words *words, struct span text)
{
    struct word wanted = {.text = text};
    return words->count ? bsearch(&wanted, words->items, words->count, sizeof wanted, by_text)
                        : NULL;
}
