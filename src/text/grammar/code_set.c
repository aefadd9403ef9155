#include "text/grammar/code_set.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

void code_set_add(struct builder *b, struct code_set *set, uint32_t low, uint32_t high)
{
    set->ranges = builder_grow(b, set->ranges, set->count, sizeof *set->ranges);
    set->ranges[set->count++] = (struct code_range){low, high};
}

void code_set_add_all(struct builder *b, struct code_set *set, const struct code_range *ranges,
                      size_t count, bool negated)
{
    uint32_t uncovered = 0;
    for (size_t i = 0; i < count; i++) {
        if (!negated)
            code_set_add(b, set, ranges[i].low, ranges[i].high);
        else if (ranges[i].low > uncovered)
            code_set_add(b, set, uncovered, ranges[i].low - 1);
        uncovered = ranges[i].high + 1;
    }
    if (negated && uncovered <= CODE_MAX)
        code_set_add(b, set, uncovered, CODE_MAX);
}

static int by_start(const void *a, const void *b)
{
    return (int)((const struct code_range *)a)->low - (int)((const struct code_range *)b)->low;
}

void code_set_finish(struct builder *b, struct code_set *set, bool negated)
{
    struct code_range *ranges = set->ranges;
    size_t kept = 0;
    builder_spend(b, 32 * set->count);
    if (set->count)
        qsort(ranges, set->count, sizeof *ranges, by_start);
    for (size_t i = 0; i < set->count; i++) {
        if (!kept || ranges[i].low > ranges[kept - 1].high + 1)
            ranges[kept++] = ranges[i];
        else if (ranges[i].high > ranges[kept - 1].high)
            ranges[kept - 1].high = ranges[i].high;
    }
    set->count = kept;
    if (negated) {
        *set = (struct code_set){0};
        code_set_add_all(b, set, ranges, kept, true);
    }
}

bool code_set_has(const struct code_set *set, uint32_t code)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->ranges[middle].high < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set->count && set->ranges[low].low <= code;
}

/* Unicode properties */

/* utf8proc lacks this property, which Unicode's emoji-data.txt lists. */
static const struct code_range EMOJI_COMPONENT[] = {
    {'#', '#'},         {'*', '*'},        {'0', '9'},         {0x200d, 0x200d},
    {0x20e3, 0x20e3},   {0xfe0f, 0xfe0f},  {0x1f1e6, 0x1f1ff}, {0x1f3fb, 0x1f3ff},
    {0x1f9b0, 0x1f9b3}, {0xe0020, 0xe007f}};

/* A general category has two letters, and its first alone names a group of them. */
static bool in_category(int32_t code, struct span name)
{
    const char *category = utf8proc_category_string(code);
    return category[0] == name.data[0] && (name.size == 1 || category[1] == name.data[1]);
}

static bool is_pictographic(int32_t code, struct span name)
{
    (void)name;
    return utf8proc_get_property(code)->boundclass == UTF8PROC_BOUNDCLASS_EXTENDED_PICTOGRAPHIC;
}

static struct code_set gather(struct builder *b, bool (*has)(int32_t, struct span),
                              struct span name)
{
    struct code_set set = {0};
    builder_spend(b, 2 * CODE_MAX);
    for (uint32_t code = 0; code <= CODE_MAX; code++) {
        if (!has((int32_t)code, name))
            continue;
        if (set.count && set.ranges[set.count - 1].high + 1 == code)
            set.ranges[set.count - 1].high = code;
        else
            code_set_add(b, &set, code, code);
    }
    return set;
}

bool code_set_add_property(struct builder *b, struct code_set *set, struct span name, bool negated)
{
    if (span_equals(name, "Emoji_Component")) {
        code_set_add_all(b, set, EMOJI_COMPONENT, COUNT_OF(EMOJI_COMPONENT), negated);
        return true;
    }
    struct code_set found = {0};
    if (span_equals(name, "Extended_Pictographic"))
        found = gather(b, is_pictographic, name);
    else if (name.size == 1 || name.size == 2)
        found = gather(b, in_category, name);
    code_set_add_all(b, set, found.ranges, found.count, negated);
    return found.count;
}
