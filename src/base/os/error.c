/* The words for a cause. */
#include <stdarg.h>

#include "base/os/os.h"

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
              cause == ENOENT ? "no such file" : strerror(cause));
}
