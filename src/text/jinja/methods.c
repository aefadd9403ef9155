/* The methods of strings, mappings and lists. */
#include "text/jinja/builtins.h"

static struct value method_strip(struct vm *vm, const struct call *call)
{
    bool given = value_is_given(call->arg[0]);
    struct text chars = given ? value_need_string(vm, call->arg[0]) : text_of("");
    struct text text = text_strip(vm, call->self.text, given ? &chars : NULL, call->variant);
    return value_string_from(call->self, text);
}

static struct value method_case(struct vm *vm, const struct call *call)
{
    return value_string_from(call->self, text_change_case(vm, call->self.text, call->variant));
}

static bool has_affix(struct vm *vm, struct text text, struct text affix, enum text_side side)
{
    vm_scan(vm, affix.size);
    return affix.size <= text.size &&
           text_has_at(text, side == SIDE_LEFT ? 0 : text.size - affix.size, affix);
}

static struct value method_has_affix(struct vm *vm, const struct call *call)
{
    struct list all = call->arg[0].kind == VALUE_TUPLE ? call->arg[0].list : list_of(call->arg, 1);
    for (size_t i = 0; i < all.count; i++)
        if (has_affix(vm, call->self.text, value_need_string(vm, list_at(all, i)), call->variant))
            return value_boolean(true);
    return value_boolean(false);
}

static struct value method_remove_affix(struct vm *vm, const struct call *call)
{
    struct text text = call->self.text, affix = value_need_string(vm, call->arg[0]);
    if (has_affix(vm, text, affix, call->variant))
        text = call->variant == SIDE_LEFT ? text_part(text, affix.size, text.size)
                                          : text_part(text, 0, text.size - affix.size);
    return value_string_from(call->self, text);
}

static size_t find_last(struct vm *vm, struct text text, struct text needle)
{
    for (size_t end = text.size + 1; end-- > needle.size;) {
        vm_scan(vm, needle.size);
        if (text_has_at(text, end - needle.size, needle))
            return end - needle.size;
    }
    return TEXT_NOT_FOUND;
}

static size_t find_from(struct vm *vm, struct text text, struct text needle, enum text_side side)
{
    return side == SIDE_LEFT ? text_find(vm, text, 0, needle) : find_last(vm, text, needle);
}

static struct value method_find_text(struct vm *vm, const struct call *call)
{
    struct text text = call->self.text;
    size_t at = find_from(vm, text, value_need_string(vm, call->arg[0]), call->variant);
    if (at == TEXT_NOT_FOUND)
        return value_integer(-1);
    return value_integer((int64_t)text_length(vm, text_part(text, 0, at)));
}

static struct value method_count_text(struct vm *vm, const struct call *call)
{
    struct text text = call->self.text, needle = value_need_string(vm, call->arg[0]);
    if (!needle.size)
        return value_integer((int64_t)text_length(vm, text) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = text_find(vm, text, at, needle)) != TEXT_NOT_FOUND; at += needle.size)
        count++;
    return value_integer(count);
}

/* Finds the white space nearest to one side, as text[*start, *end). */
static bool find_space(struct vm *vm, struct text text, enum text_side side, size_t *start,
                       size_t *end)
{
    *start = *end = side == SIDE_LEFT ? 0 : text.size;
    while (side == SIDE_LEFT ? *end < text.size : *start > 0) {
        vm_spend(vm, 1);
        *start = *end = side == SIDE_LEFT ? *end : *start;
        if (char_is_space(side == SIDE_LEFT ? text_next(text, end) : text_previous(text, start)))
            return true;
    }
    return false;
}

/* Takes the piece on one side of the nearest separator, or white space if that is empty. */
static bool cut_piece(struct vm *vm, struct text *rest, struct text separator, enum text_side side,
                      struct text *piece)
{
    size_t start, end;
    if (separator.size) {
        start = find_from(vm, *rest, separator, side);
        if (start == TEXT_NOT_FOUND)
            return false;
        end = start + separator.size;
    } else if (!find_space(vm, *rest, side, &start, &end)) {
        return false;
    }
    struct text left = text_part(*rest, 0, start), right = text_part(*rest, end, rest->size);
    *piece = side == SIDE_LEFT ? left : right;
    *rest = side == SIDE_LEFT ? right : left;
    return true;
}

