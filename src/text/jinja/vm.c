#include "text/jinja/vm.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Under the address sanitizer each allocation is a block of its own, so that overruns show. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_SIZE = 0 };
#else
enum { BLOCK_SIZE = 64 << 10 };
#endif

struct arena_block {
    struct arena_block *next;
    alignas(max_align_t) char data[];
};

int vm_run(struct vm *vm, void (*job)(struct vm *vm, void *user), void *user,
           struct trit_error *err)
{
    if (setjmp(vm->exit)) {
        if (vm->line)
            return fail(err, vm->error.status, "line %zu: %s", vm->line, vm->error.message);
        return fail(err, vm->error.status, "%s", vm->error.message);
    }
    job(vm, user);
    return 0;
}

void vm_fail(struct vm *vm, enum trit_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(vm->error.message, sizeof vm->error.message, format, args);
    va_end(args);
    vm->error.status = status;
    longjmp(vm->exit, 1);
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct arena){0};
}

static _Noreturn void fail_memory_limit(struct vm *vm)
{
    vm_error(vm, "needs more than the limit of %d MiB of memory", JINJA_MAX_MEMORY >> 20);
}

static char *add_block(struct vm *vm, size_t size)
{
    if (size > JINJA_MAX_MEMORY - vm->arena.total)
        fail_memory_limit(vm);
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        vm_fail(vm, TRIT_E_NOMEM, "out of memory");
    block->next = vm->arena.blocks;
    vm->arena.blocks = block;
    vm->arena.total += size;
    return block->data;
}

void *vm_alloc(struct vm *vm, size_t count, size_t size)
{
    if (count > JINJA_MAX_MEMORY / size)
        fail_memory_limit(vm);
    size *= max_size(count, 1);
    if (size > BLOCK_SIZE / 8)
        return add_block(vm, size);

    struct arena *arena = &vm->arena;
    size = round_up(size, alignof(max_align_t));
    if (size > arena->left) {
        arena->next = add_block(vm, BLOCK_SIZE);
        arena->left = BLOCK_SIZE;
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

void vm_spend(struct vm *vm, size_t steps)
{
    if (steps > JINJA_MAX_STEPS - vm->steps)
        vm_error(vm, "takes more than the limit of %d steps", JINJA_MAX_STEPS);
    vm->steps += steps;
}

void vm_enter(struct vm *vm)
{
    vm_spend(vm, 1);
    if (++vm->depth > JINJA_MAX_DEPTH)
        vm_error(vm, "recursion or data deeper than the limit of %d levels", JINJA_MAX_DEPTH);
}
