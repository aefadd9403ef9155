#include "base/os/windows/libc.h"

#include <stdint.h>
#include <stdlib.h>

/* Templates search users' text for users' words, so this compares a rolling hash first: a long part
 * that almost matches everywhere would otherwise take quadratic time. */
void *memmem(const void *text, size_t size, const void *part, size_t part_size)
{
    static const uint64_t BASE = 0x9e3779b97f4a7c15;
    const unsigned char *at = text, *wanted = part;
    if (part_size > size)
        return NULL;
    uint64_t hash = 0, wanted_hash = 0, leaving = 1;
    for (size_t i = 0; i < part_size; i++) {
        hash = hash * BASE + at[i];
        wanted_hash = wanted_hash * BASE + wanted[i];
        leaving *= BASE;
    }
    for (size_t left = size - part_size;; at++, left--) {
        if (hash == wanted_hash && !memcmp(at, wanted, part_size))
            return (void *)at;
        if (!left)
            return NULL;
        hash = hash * BASE + at[part_size] - leaving * *at;
    }
}

char *stpcpy(char *out, const char *text)
{
    const size_t size = strlen(text);
    return (char *)memcpy(out, text, size + 1) + size;
}

char *strcasestr(const char *text, const char *part)
{
    for (const size_t size = strlen(part); _strnicmp(text, part, size) != 0; text++)
        if (!*text)
            return NULL;
    return (char *)text;
}

char *strndup(const char *text, size_t most)
{
    const size_t size = strnlen(text, most);
    char *copy = calloc(size + 1, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

char *strsep(char **rest, const char *separators)
{
    char *first = *rest, *end = first ? strpbrk(first, separators) : NULL;
    if (end)
        *end++ = '\0';
    *rest = end;
    return first;
}
