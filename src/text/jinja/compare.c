/* Equality, order, membership and sorting. */
#include <math.h>
#include <string.h>

#include "text/jinja/value.h"

static enum order order_of(bool less, bool greater)
{
    return less ? ORDER_LESS : greater ? ORDER_GREATER : ORDER_EQUAL;
}

/* A large integer is rounded on its way to a double, so a tie is settled among integers. */
static enum order order_mixed(int64_t integer, double real, bool swapped)
{
    if (isnan(real))
        return ORDER_NONE;
    const bool tie = (double)integer == real;
    const bool less = tie ? real == 0x1p63 || integer < (int64_t)real : (double)integer < real;
    const bool greater = !less && (!tie || integer > (int64_t)real);
    return swapped ? order_of(greater, less) : order_of(less, greater);
}

static enum order order_numbers(struct value a, struct value b)
{
    if (value_is_integer(a) && value_is_integer(b))
        return order_of(a.integer < b.integer, b.integer < a.integer);
    if (value_is_integer(a))
        return order_mixed(a.integer, b.real, false);
    if (value_is_integer(b))
        return order_mixed(b.integer, a.real, true);
    return isunordered(a.real, b.real) ? ORDER_NONE : order_of(a.real < b.real, b.real < a.real);
}

/* UTF-8 sorts as its code points do. */
static enum order order_strings(struct vm *vm, struct text a, struct text b)
{
    size_t size = min_size(a.size, b.size);
    vm_scan(vm, size);
    int sign = memcmp(a.data, b.data, size);
    return sign ? order_of(sign < 0, true) : order_of(a.size < b.size, b.size < a.size);
}

static size_t common_prefix(struct vm *vm, struct list a, struct list b)
{
    size_t i = 0;
    while (i < a.count && i < b.count && value_equals(vm, list_at(a, i), list_at(b, i)))
        i++;
    return i;
}

static bool dicts_equal(struct vm *vm, const struct dict *a, const struct dict *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct value *other = dict_find(vm, b, a->keys[i]);
        if (!other || !value_equals(vm, a->values[i], *other))
            return false;
    }
    return true;
}

static bool same_kind_equals(struct vm *vm, struct value a, struct value b)
{
    switch (a.kind) {
    case VALUE_UNDEFINED:
    case VALUE_NONE:
        return true;
    case VALUE_STRING:
        return a.text.size == b.text.size && order_strings(vm, a.text, b.text) == ORDER_EQUAL;
    case VALUE_LIST:
    case VALUE_TUPLE:
    case VALUE_RANGE:
        return a.list.count == b.list.count && common_prefix(vm, a.list, b.list) == a.list.count;
    case VALUE_DICT:
        return a.dict == b.dict || dicts_equal(vm, a.dict, b.dict);
    case VALUE_NAMESPACE:
        return a.dict == b.dict;
    default:
        vm_unsupported(vm, "comparing %s with another", value_kind_name(a));
    }
}

bool value_equals(struct vm *vm, struct value a, struct value b)
{
    vm_enter(vm);
    bool equal = value_is_number(a) && value_is_number(b)
                     ? order_numbers(a, b) == ORDER_EQUAL
                     : a.kind == b.kind && same_kind_equals(vm, a, b);
    vm_leave(vm);
    return equal;
}

static enum order order_lists(struct vm *vm, struct list a, struct list b)
{
    size_t i = common_prefix(vm, a, b);
    if (i == a.count || i == b.count)
        return order_of(a.count < b.count, b.count < a.count);
    vm_enter(vm);
    enum order order = value_order(vm, list_at(a, i), list_at(b, i));
    vm_leave(vm);
    return order;
}

enum order value_order(struct vm *vm, struct value a, struct value b)
{
    vm_spend(vm, 1);
    if (value_is_number(a) && value_is_number(b))
        return order_numbers(a, b);
    if (a.kind == b.kind && a.kind == VALUE_STRING)
        return order_strings(vm, a.text, b.text);
    if (a.kind == b.kind && value_is_array(a))
        return order_lists(vm, a.list, b.list);
    if (a.kind == b.kind && a.kind == VALUE_VIEW)
        vm_unsupported(vm, "comparing %s with another", value_kind_name(a));
    vm_error(vm, "cannot order %s and %s", value_kind_name(a), value_kind_name(b));
}

void value_check_hashable(struct vm *vm, struct value v)
{
    if (v.kind == VALUE_LIST || v.kind == VALUE_DICT)
        vm_error(vm, "%s cannot be a key", value_kind_name(v));
    if (v.kind == VALUE_VIEW)
        vm_unsupported(vm, "%s as a key", value_kind_name(v));
    vm_enter(vm);
    for (size_t i = 0; v.kind == VALUE_TUPLE && i < v.list.count; i++)
        value_check_hashable(vm, list_at(v.list, i));
    vm_leave(vm);
}

bool value_contains(struct vm *vm, struct value container, struct value item)
{
    if (container.kind == VALUE_STRING)
        return text_find(vm, container.text, 0, value_need_string(vm, item)) != TEXT_NOT_FOUND;
    if (container.kind == VALUE_DICT)
        value_check_hashable(vm, item);
    struct list items = value_items(vm, container);
    for (size_t i = 0; i < items.count; i++)
        if (value_equals(vm, list_at(items, i), item))
            return true;
    return false;
}

/* Merges the sorted runs from[0, middle) and from[middle, end) of indexes into `keys`. */
static void merge(struct vm *vm, size_t *to, const size_t *from, size_t middle, size_t end,
                  struct list keys, enum order earlier)
{
    for (size_t i = 0, left = 0, right = middle; i < end; i++) {
        bool take_right =
            left == middle || (right < end && value_order(vm, list_at(keys, from[right]),
                                                          list_at(keys, from[left])) == earlier);
        to[i] = from[take_right ? right++ : left++];
    }
}

struct list list_sort(struct vm *vm, struct list items, struct list keys, bool reverse)
{
    size_t count = items.count;
    size_t *order = vm_alloc(vm, count, 2 * sizeof *order), *merged = order + count;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t i = 0; i < count; i += 2 * run)
            merge(vm, merged + i, order + i, min_size(run, count - i), min_size(2 * run, count - i),
                  keys, reverse ? ORDER_GREATER : ORDER_LESS);
        memcpy(order, merged, count * sizeof *order);
    }
    struct list sorted = {0};
    for (size_t i = 0; i < count; i++)
        list_append(vm, &sorted, list_at(items, order[i]));
    return sorted;
}
