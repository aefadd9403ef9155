#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_set(struct trit_error *err, enum trit_status status, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    for (char *c = err->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
    err->status = status;
}

void error_prefix(struct trit_error *err, const char *subject)
{
    if (!err)
        return;
    struct trit_error cause = *err;
    error_set(err, cause.status, "%s: %s", subject, cause.message);
}

int progress_report(const struct trit_progress *progress, uint64_t done, uint64_t total,
                    struct trit_error *err)
{
    if (progress && progress->report && !progress->report(progress->user, done, total))
        return fail(err, TRIT_E_CANCELLED, "cancelled");
    return 0;
}
