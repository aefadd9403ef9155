/* How a tool talks to its user. The tools print nothing themselves, and know no terminal. */
#ifndef TRIT_TOOLS_CONSOLE_CONSOLE_H
#define TRIT_TOOLS_CONSOLE_CONSOLE_H

#include "base/error.h"

/* A list of numbers that the user gave. */
struct counts {
    size_t *items;
    size_t count;
};

size_t counts_largest(const struct counts *list);

enum progress_unit { PROGRESS_BYTES, PROGRESS_TOKENS, PROGRESS_CASES };

struct console {
    struct trit_log results; /* These lines are the command's output. */
    struct trit_log notes;   /* These go beside it, and are not meant for a pipe. */
    /* Names the work that `progress` reports from now on. A NULL label says that it has ended. */
    void (*show)(void *user, const char *label, enum progress_unit unit);
    struct trit_progress progress; /* `show` takes the same user. */
};

/* Starts a piece of work, and returns the callback for its progress, which may cancel it. */
const struct trit_progress *console_begin(const struct console *c, const char *label,
                                          enum progress_unit unit);
void console_end(const struct console *c);

#endif
