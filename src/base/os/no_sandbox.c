/* Code that a model wrote is run only inside the sandbox of linux/sandbox.c. */
#include "base/os/common.h"

#if !HAS_SANDBOX

int os_spawn_sandbox(struct os_process *out, int *output, const char *script, struct span input,
                     struct trit_error *err)
{
    (void)script, (void)input;
    *out = (struct os_process){0};
    *output = OS_NO_FILE;
    return fail(err, TRIT_E_UNSUPPORTED, "it needs Linux (not Android), on x86-64 or 64-bit Arm");
}

#endif
