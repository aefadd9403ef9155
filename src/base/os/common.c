#include "base/os/common.h"

#include <stdlib.h>

/* Drafts */

bool is_draft_name(const char *name)
{
    return strlen(name) == strlen(DRAFT_PATTERN) &&
           !strncmp(name, DRAFT_PATTERN, strlen(DRAFT_PATTERN) - RANDOM_LETTERS);
}

int randomize_name(char *name)
{
    uint8_t random[RANDOM_LETTERS];
    if (os_random(random, sizeof random, NULL))
        return EIO;
    char *letters = name + strlen(name) - RANDOM_LETTERS;
    for (size_t i = 0; i < RANDOM_LETTERS; i++)
        letters[i] = (char)('a' + random[i] % 26);
    return 0;
}

int os_write_file(const char *path, const struct span *parts, size_t count, unsigned flags)
{
    struct os_draft d;
    int cause = os_draft_open(&d, path, flags);
    for (size_t i = 0; !cause && i < count; i++)
        cause = os_draft_write(&d, parts[i].data, parts[i].size);
    if (!cause)
        return os_draft_commit(&d);
    os_draft_discard(&d);
    return cause;
}

/* The names in a folder */

int names_add(struct bytes *list, const char *name)
{
    if (!strcmp(name, ".") || !strcmp(name, ".."))
        return 0;
    char *copy = strdup(name);
    if (copy)
        bytes_append(list, &copy, sizeof copy);
    if (copy && !list->failed)
        return 0;
    free(copy);
    return ENOMEM;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int names_finish(struct os_names *out, struct bytes *list, int cause)
{
    *out = (struct os_names){(char **)list->data, list->size / sizeof *out->items};
    *list = (struct bytes){0};
    if (cause)
        os_names_free(out);
    else if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_name);
    return cause;
}

void os_names_free(struct os_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free(names->items);
    *names = (struct os_names){0};
}
