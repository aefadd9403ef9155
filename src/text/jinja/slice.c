/* Slices strings, lists and ranges. */
#include "text/jinja/value.h"

struct text text_characters_between(struct vm *vm, struct text text, size_t start, size_t count)
{
    text = text_part(text, text_offset(vm, text, start), text.size);
    return text_part(text, 0, text_offset(vm, text, count));
}

bool value_is_indexed(struct value v)
{
    return v.kind == VALUE_STRING || value_is_array(v) || v.kind == VALUE_RANGE;
}

/* Items first, first + step, and so on, all of them within the sequence. */
struct slice {
    size_t first, count;
    int64_t step;
};

static int64_t clamp(int64_t x, int64_t low, int64_t high)
{
    return x < low ? low : x > high ? high : x;
}

static int64_t resolve_bound(struct vm *vm, struct value bound, int64_t length, bool backwards,
                             int64_t otherwise)
{
    if (!value_is_given(bound))
        return otherwise;
    int64_t index = value_need_integer(vm, bound);
    return clamp(index < 0 ? index + length : index, -backwards, length - backwards);
}

static struct slice resolve_slice(struct vm *vm, int64_t length, struct value start,
                                  struct value stop, struct value stride)
{
    int64_t step = value_is_given(stride) ? value_need_integer(vm, stride) : 1;
    if (!step)
        vm_error(vm, "the step of a slice cannot be zero");
    bool backwards = step < 0;
    int64_t first = resolve_bound(vm, start, length, backwards, backwards ? length - 1 : 0);
    int64_t end = resolve_bound(vm, stop, length, backwards, backwards ? -1 : length);
    if (backwards ? first <= end : first >= end)
        return (struct slice){.step = 1};
    int64_t count = (end - first + (backwards ? 1 : -1)) / step + 1;
    return (struct slice){(size_t)first, (size_t)count, count > 1 ? step : 1};
}

static struct list slice_list(struct list list, struct slice slice)
{
    if (!slice.count)
        return (struct list){0};
    list.items += (int64_t)slice.first * list.step;
    list.count = slice.count;
    list.step *= slice.step;
    return list;
}

static struct text slice_string(struct vm *vm, struct value v, struct slice slice)
{
    if (slice.step == 1)
        return text_characters_between(vm, v.text, slice.first, slice.count);
    struct list characters = slice_list(value_items(vm, v), slice);
    struct text text = text_of("");
    for (size_t i = 0; i < characters.count; i++)
        text_append(vm, &text, list_at(characters, i).text);
    return text;
}

struct value value_slice(struct vm *vm, struct value v, struct value start, struct value stop,
                         struct value step)
{
    if (!value_is_indexed(v))
        value_fail_type(vm, v, "a string or a list to slice");
    struct slice slice = resolve_slice(vm, (int64_t)value_length(vm, v), start, stop, step);
    if (v.kind == VALUE_STRING)
        return value_string_from(v, slice_string(vm, v, slice));
    if (v.kind == VALUE_RANGE) {
        struct list stored = {0};
        list_extend(vm, &stored, v.list);
        v.list = stored;
    }
    v.list = slice_list(v.list, slice);
    return v;
}
