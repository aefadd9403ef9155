#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

PRINTF_LIKE(2, 0) static void format_line(struct trit_error *err, const char *format, va_list args)
{
    vsnprintf(err->message, sizeof err->message, format, args);
    for (char *c = err->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = '?';
}

void error_set(struct trit_error *err, enum trit_status status, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    format_line(err, format, args);
    va_end(args);
    err->status = status;
}

void log_printf(const struct trit_log *log, const char *format, ...)
{
    if (!log->line)
        return;
    struct trit_error line;
    va_list args;
    va_start(args, format);
    format_line(&line, format, args);
    va_end(args);
    log->line(log->user, line.message);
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
