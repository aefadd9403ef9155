/* The filters of sequences and mappings. */
#include "text/jinja/builtins.h"
#include "text/jinja/number.h"

static struct value no_item(void)
{
    return value_undefined(text_span(text_of("an item of an empty sequence")));
}

/* Follows a path such as "function.name" or "calls.0". A `fallback` replaces what is undefined. */
static struct value follow(struct vm *vm, struct value v, struct value path, struct value fallback)
{
    vm_spend(vm, 1);
    if (!value_is_given(path))
        return v;
    if (path.kind != VALUE_STRING) {
        v = value_item(vm, v, path);
        return v.kind == VALUE_UNDEFINED && value_is_given(fallback) ? fallback : v;
    }
    for (size_t start = 0, end; start <= path.text.size; start = end + 1) {
        end = min_size(text_find(vm, path.text, start, text_of(".")), path.text.size);
        struct value key = value_string(text_part(path.text, start, end));
        int64_t index;
        if (end > start && digit_value(key.text.data[0]) < 10 &&
            integer_parse(vm, text_span(key.text), 10, &index))
            key = value_integer(index);
        v = value_item(vm, v, key);
        if (v.kind == VALUE_UNDEFINED && value_is_given(fallback))
            v = fallback;
    }
    return v;
}

static struct list pluck(struct vm *vm, struct list items, struct value path, struct value fallback)
{
    struct list out = {0};
    for (size_t i = 0; i < items.count; i++)
        list_append(vm, &out, follow(vm, list_at(items, i), path, fallback));
    return out;
}

/* What the items are compared by. */
static struct list keys_of(struct vm *vm, struct list items, struct value path,
                           struct value case_sensitive)
{
    struct list keys = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct value key = follow(vm, list_at(items, i), path, value_none());
        if (key.kind == VALUE_STRING && !value_is_true(case_sensitive))
            key.text = text_change_case(vm, key.text, CASE_LOWER);
        list_append(vm, &keys, key);
    }
    return keys;
}

static struct value filter_length(struct vm *vm, const struct call *call)
{
    return value_integer((int64_t)value_length(vm, call->self));
}

static struct value filter_list(struct vm *vm, const struct call *call)
{
    struct list items = value_items(vm, call->self), stored = {0};
    if (!items.items) /* a range */
        list_extend(vm, &stored, items);
    return value_list(VALUE_LIST, items.items ? items : stored);
}

static struct value filter_end(struct vm *vm, const struct call *call)
{
    bool last = call->variant == SIDE_RIGHT;
    if (last && call->self.kind == VALUE_GENERATOR)
        value_fail_type(vm, call->self, "a sequence");
    if (call->self.kind == VALUE_STRING)
        return value_item(vm, last ? call->self : value_string(call->self.text),
                          value_integer(last ? -1 : 0));
    struct list items = value_items(vm, call->self);
    return items.count ? list_at(items, last ? items.count - 1 : 0) : no_item();
}

static struct value filter_reverse(struct vm *vm, const struct call *call)
{
    bool string = call->self.kind == VALUE_STRING;
    struct value reversed = value_slice(vm, string ? call->self : filter_list(vm, call),
                                        value_none(), value_none(), value_integer(-1));
    if (string || call->self.kind == VALUE_GENERATOR)
        return reversed;
    return value_generator(vm, reversed.list);
}

static struct value filter_join(struct vm *vm, const struct call *call)
{
    struct text out = text_of("");
    struct text separator =
        call->arg[0].kind == VALUE_ABSENT ? out : value_to_text(vm, call->arg[0]);
    struct list items = value_items(vm, call->self);
    for (size_t i = 0; i < items.count; i++) {
        struct value item = follow(vm, list_at(items, i), call->arg[1], value_none());
        if (i)
            text_append(vm, &out, separator);
        text_append(vm, &out, value_to_text(vm, item));
    }
    return value_string(out);
}

static struct list pairs_of(struct vm *vm, struct value v)
{
    if (v.kind != VALUE_DICT)
        value_fail_type(vm, v, "a mapping");
    return dict_pairs(vm, v.dict);
}

static struct value filter_items(struct vm *vm, const struct call *call)
{
    bool undefined = call->self.kind == VALUE_UNDEFINED;
    return value_generator(vm, undefined ? (struct list){0} : pairs_of(vm, call->self));
}

static bool is_reversed(struct vm *vm, struct value reverse)
{
    return reverse.kind != VALUE_ABSENT && value_need_integer(vm, reverse);
}

static struct value filter_dictsort(struct vm *vm, const struct call *call)
{
    struct list pairs = pairs_of(vm, call->self);
    struct value by = call->arg[1];
    bool by_value = value_equals(vm, by, value_string(text_of("value")));
    if (!by_value && by.kind != VALUE_ABSENT && !value_equals(vm, by, value_string(text_of("key"))))
        vm_error(vm, "dictsort sorts by 'key' or by 'value'");
    struct list keys = keys_of(vm, pairs, value_integer(by_value), call->arg[0]);
    return value_list(VALUE_LIST, list_sort(vm, pairs, keys, is_reversed(vm, call->arg[2])));
}

static struct value filter_sort(struct vm *vm, const struct call *call)
{
    struct value path = call->arg[2];
    if (path.kind == VALUE_STRING && value_contains(vm, path, value_string(text_of(","))))
        vm_unsupported(vm, "sorting by several attributes");
    struct list items = value_items(vm, call->self);
    struct list keys = keys_of(vm, items, path, call->arg[1]), wrapped = {0};
    /* In lists of one, equal keys pass even if their kind has no order. */
    for (size_t i = 0; i < keys.count; i++)
        list_append(vm, &wrapped, value_list(VALUE_LIST, list_of(&keys.items[i], 1)));
    return value_list(VALUE_LIST, list_sort(vm, items, wrapped, is_reversed(vm, call->arg[0])));
}

