/* A growing run of bytes, and a view of someone else's. */
#ifndef TRIT_BASE_BYTES_H
#define TRIT_BASE_BYTES_H

#include <string.h>

#include "base/common.h"

/* Not owned, and not terminated. */
struct span {
    const char *data;
    size_t size;
};

static inline struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

bool span_equals(struct span span, const char *text);
bool span_starts_with(struct span span, const char *prefix);
/* If the bytes from *at to `end` start with the prefix, moves *at past it and returns true. */
bool skip_prefix(const char **at, const char *end, const char *prefix);
/* Returns the span without the ASCII white space at its ends. */
struct span span_trim(struct span span);

/* Starts zeroed. Once anything has been appended, `data` is followed by a NUL. A failed allocation
 * sets `failed` and makes later appends do nothing, so a caller checks once, at the end. */
struct bytes {
    char *data;
    size_t size, capacity;
    bool failed;
};

static inline struct span bytes_span(const struct bytes *b)
{
    return (struct span){b->size ? b->data : "", b->size};
}

void bytes_append(struct bytes *b, const void *data, size_t size);
void bytes_puts(struct bytes *b, const char *text);
void bytes_printf(struct bytes *b, const char *format, ...) PRINTF_LIKE(2, 3);
/* Replaces the contents with `text`, which must lie elsewhere. */
void bytes_set(struct bytes *b, struct span text);
/* Keeps the first `size` bytes. */
void bytes_truncate(struct bytes *b, size_t size);
void bytes_free(struct bytes *b);

#endif
