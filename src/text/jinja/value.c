/* Making values, and the containers behind them. */
#include "text/jinja/value.h"

#include <string.h>

#include "base/json.h"
#include "base/utf8.h"

/* Lists are views of items[0, count). One that ends where they end grows in place. */
struct list_buffer {
    size_t count, capacity;
    struct value items[];
};

struct list list_of(const struct value *items, size_t count)
{
    return (struct list){.items = items, .count = count, .step = 1};
}

struct value list_at(struct list list, size_t index)
{
    if (list.items)
        return list.items[(int64_t)index * list.step];
    /* The result fits, even where the product alone does not. */
    return value_integer((int64_t)((uint64_t)list.first + index * (uint64_t)list.step));
}

void list_append(struct vm *vm, struct list *list, struct value item)
{
    struct list_buffer *b = list->items && list->step == 1 ? list->buffer : NULL;
    if (!b || list->items + list->count != b->items + b->count || b->count == b->capacity) {
        size_t capacity = 2 * list->count + 2;
        b = vm_alloc(vm, 1, sizeof *b + capacity * sizeof item);
        b->capacity = capacity;
        for (; b->count < list->count; b->count++)
            b->items[b->count] = list_at(*list, b->count);
        *list = list_of(b->items, b->count);
        list->buffer = b;
    }
    b->items[b->count++] = item;
    list->count++;
}

void list_extend(struct vm *vm, struct list *list, struct list tail)
{
    for (size_t i = 0; i < tail.count; i++)
        list_append(vm, list, list_at(tail, i));
}

/* The count if the key is not there. */
static size_t dict_index(struct vm *vm, const struct dict *dict, struct value key)
{
    size_t i = 0;
    while (i < dict->count && !value_equals(vm, dict->keys[i], key))
        i++;
    return i;
}

const struct value *dict_find(struct vm *vm, const struct dict *dict, struct value key)
{
    size_t i = dict_index(vm, dict, key);
    return i < dict->count ? &dict->values[i] : NULL;
}

static void dict_reserve(struct vm *vm, struct dict *dict, size_t capacity)
{
    struct value *keys = vm_alloc(vm, capacity, 2 * sizeof *keys), *values = keys + capacity;
    for (size_t i = 0; i < dict->count; i++) {
        keys[i] = dict->keys[i];
        values[i] = dict->values[i];
    }
    *dict = (struct dict){keys, values, dict->count, capacity};
}

void dict_set(struct vm *vm, struct dict *dict, struct value key, struct value value)
{
    value_check_hashable(vm, key);
    size_t i = dict_index(vm, dict, key);
    if (i == dict->capacity)
        dict_reserve(vm, dict, 2 * dict->count + 2);
    if (i == dict->count)
        dict->keys[dict->count++] = key;
    dict->values[i] = value;
}

struct list dict_pairs(struct vm *vm, const struct dict *dict)
{
    struct value *pairs = vm_alloc(vm, dict->count, 3 * sizeof *pairs);
    for (size_t i = 0; i < dict->count; i++) {
        struct value *pair = pairs + dict->count + 2 * i;
        pair[0] = dict->keys[i];
        pair[1] = dict->values[i];
        pairs[i] = value_list(VALUE_TUPLE, list_of(pair, 2));
    }
    return list_of(pairs, dict->count);
}

struct value value_new_dict(struct vm *vm, enum value_kind kind)
{
    return (struct value){.kind = kind, .dict = vm_new(vm, struct dict)};
}

struct value value_generator(struct vm *vm, struct list items)
{
    struct value v = {.kind = VALUE_GENERATOR, .generator = vm_new(vm, struct generator)};
    v.generator->items = items;
    return v;
}

static struct value import_string(struct vm *vm, struct span span, bool foreign)
{
    if (utf8_valid_prefix(span) != span.size)
        vm_error(vm, "a variable holds text that is not valid UTF-8");
    struct text text = text_of_span(span);
    if (foreign)
        text.marks = memset(vm_alloc(vm, span.size, 1), 1, span.size);
    return (struct value){.kind = VALUE_STRING, .foreign = foreign, .text = text};
}

static struct value import_member(struct vm *vm, const char *key, json_t *json, bool foreign,
                                  const struct jinja_input *input)
{
    struct value v = value_from_json(vm, json, foreign, input);
    if (foreign && v.kind == VALUE_STRING && input->unmark)
        input->unmark(input->user, key, json_span(json), (uint8_t *)v.text.marks);
    return v;
}