static struct value filter_extreme(struct vm *vm, const struct call *call)
{
    struct list items = value_items(vm, call->self);
    struct list keys = keys_of(vm, items, call->arg[1], call->arg[0]);
    size_t best = 0;
    for (size_t i = 1; i < items.count; i++)
        if ((int)value_order(vm, list_at(keys, i), list_at(keys, best)) == call->variant)
            best = i;
    return items.count ? list_at(items, best) : no_item();
}

static struct value filter_unique(struct vm *vm, const struct call *call)
{
    struct list items = value_items(vm, call->self);
    struct list keys = keys_of(vm, items, call->arg[1], call->arg[0]);
    struct dict seen = {0};
    for (size_t i = 0; i < items.count; i++)
        if (!dict_find(vm, &seen, list_at(keys, i)))
            dict_set(vm, &seen, list_at(keys, i), list_at(items, i));
    return value_generator(vm, list_of(seen.values, seen.count));
}

static struct value filter_sum(struct vm *vm, const struct call *call)
{
    struct list items = pluck(vm, value_items(vm, call->self), call->arg[0], value_none());
    struct value sum = call->arg[1].kind == VALUE_ABSENT ? value_integer(0) : call->arg[1];
    for (size_t i = 0; i < items.count; i++)
        sum = value_operate(vm, OP_ADD, sum, list_at(items, i));
    return sum;
}

static struct value take_argument(struct vm *vm, struct jinja_arguments *rest, const char *what)
{
    if (!rest->count || rest->at->name.size)
        vm_error(vm, "a filter needs %s as an argument", what);
    rest->count--;
    return rest->at++->value;
}

/* Takes the name of a filter or a test. */
static const struct builtin *take_builtin(struct vm *vm, struct jinja_arguments *rest,
                                          const char *what,
                                          const struct builtin *(*find)(struct span name))
{
    struct text name = value_need_string(vm, take_argument(vm, rest, "a name"));
    const struct builtin *builtin = find(text_span(name));
    if (!builtin)
        vm_unsupported(vm, "the %s '%.*s'", what, SPAN_ARGS(name));
    return builtin;
}

/* These filters take anything false, even none, for an empty sequence. */
static struct list items_if_true(struct vm *vm, struct value v)
{
    return value_is_true(v) ? value_items(vm, v) : (struct list){0};
}

static struct value map_attribute(struct vm *vm, const struct call *call)
{
    struct list items = items_if_true(vm, call->self);
    return value_generator(vm, pluck(vm, items, call->arg[0], call->arg[1]));
}

static struct value filter_map(struct vm *vm, const struct call *call)
{
    static const struct builtin by_attribute = {
        "map", map_attribute, {"attribute", "default"}, .required = 1};
    struct jinja_arguments rest = call->all;
    if (rest.count && rest.at->name.size)
        return builtin_call(vm, &by_attribute, call->self, rest);
    const struct builtin *filter = take_builtin(vm, &rest, "filter", filter_find);
    struct list items = items_if_true(vm, call->self), out = {0};
    for (size_t i = 0; i < items.count; i++)
        list_append(vm, &out, builtin_call(vm, filter, list_at(items, i), rest));
    return value_generator(vm, out);
}

enum { SELECT = 0, REJECT = 1, BY_ATTRIBUTE = 2 };

static struct value filter_select(struct vm *vm, const struct call *call)
{
    struct jinja_arguments rest = call->all;
    struct value path = value_none();
    if (call->variant & BY_ATTRIBUTE)
        path = take_argument(vm, &rest, "an attribute");
    const struct builtin *test = rest.count ? take_builtin(vm, &rest, "test", test_find) : NULL;
    struct list items = items_if_true(vm, call->self), out = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct value v = follow(vm, list_at(items, i), path, value_none());
        if (value_is_true(test ? builtin_call(vm, test, v, rest) : v) != (call->variant & REJECT))
            list_append(vm, &out, list_at(items, i));
    }
    return value_generator(vm, out);
}

const struct builtin jinja_sequence_filters[] = {
    {"count", filter_length, .required = 0},
    {"dictsort", filter_dictsort, .parameters = {"case_sensitive", "by", "reverse"}},
    {"first", filter_end, .variant = SIDE_LEFT},
    {"items", filter_items, .required = 0},
    {"join", filter_join, .parameters = {"d", "attribute"}},
    {"last", filter_end, .variant = SIDE_RIGHT},
    {"length", filter_length, .required = 0},
    {"list", filter_list, .required = 0},
    {"map", filter_map, .variadic = true},
    {"max", filter_extreme, {"case_sensitive", "attribute"}, .variant = ORDER_GREATER},
    {"min", filter_extreme, {"case_sensitive", "attribute"}, .variant = ORDER_LESS},
    {"reject", filter_select, .variant = REJECT, .variadic = true},
    {"rejectattr", filter_select, .variant = REJECT | BY_ATTRIBUTE, .variadic = true},
    {"reverse", filter_reverse, .required = 0},
    {"select", filter_select, .variant = SELECT, .variadic = true},
    {"selectattr", filter_select, .variant = SELECT | BY_ATTRIBUTE, .variadic = true},
    {"sort", filter_sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"sum", filter_sum, .parameters = {"attribute", "start"}},
    {"unique", filter_unique, .parameters = {"case_sensitive", "attribute"}},
    {0},
};
