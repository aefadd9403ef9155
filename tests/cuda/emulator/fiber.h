/* Switches between stacks in a few instructions. A kernel does so at every shuffle, so the switch
 * is inlined: the compiler saves only the live registers, and each place predicts its own jump. */
#ifndef TRIT_TESTS_EMULATOR_FIBER_H
#define TRIT_TESTS_EMULATOR_FIBER_H

#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

namespace emulator
{

struct fiber {
    uintptr_t stack, frame, resume;
};

/* Saves the caller's place in `from`, and goes on at `to`. */
ALWAYS_INLINE void switch_fiber(fiber *from, fiber *to)
{
#if defined(__x86_64__) && !defined(__AVX512F__)
    asm volatile("lea 1f(%%rip), %%rax\n"
                 "mov %%rsp, (%0)\n"
                 "mov %%rbp, 8(%0)\n"
                 "mov %%rax, 16(%0)\n"
                 "mov (%1), %%rsp\n"
                 "mov 8(%1), %%rbp\n"
                 "jmp *16(%1)\n"
                 "1:"
                 : "+D"(from), "+S"(to)
                 :
                 : "memory", "cc", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12",
                   "r13", "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6",
                   "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
#else
#error "The emulator runs on x86-64, and must be compiled without AVX-512."
#endif
}

/* A fiber that will call `entry`, which must not return. `top` is aligned to 16 bytes. */
ALWAYS_INLINE fiber new_fiber(char *top, void (*entry)())
{
    /* A null return address ends a debugger's trace. */
    uintptr_t *stack = reinterpret_cast<uintptr_t *>(top) - 1;
    *stack = 0;
    return {reinterpret_cast<uintptr_t>(stack), 0, reinterpret_cast<uintptr_t>(entry)};
}

} // namespace emulator

#endif
