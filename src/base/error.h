/* Errors are values: a status for the program and one line for the user. */
#ifndef TRIT_BASE_ERROR_H
#define TRIT_BASE_ERROR_H

#include "base/common.h"
#include "trit.h"

/* Fills *err, if given, and yields `status`, which is evaluated twice. A macro, so that analysers
 * see that the result is not 0. Control characters become '?': names come from untrusted files. */
#define fail(err, status, ...) (error_set((err), (status), __VA_ARGS__), (status))
#define fail_nomem(err) fail((err), TRIT_E_NOMEM, "out of memory")

void error_set(struct trit_error *err, enum trit_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Puts "subject: " before the message. */
void error_prefix(struct trit_error *err, const char *subject);

/* One line, cleaned as an error is, for the log if there is one. */
void log_printf(const struct trit_log *log, const char *format, ...) PRINTF_LIKE(2, 3);

/* Calls the progress callback, if there is one, and turns a refusal into TRIT_E_CANCELLED. */
int progress_report(const struct trit_progress *progress, uint64_t done, uint64_t total,
                    struct trit_error *err);

#endif
