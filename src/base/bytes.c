#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool span_equals(struct span span, const char *text)
{
    return span.size == strlen(text) && (!span.size || !memcmp(span.data, text, span.size));
}

bool span_starts_with(struct span span, const char *prefix)
{
    size_t size = strlen(prefix);
    return span.size >= size && (!size || !memcmp(span.data, prefix, size));
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

bool skip_prefix(const char **at, const char *end, const char *prefix)
{
    const bool found = span_starts_with((struct span){*at, (size_t)(end - *at)}, prefix);
    if (found)
        *at += strlen(prefix);
    return found;
}

struct span span_trim(struct span span)
{
    while (span.size && is_space(span.data[span.size - 1]))
        span.size--;
    while (span.size && is_space(*span.data))
        span = (struct span){span.data + 1, span.size - 1};
    return span;
}

/* Makes room for `extra` bytes and a NUL. */
static bool reserve(struct bytes *b, size_t extra)
{
    if (b->failed || extra > SIZE_MAX / 4 - b->size) {
        b->failed = true;
        return false;
    }
    if (b->size + extra < b->capacity)
        return true;
    size_t capacity = max_size(b->size + extra + 1, max_size(2 * b->capacity, 64));
    char *data = realloc(b->data, capacity);
    if (!data) {
        b->failed = true;
        return false;
    }
    b->data = data;
    b->capacity = capacity;
    return true;
}

void bytes_append(struct bytes *b, const void *data, size_t size)
{
    if (!reserve(b, size))
        return;
    if (size)
        memcpy(b->data + b->size, data, size);
    b->size += size;
    b->data[b->size] = '\0';
}

void bytes_puts(struct bytes *b, const char *text)
{
    bytes_append(b, text, strlen(text));
}

void bytes_printf(struct bytes *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (!reserve(b, size < 0 ? SIZE_MAX : (size_t)size))
        return;
    va_start(args, format);
    b->size += (size_t)vsnprintf(b->data + b->size, (size_t)size + 1, format, args);
    va_end(args);
}

void bytes_set(struct bytes *b, struct span text)
{
    bytes_truncate(b, 0);
    bytes_append(b, text.data, text.size);
}

void bytes_truncate(struct bytes *b, size_t size)
{
    if (size < b->size) {
        b->size = size;
        b->data[size] = '\0';
    }
}

void bytes_free(struct bytes *b)
{
    free(b->data);
    *b = (struct bytes){0};
}
