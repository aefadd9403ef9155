#include "text/jinja/vm.h"

#include <stdarg.h>
#include <stdio.h>

/* A fuzzer would spend most of its time on the templates that run into a limit. */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { MAX_STEPS = JINJA_MAX_STEPS / 256, MAX_MEMORY = JINJA_MAX_MEMORY / 64 };
#else
enum { MAX_STEPS = JINJA_MAX_STEPS, MAX_MEMORY = JINJA_MAX_MEMORY };
#endif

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

void *vm_alloc(struct vm *vm, size_t count, size_t size)
{
    if (count > MAX_MEMORY / size || vm->arena.total > MAX_MEMORY - count * size)
        vm_error(vm, "needs more than the limit of %d MiB of memory", MAX_MEMORY >> 20);
    void *piece = arena_alloc(&vm->arena, max_size(count, 1) * size);
    if (!piece)
        vm_fail(vm, TRIT_E_NOMEM, "out of memory");
    return piece;
}

void vm_spend(struct vm *vm, size_t steps)
{
    if (steps > MAX_STEPS - vm->steps)
        vm_error(vm, "takes more than the limit of %d steps", MAX_STEPS);
    vm->steps += steps;
}

void vm_enter(struct vm *vm)
{
    vm_spend(vm, 1);
    if (++vm->depth > JINJA_MAX_DEPTH)
        vm_error(vm, "recursion or data deeper than the limit of %d levels", JINJA_MAX_DEPTH);
}
