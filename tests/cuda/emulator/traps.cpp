/* Turns what the processor and the compiler's checks catch in a kernel into that kernel's failure.
 */
#include <csignal>
#include <dlfcn.h>
#include <pthread.h>
#include <ucontext.h>

#include "block.h"

namespace emulator
{

static const int caught[] = {SIGSEGV, SIGFPE};
static struct sigaction former[2];
static pthread_t runner;

static void restore_handlers()
{
    for (size_t i = 0; i < 2; i++)
        sigaction(caught[i], &former[i], nullptr);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    /* A fault of the host's recurs on return, and then goes to the host's handler. */
    if (!running_block || !pthread_equal(pthread_self(), runner)) {
        restore_handlers();
        return;
    }
    Dl_info library = {};
    dladdr(&runner, &library);
    const uintptr_t place = static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RIP] -
                            reinterpret_cast<uintptr_t>(library.dli_fbase);
    const char *at = static_cast<const char *>(info->si_addr);
    const size_t past_shared = at - running_block->shared_end;
    fail_kernel("%s, at %p (addr2line -i -e %s %#zx)",
                number == SIGFPE          ? "a division by zero"
                : past_shared < 256 << 10 ? "an access past the end of shared memory"
                                          : "an access outside every allocation",
                info->si_addr, library.dli_fname, place);
}

fault_catcher::fault_catcher()
{
    /* The handler never returns to a kernel, so its signal must not be blocked meanwhile. */
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    runner = pthread_self();
    for (size_t i = 0; i < 2; i++)
        sigaction(caught[i], &action, &former[i]);
}

fault_catcher::~fault_catcher()
{
    restore_handlers();
}

/* The kernels are compiled with some checks of UndefinedBehaviorSanitizer, but without its library.
 * The record of each check starts with this. */
struct source_place {
    const char *file;
    uint32_t line, column;
};

#define DEFINE_HANDLER(check, what)                                           \
    extern "C" void __ubsan_handle_##check##_abort(const source_place *place) \
    {                                                                         \
        fail_kernel(what " at %s:%u", place->file, place->line);              \
    }

DEFINE_HANDLER(type_mismatch_v1, "a misaligned access")
DEFINE_HANDLER(out_of_bounds, "an index out of bounds")
DEFINE_HANDLER(shift_out_of_bounds, "a shift by too many bits")

} // namespace emulator
