/* The words for a cause. */
#include <stdarg.h>

#include "base/os/os.h"

const char *os_cause_text(int cause)
{
#ifdef _WIN32 /* Its C library has poor words for these, or none. */
    switch (cause) {
    case EBUSY:
        return "Another program is using it";
    case EADDRINUSE:
        return "Address already in use";
    case EADDRNOTAVAIL:
        return "Cannot assign requested address";
    case ENOTSUP:
        return "Operation not supported";
    default:
        break;
    }
#endif
    return strerror(cause);
}

void os_error_set(struct trit_error *err, int cause, const char *format, ...)
{
    if (cause == ENOMEM) {
        (void)fail_nomem(err);
        return;
    }
    char subject[sizeof err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(subject, sizeof subject, format, args);
    va_end(args);
    error_set(err, os_status(cause), "%s: %s", subject,
              cause == ENOENT ? "no such file" : os_cause_text(cause));
}