static struct value method_split(struct vm *vm, const struct call *call)
{
    enum text_side side = call->variant;
    bool by_space = !value_is_given(call->arg[0]);
    struct text separator = by_space ? text_of("") : value_need_string(vm, call->arg[0]);
    int64_t cuts = call->arg[1].kind == VALUE_ABSENT ? -1 : value_need_integer(vm, call->arg[1]);
    if (!by_space && !separator.size)
        vm_error(vm, "cannot split at an empty separator");

    struct list pieces = {0};
    struct text rest = call->self.text, piece;
    for (;;) {
        if (by_space)
            rest = text_strip(vm, rest, NULL, side);
        if ((int64_t)pieces.count == cuts || !cut_piece(vm, &rest, separator, side, &piece))
            break;
        list_append(vm, &pieces, value_string_from(call->self, piece));
    }
    if (rest.size || !by_space)
        list_append(vm, &pieces, value_string_from(call->self, rest));
    struct value list = value_list(VALUE_LIST, pieces);
    if (side == SIDE_RIGHT)
        return value_slice(vm, list, value_none(), value_none(), value_integer(-1));
    return list;
}

static bool ends_line(int32_t c)
{
    return (c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 ||
           c == 0x2029;
}

struct list text_lines(struct vm *vm, struct text text)
{
    vm_spend(vm, text.size / 2);
    struct list lines = {0};
    size_t start = 0;
    for (size_t at = 0; at < text.size;) {
        size_t end = at;
        if (!ends_line(text_next(text, &at)))
            continue;
        list_append(vm, &lines, value_string(text_part(text, start, end)));
        at += text_has_at(text, end, text_of("\r\n"));
        start = at;
    }
    if (start < text.size)
        list_append(vm, &lines, value_string(text_part(text, start, text.size)));
    return lines;
}

/* Markup would escape the method's arguments, or hand its kind on to every result. */
static struct text plain_self(struct vm *vm, const struct call *call, const char *method)
{
    if (call->self.markup)
        vm_unsupported(vm, "%s on a string that is marked safe", method);
    return call->self.text;
}

static struct value method_splitlines(struct vm *vm, const struct call *call)
{
    return value_list(VALUE_LIST, text_lines(vm, plain_self(vm, call, "splitlines")));
}

static struct value method_replace(struct vm *vm, const struct call *call)
{
    int64_t count = call->arg[2].kind == VALUE_ABSENT ? -1 : value_need_integer(vm, call->arg[2]);
    return value_string(text_replace(vm, plain_self(vm, call, "replace"),
                                     value_need_string(vm, call->arg[0]),
                                     value_need_string(vm, call->arg[1]), count));
}

static struct value method_join(struct vm *vm, const struct call *call)
{
    struct text separator = plain_self(vm, call, "join"), out = text_of("");
    struct list items = value_items(vm, call->arg[0]);
    vm_spend(vm, items.count);
    for (size_t i = 0; i < items.count; i++) {
        if (i)
            text_append(vm, &out, separator);
        text_append(vm, &out, value_need_string(vm, list_at(items, i)));
    }
    return value_string(out);
}

static struct value method_get(struct vm *vm, const struct call *call)
{
    value_check_hashable(vm, call->arg[0]);
    const struct value *found = dict_find(vm, call->self.dict, call->arg[0]);
    if (found)
        return *found;
    return call->arg[1].kind == VALUE_ABSENT ? value_none() : call->arg[1];
}

enum { VIEW_KEYS, VIEW_VALUES, VIEW_ITEMS };

static struct value method_view(struct vm *vm, const struct call *call)
{
    const struct dict *dict = call->self.dict;
    if (call->variant == VIEW_ITEMS)
        return value_list(VALUE_VIEW, dict_pairs(vm, dict));
    return value_list(VALUE_VIEW,
                      list_of(call->variant == VIEW_KEYS ? dict->keys : dict->values, dict->count));
}

static struct value method_count_items(struct vm *vm, const struct call *call)
{
    int64_t count = 0;
    for (size_t i = 0; i < call->self.list.count; i++)
        count += value_equals(vm, list_at(call->self.list, i), call->arg[0]);
    return value_integer(count);
}

static struct value method_index(struct vm *vm, const struct call *call)
{
    for (size_t i = 0; i < call->self.list.count; i++)
        if (value_equals(vm, list_at(call->self.list, i), call->arg[0]))
            return value_integer((int64_t)i);
    vm_error(vm, "index: the value is not in the list");
}

static const struct builtin string_methods[] = {
    {"capitalize", method_case, .variant = CASE_CAPITALIZE},
    {"count", method_count_text, {"sub"}, .required = 1},
    {"endswith", method_has_affix, {"suffix"}, .required = 1, .variant = SIDE_RIGHT},
    {"find", method_find_text, {"sub"}, .required = 1, .variant = SIDE_LEFT},
    {"format", method_format, .variadic = true},
    {"join", method_join, {"iterable"}, .required = 1},
    {"lower", method_case, .variant = CASE_LOWER},
    {"lstrip", method_strip, {"chars"}, .variant = SIDE_LEFT},
    {"removeprefix", method_remove_affix, {"prefix"}, .required = 1, .variant = SIDE_LEFT},
    {"removesuffix", method_remove_affix, {"suffix"}, .required = 1, .variant = SIDE_RIGHT},
    {"replace", method_replace, {"old", "new", "count"}, .required = 2},
    {"rfind", method_find_text, {"sub"}, .required = 1, .variant = SIDE_RIGHT},
    {"rsplit", method_split, {"sep", "maxsplit"}, .variant = SIDE_RIGHT},
    {"rstrip", method_strip, {"chars"}, .variant = SIDE_RIGHT},
    {"split", method_split, {"sep", "maxsplit"}, .variant = SIDE_LEFT},
    {"splitlines", method_splitlines, .required = 0},
    {"startswith", method_has_affix, {"prefix"}, .required = 1, .variant = SIDE_LEFT},
    {"strip", method_strip, {"chars"}, .variant = SIDE_BOTH},
    {"title", method_case, .variant = CASE_TITLE},
    {"upper", method_case, .variant = CASE_UPPER},
    {0},
};

static const struct builtin dict_methods[] = {
    {"get", method_get, {"key", "default"}, .required = 1},
    {"items", method_view, .variant = VIEW_ITEMS},
    {"keys", method_view, .variant = VIEW_KEYS},
    {"values", method_view, .variant = VIEW_VALUES},
    {0},
};

static const struct builtin list_methods[] = {
    {"count", method_count_items, {"value"}, .required = 1},
    {"index", method_index, {"value"}, .required = 1},
    {0},
};

/* All the attributes of Python's types, by what becomes of them here. */
static const struct attributes {
    const struct builtin *methods;
    const char *hidden;  /* they change the object, so the sandbox makes them undefined */
    const char *missing; /* not implemented */
} attributes[VALUE_FUNCTION + 1] = {
    [VALUE_BOOLEAN] = {.missing = " real imag numerator denominator conjugate bit_length "},
    [VALUE_INTEGER] = {.missing = " real imag numerator denominator conjugate bit_length "},
    [VALUE_REAL] = {.missing = " real imag conjugate is_integer hex "},
    [VALUE_STRING] = {string_methods,
                      .missing = " casefold center encode expandtabs format_map index isalnum "
                                 "isalpha isascii isdecimal isdigit isidentifier islower isnumeric "
                                 "isprintable isspace istitle isupper ljust maketrans partition "
                                 "rindex rjust rpartition swapcase translate zfill "},
    [VALUE_LIST] = {list_methods, " append clear extend insert pop remove reverse sort ", " copy "},
    [VALUE_TUPLE] = {.methods = list_methods},
    [VALUE_RANGE] = {list_methods, .missing = " start stop step "},
    [VALUE_DICT] = {dict_methods, " clear pop popitem setdefault update ", " copy fromkeys "},
    [VALUE_MACRO] = {.missing = " name arguments caller catch_kwargs catch_varargs "},
};

bool method_find(struct vm *vm, struct value self, struct span name, struct value *out)
{
    const struct attributes *a = &attributes[self.kind];
    vm_spend(vm, 4);
    const struct builtin *method = a->methods ? builtin_find(a->methods, name) : NULL;
    if (method) {
        struct value *bound = vm_new(vm, struct value);
        *bound = self;
        *out = (struct value){.kind = VALUE_FUNCTION, .function = {method, bound}};
        return true;
    }
    vm_scan(vm, a->missing ? strlen(a->missing) : 0);
    if (a->missing && words_include(a->missing, name))
        vm_unsupported(vm, "the attribute '%.*s' of %s", SPAN_ARGS(name), value_kind_name(self));
    *out = value_undefined(name);
    return a->hidden && words_include(a->hidden, name);
}
