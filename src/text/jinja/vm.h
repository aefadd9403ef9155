/* The memory, budgets and errors of one compilation or rendering.
 *
 * Everything lives in one arena, so a failure has nothing to clean up: it jumps straight back to
 * vm_run, which returns it. No other function of the engine returns on failure.
 */
#ifndef TRIT_TEXT_JINJA_VM_H
#define TRIT_TEXT_JINJA_VM_H

#include <setjmp.h>

#include "text/arena.h"
#include "text/jinja/jinja.h"

/* Starts zeroed. */
struct vm {
    struct arena arena;
    size_t steps, depth;
    size_t line; /* for messages; 0 if there is none */
    struct trit_error error;
    jmp_buf exit;
};

/* Calls `job`. The arena outlives the call, whatever the result. */
int vm_run(struct vm *vm, void (*job)(struct vm *vm, void *user), void *user,
           struct trit_error *err);

_Noreturn void vm_fail(struct vm *vm, enum trit_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define vm_error(vm, ...) vm_fail((vm), TRIT_E_ARGUMENT, __VA_ARGS__)
#define vm_syntax_error(vm, ...) vm_fail((vm), TRIT_E_FORMAT, "syntax error: " __VA_ARGS__)
#define vm_unsupported(vm, ...) vm_fail((vm), TRIT_E_UNSUPPORTED, "not supported: " __VA_ARGS__)

/* The arguments of "%.*s" for a span, or for the start of a long one. */
#define SPAN_ARGS(span) (int)min_size((span).size, 80), (span).data

/* Zeroed, and never NULL. */
void *vm_alloc(struct vm *vm, size_t count, size_t size) __attribute__((returns_nonnull));
#define vm_new(vm, type) ((type *)vm_alloc((vm), 1, sizeof(type)))

/* Work is paid for in steps, unless it fills new memory, which has its own limit. */
void vm_spend(struct vm *vm, size_t steps);

static inline void vm_scan(struct vm *vm, size_t bytes)
{
    vm_spend(vm, 1 + bytes / 8);
}

/* Every recursion that a template can drive passes through this pair. It costs a step. */
void vm_enter(struct vm *vm);

static inline void vm_leave(struct vm *vm)
{
    vm->depth--;
}

#endif