static struct value import_array(struct vm *vm, json_t *array, bool foreign,
                                 const struct jinja_input *input)
{
    size_t count = json_array_size(array);
    struct value *items = vm_alloc(vm, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = import_member(vm, NULL, json_array_get(array, i), foreign, input);
    return value_list(VALUE_LIST, list_of(items, count));
}

static struct value import_object(struct vm *vm, json_t *object, bool foreign,
                                  const struct jinja_input *input)
{
    struct value v = value_new_dict(vm, VALUE_DICT);
    dict_reserve(vm, v.dict, json_object_size(object));
    for (void *it = json_object_iter(object); it; it = json_object_iter_next(object, it)) {
        struct span key = {json_object_iter_key(it), json_object_iter_key_len(it)};
        json_t *member = json_object_iter_value(it);
        v.dict->keys[v.dict->count] = import_string(vm, key, foreign);
        v.dict->values[v.dict->count++] = import_member(vm, key.data, member, foreign, input);
    }
    return v;
}

struct value value_from_json(struct vm *vm, json_t *json, bool foreign,
                             const struct jinja_input *input)
{
    struct value v = value_none();
    vm_enter(vm);
    if (json_big_digits(json))
        v = (struct value){.kind = VALUE_REAL,
                           .big = true,
                           .real = json_real_value(json_approximate(json)),
                           .digits = json_big_digits(json)};
    else if (json_is_object(json))
        v = import_object(vm, json, foreign, input);
    else if (json_is_array(json))
        v = import_array(vm, json, foreign, input);
    else if (json_is_string(json))
        v = import_string(vm, json_span(json), foreign);
    else if (json_is_integer(json))
        v = value_integer(json_integer_value(json));
    else if (json_is_real(json))
        v = value_real(json_real_value(json));
    else if (json_is_boolean(json))
        v = value_boolean(json_is_true(json));
    vm_leave(vm);
    v.foreign = foreign;
    return v;
}

const char *value_kind_name(struct value v)
{
    static const char *const names[] = {
        [VALUE_ABSENT] = "nothing",
        [VALUE_UNDEFINED] = "an undefined value",
        [VALUE_NONE] = "none",
        [VALUE_BOOLEAN] = "a boolean",
        [VALUE_INTEGER] = "an integer",
        [VALUE_REAL] = "a float",
        [VALUE_STRING] = "a string",
        [VALUE_LIST] = "a list",
        [VALUE_TUPLE] = "a tuple",
        [VALUE_RANGE] = "a range",
        [VALUE_VIEW] = "a view of a mapping",
        [VALUE_GENERATOR] = "a generator",
        [VALUE_DICT] = "a mapping",
        [VALUE_NAMESPACE] = "a namespace",
        [VALUE_LOOP] = "a loop variable",
        [VALUE_MACRO] = "a macro",
        [VALUE_FUNCTION] = "a function",
    };
    return names[v.kind];
}

void value_fail_type(struct vm *vm, struct value v, const char *expected)
{
    if (v.kind == VALUE_UNDEFINED)
        vm_error(vm, "'%.*s' is undefined", SPAN_ARGS(v.name));
    if (v.kind == VALUE_LOOP)
        vm_unsupported(vm, "the loop variable as %s", expected);
    vm_error(vm, "expected %s, not %s", expected, value_kind_name(v));
}

int64_t value_need_integer(struct vm *vm, struct value v)
{
    if (!value_is_integer(v))
        value_fail_type(vm, v, "an integer");
    return v.integer;
}

struct text value_need_string(struct vm *vm, struct value v)
{
    if (v.kind != VALUE_STRING)
        value_fail_type(vm, v, "a string");
    return v.text;
}

static bool holds_list(struct value v)
{
    return value_is_array(v) || v.kind == VALUE_RANGE || v.kind == VALUE_VIEW;
}

bool value_is_true(struct value v)
{
    if (value_is_number(v))
        return v.kind == VALUE_REAL ? v.real != 0 : v.integer != 0;
    if (v.kind == VALUE_STRING)
        return v.text.size > 0;
    if (holds_list(v))
        return v.list.count > 0;
    if (v.kind == VALUE_DICT)
        return v.dict->count > 0;
    return value_is_given(v) && v.kind != VALUE_UNDEFINED;
}

size_t value_length(struct vm *vm, struct value v)
{
    if (v.kind == VALUE_STRING)
        return text_length(vm, v.text);
    if (v.kind == VALUE_GENERATOR)
        value_fail_type(vm, v, "a sequence");
    return value_items(vm, v).count;
}

static struct list characters(struct vm *vm, struct text text)
{
    size_t count = text_length(vm, text);
    struct value *items = vm_alloc(vm, count, sizeof *items);
    for (size_t i = 0, at = 0; i < count; i++) {
        size_t start = at;
        text_next(text, &at);
        items[i] = value_string(text_part(text, start, at));
    }
    return list_of(items, count);
}

struct list value_items(struct vm *vm, struct value v)
{
    if (holds_list(v))
        return v.list;
    if (v.kind == VALUE_STRING)
        return characters(vm, v.text);
    if (v.kind == VALUE_DICT)
        return list_of(v.dict->keys, v.dict->count);
    if (v.kind == VALUE_UNDEFINED)
        return (struct list){0};
    if (v.kind != VALUE_GENERATOR)
        value_fail_type(vm, v, "a sequence");
    /* Python's would go on from wherever its first reader stopped. */
    if (v.generator->used && v.generator->items.count)
        vm_unsupported(vm, "reading a generator twice; pass it through the list filter first");
    v.generator->used = true;
    return v.generator->items;
}
