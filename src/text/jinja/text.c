#include "text/jinja/text.h"

#include <string.h>
#include <utf8proc.h>

#include "base/utf8.h"

/* Strings are views of data[start, end). One that touches an end of that run grows in place, which
 * no other view can notice. The marks follow the data, `capacity` bytes on. */
struct text_buffer {
    size_t start, end, capacity;
    char data[];
};

struct text text_of_span(struct span span)
{
    return (struct text){.data = span.size ? span.data : "", .size = span.size};
}

struct text text_of(const char *string)
{
    return text_of_span(span_of(string));
}

struct text text_part(struct text text, size_t start, size_t end)
{
    text.data += start;
    if (text.marks)
        text.marks += start;
    text.size = end - start;
    return text;
}

bool text_has_foreign(struct vm *vm, struct text text)
{
    vm_scan(vm, text.size);
    return text.marks && memchr(text.marks, 1, text.size);
}

static void store(struct text_buffer *b, size_t at, struct text text, bool foreign)
{
    memcpy(b->data + at, text.data, text.size);
    if (text.marks)
        memcpy(b->data + b->capacity + at, text.marks, text.size);
    else
        memset(b->data + b->capacity + at, foreign, text.size);
}

/* Copies the text to a new buffer, with room on each side. */
static struct text_buffer *relocate(struct vm *vm, struct text *text, size_t before, size_t after)
{
    size_t capacity = before + text->size + after;
    struct text_buffer *b = vm_alloc(vm, 1, sizeof *b + 2 * capacity);
    b->start = before;
    b->end = before + text->size;
    b->capacity = capacity;
    store(b, before, *text, false);
    *text = (struct text){b->data + before, (uint8_t *)b->data + capacity + before, text->size, b};
    return b;
}

static size_t spare_room(size_t size)
{
    return size / 4 + 24;
}

static void grow_right(struct vm *vm, struct text *text, struct text tail, bool foreign)
{
    struct text_buffer *b = text->buffer;
    if (!b || text->data + text->size != b->data + b->end || tail.size > b->capacity - b->end) {
        size_t spare = spare_room(text->size + tail.size);
        b = relocate(vm, text, spare, tail.size + spare);
    }
    store(b, b->end, tail, foreign);
    b->end += tail.size;
    text->size += tail.size;
}

static void grow_left(struct vm *vm, struct text *text, struct text head)
{
    struct text_buffer *b = text->buffer;
    if (!b || text->data != b->data + b->start || head.size > b->start) {
        size_t spare = spare_room(text->size + head.size);
        b = relocate(vm, text, head.size + spare, spare);
    }
    b->start -= head.size;
    store(b, b->start, head, false);
    text->data -= head.size;
    text->marks -= head.size;
    text->size += head.size;
}

void text_append(struct vm *vm, struct text *text, struct text tail)
{
    if (text->size >= tail.size) {
        if (tail.size)
            grow_right(vm, text, tail, false);
        return;
    }
    if (text->size)
        grow_left(vm, &tail, *text);
    *text = tail;
}

void text_put_span(struct vm *vm, struct text *text, struct span span, bool foreign)
{
    vm_spend(vm, 1);
    if (span.size)
        grow_right(vm, text, text_of_span(span), foreign);
}

void text_put(struct vm *vm, struct text *text, const char *string, bool foreign)
{
    text_put_span(vm, text, text_span(text_of(string)), foreign);
}

void text_put_char(struct vm *vm, struct text *text, int32_t c, bool foreign)
{
    uint8_t bytes[4];
    size_t size = (size_t)utf8proc_encode_char(c, bytes);
    text_put_span(vm, text, (struct span){(char *)bytes, size}, foreign);
}

struct text text_repeat(struct vm *vm, struct text text, int64_t times)
{
    struct text out = text_of("");
    for (; times > 0 && text.size; times /= 2) {
        if (times % 2)
            text_append(vm, &out, text);
        if (times > 1)
            text_append(vm, &text, text);
    }
    return out;
}

int32_t text_next(struct text text, size_t *at)
{
    int32_t c = (uint8_t)text.data[*at];
    if (c < 0x80)
        ++*at;
    else
        *at += (size_t)utf8proc_iterate((const uint8_t *)text.data + *at,
                                        (utf8proc_ssize_t)(text.size - *at), &c);
    return c;
}

int32_t text_previous(struct text text, size_t *at)
{
    while (utf8_continues(text.data[--*at]))
        continue;
    size_t start = *at;
    return text_next(text, &start);
}

size_t text_length(struct vm *vm, struct text text)
{
    vm_scan(vm, text.size);
    size_t length = 0;
    for (size_t i = 0; i < text.size; i++)
        length += !utf8_continues(text.data[i]);
    return length;
}

size_t text_offset(struct vm *vm, struct text text, size_t index)
{
    size_t at = 0;
    for (size_t seen = 0; at < text.size; at++)
        if (!utf8_continues(text.data[at]) && seen++ == index)
            break;
    vm_scan(vm, at);
    return at;
}

size_t text_find(struct vm *vm, struct text text, size_t from, struct text needle)
{
    const char *found = memmem(text.data + from, text.size - from, needle.data, needle.size);
    size_t end = found ? (size_t)(found - text.data) : text.size;
    vm_scan(vm, end - from + needle.size);
    return found ? end : TEXT_NOT_FOUND;
}

bool text_has_at(struct text text, size_t at, struct text part)
{
    return at <= text.size && part.size <= text.size - at &&
           !memcmp(text.data + at, part.data, part.size);
}

bool char_is_space(int32_t c)
{
    if (c < 0x80)
        return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= ' ');
    return c == 0x85 || c == 0xa0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200a) || c == 0x2028 ||
           c == 0x2029 || c == 0x202f || c == 0x205f || c == 0x3000;
}

static bool is_stripped(struct vm *vm, struct text one_char, const struct text *chars)
{
    if (chars)
        return text_find(vm, *chars, 0, one_char) != TEXT_NOT_FOUND;
    vm_spend(vm, 1);
    return char_is_space(text_next(one_char, &(size_t){0}));
}

struct text text_strip(struct vm *vm, struct text text, const struct text *chars,
                       enum text_side side)
{
    size_t start = 0, end = text.size;
    for (size_t at = start; (side & SIDE_LEFT) && start < end; start = at) {
        text_next(text, &at);
        if (!is_stripped(vm, text_part(text, start, at), chars))
            break;
    }
    for (size_t at = end; (side & SIDE_RIGHT) && start < end; end = at) {
        text_previous(text, &at);
        if (!is_stripped(vm, text_part(text, at, end), chars))
            break;
    }
    return text_part(text, start, end);
}

struct text text_replace(struct vm *vm, struct text text, struct text old, struct text new,
                         int64_t count)
{
    struct text out = text_of("");
    size_t done = 0;
    for (size_t from = 0; count; count -= count > 0) {
        size_t at = text_find(vm, text, from, old);
        if (at == TEXT_NOT_FOUND)
            break;
        text_append(vm, &out, text_part(text, done, at));
        text_append(vm, &out, new);
        from = done = at + old.size;
        if (from == text.size)
            break;
        if (!old.size) /* it matches between any two characters */
            text_next(text, &from);
    }
    text_append(vm, &out, text_part(text, done, text.size));
    return out;
}
