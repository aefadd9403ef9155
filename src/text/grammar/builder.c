#include "text/grammar/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { OVERHEAD = 32, FIRST_CAPACITY = 4 };

/* A tree that branches on two bits of the hash at each level, and so never needs rebuilding. */
struct builder_map {
    struct builder_map *children[4];
    void *value;
    size_t size;
    char key[];
};

int builder_run(struct builder *b, void (*job)(void *user), void *user)
{
    if (setjmp(b->exit))
        return b->error.status;
    job(user);
    return 0;
}

void builder_refuse(struct builder *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(b->error.message, sizeof b->error.message, format, args);
    va_end(args);
    b->error.status = TRIT_E_ARGUMENT;
    longjmp(b->exit, 1);
}

void builder_fail_nomem(struct builder *b)
{
    longjmp(b->exit, fail_nomem(&b->error));
}

static _Noreturn void refuse_size(struct builder *b, size_t limit)
{
    builder_refuse(b, "too large to compile within the limit of %zu MiB; simplify it", limit >> 20);
}

void builder_spend(struct builder *b, size_t steps)
{
    if (steps > b->steps)
        refuse_size(b, BUILDER_STEPS);
    b->steps -= steps;
}

static void *allocate(struct builder *b, struct arena *arena, size_t count, size_t size)
{
    builder_spend(b, count < SIZE_MAX / 2 / size ? count * size + OVERHEAD : SIZE_MAX);
    if (b->arena.total + b->scratch.total + count * size > b->max_bytes)
        refuse_size(b, b->max_bytes);
    void *piece = arena_alloc(arena, count * size);
    if (!piece)
        builder_fail_nomem(b);
    return piece;
}

void *builder_scratch(struct builder *b, size_t count, size_t size)
{
    return allocate(b, &b->scratch, count, size);
}

void *builder_alloc(struct builder *b, size_t count, size_t size)
{
    return allocate(b, &b->arena, count, size);
}

void *builder_keep(struct builder *b, const void *data, size_t size)
{
    b->steps += size; /* The steps for these bytes were spent on the original. */
    void *copy = builder_alloc(b, size, 1);
    return size ? memcpy(copy, data, size) : copy;
}

void *builder_grow(struct builder *b, void *items, size_t count, size_t size)
{
    if (!items)
        return builder_scratch(b, FIRST_CAPACITY, size);
    bool full = count >= FIRST_CAPACITY && !(count & (count - 1));
    return full ? memcpy(builder_scratch(b, 2 * count, size), items, count * size) : items;
}

struct span builder_join(struct builder *b, const char *before, struct span text, const char *after)
{
    size_t start = strlen(before), size = start + text.size + strlen(after);
    char *data = builder_alloc(b, size + 1, 1);
    memcpy(stpcpy(data, before), text.data, text.size);
    stpcpy(data + start + text.size, after);
    return (struct span){data, size};
}

void **builder_slot(struct builder *b, struct builder_map **map, const void *key, size_t size)
{
    builder_spend(b, size + OVERHEAD);
    uint64_t hash = 0;
    for (size_t i = 0; i < size; i++)
        hash = hash_more(hash, ((const uint8_t *)key)[i]);
    for (hash *= UINT64_C(0x9e3779b97f4a7c15); *map; hash <<= 2) {
        if ((*map)->size == size && !memcmp((*map)->key, key, size))
            return &(*map)->value;
        map = &(*map)->children[hash >> 62];
    }
    *map = builder_scratch(b, 1, sizeof **map + size);
    (*map)->size = size;
    memcpy((*map)->key, key, size);
    return &(*map)->value;
}
