/* The memory and the budget of one compilation.
 *
 * All memory comes from two arenas, so a failure has nothing to clean up: it
 * jumps back to builder_run. No function that takes a builder returns on failure. */
#ifndef TRIT_TEXT_GRAMMAR_BUILDER_H
#define TRIT_TEXT_GRAMMAR_BUILDER_H

#include <setjmp.h>

#include "base/bytes.h"
#include "base/error.h"
#include "text/arena.h"

/* A step is a byte of memory or a nanosecond or two of work. */
enum { BUILDER_STEPS = 64 << 20 };

/* It starts zeroed, but for `steps` and `max_bytes`. */
struct builder {
    struct arena arena;   /* It lasts as long as the grammar. */
    struct arena scratch; /* It lasts until the compilation ends. */
    size_t steps;         /* This many are left. */
    size_t max_bytes;     /* Both arenas together may hold this many. */
    struct trit_error error;
    jmp_buf exit;
};

/* Calls `job`, and returns the status of b->error if it fails. Calls do not nest. */
int builder_run(struct builder *b, void (*job)(void *user), void *user);

/* Fails with TRIT_E_ARGUMENT. */
_Noreturn void builder_refuse(struct builder *b, const char *format, ...) PRINTF_LIKE(2, 3);
_Noreturn void builder_fail_nomem(struct builder *b);
void builder_spend(struct builder *b, size_t steps);

/* Both give zeroed memory. */
void *builder_scratch(struct builder *b, size_t count, size_t size)
    __attribute__((returns_nonnull));
void *builder_alloc(struct builder *b, size_t count, size_t size) __attribute__((returns_nonnull));
#define builder_new(b, type) ((type *)builder_alloc((b), 1, sizeof(type)))
/* Copies bytes, such as those of a finished array, to the lasting arena. */
void *builder_keep(struct builder *b, const void *data, size_t size)
    __attribute__((returns_nonnull));
/* Makes room for one more item in a scratch array that starts as NULL and only ever grows by this
 * call. */
void *builder_grow(struct builder *b, void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));
/* The result is followed by a NUL. */
struct span builder_join(struct builder *b, const char *before, struct span text,
                         const char *after);

/* A map from bytes to pointers, in scratch memory; NULL is an empty one. */
struct builder_map;

/* Where the value for `key` is kept; it is NULL at first. The key is copied. */
void **builder_slot(struct builder *b, struct builder_map **map, const void *key, size_t size);

/* The hash is FNV-1a, shifted so that it starts from 0. */
static inline uint64_t hash_more(uint64_t hash, uint32_t unit)
{
    const uint64_t basis = UINT64_C(0xcbf29ce484222325);
    return ((hash ^ basis ^ unit) * UINT64_C(0x100000001b3)) ^ basis;
}

#endif
