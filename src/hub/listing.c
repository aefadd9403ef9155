#include "hub/listing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_hex(const char *text, size_t digits)
{
    return text && strspn(text, "0123456789abcdef") == digits && !text[digits];
}

bool is_commit(const char *text)
{
    return is_hex(text, SHA1_DIGITS);
}

bool is_digest(const char *text)
{
    return is_hex(text, SHA1_DIGITS) || is_hex(text, SHA256_DIGITS);
}

static bool is_safe_path(const char *path)
{
    if (!path || strlen(path) >= REPO_PATH_LIMIT)
        return false;
    for (const char *c = path; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f || *c == '\\')
            return false;
    for (;;) {
        size_t size = strcspn(path, "/");
        if (strspn(path, ".") >= size) /* empty, "." or ".." */
            return false;
        if (!path[size])
            return true;
        path += size + 1;
    }
}

static bool is_device(const char *name)
{
    static const char *const devices[] = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"};
    size_t size = strcspn(name, "./");
    while (size && name[size - 1] == ' ')
        size--;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (size == strlen(devices[i]) && !strncasecmp(name, devices[i], size))
            return true;
    return size == 4 && (!strncasecmp(name, "COM", 3) || !strncasecmp(name, "LPT", 3)) &&
           name[3] >= '0' && name[3] <= '9';
}

bool is_portable_path(const char *path)
{
    for (const char *name = path;; name += strcspn(name, "/") + 1) {
        const size_t size = strcspn(name, "/");
        /* Windows drops the spaces and dots that end a name, so ".. " would lead out. */
        if (is_device(name) || strspn(name, ". ") >= size)
            return false;
        if (!name[size])
            return !strpbrk(path, ":\\");
    }
}

int listing_add(struct listing *listing, const char *path, uint64_t size, const char *digest,
                struct trit_error *err)
{
    if (!is_safe_path(path))
        return 0;
    if (listing->count == listing->capacity) {
        size_t capacity = 2 * listing->capacity + 16;
        struct repo_file *files = realloc(listing->files, capacity * sizeof *files);
        if (!files)
            return fail_nomem(err);
        listing->files = files;
        listing->capacity = capacity;
    }
    struct repo_file *file = &listing->files[listing->count];
    *file = (struct repo_file){.path = strdup(path), .size = size};
    if (!file->path)
        return fail_nomem(err);
    if (is_digest(digest))
        snprintf(file->digest, sizeof file->digest, "%s", digest);
    listing->count++;
    return 0;
}

const struct repo_file *listing_find(const struct listing *listing, const char *path)
{
    for (size_t i = 0; i < listing->count; i++)
        if (!strcmp(listing->files[i].path, path))
            return &listing->files[i];
    return NULL;
}

uint64_t listing_bytes(const struct listing *listing)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < listing->count; i++)
        bytes += listing->files[i].size;
    return bytes;
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->files[i].path);
    free(listing->files);
    *listing = (struct listing){0};
}
