/* A file that appears whole or not at all: it is written with no name, or where the system cannot
 * do that under another, and then put in place. What a killed process leaves goes when the next
 * file is written in that folder. A device or a pipe is written directly. Only one may be open at a
 * time. */
#ifndef TRIT_CLI_OUTFILE_H
#define TRIT_CLI_OUTFILE_H

#include <sys/types.h>

#include "cli/cli.h"

struct outfile {
    FILE *stream;
    const char *name;       /* as the user gave it */
    char *target;           /* the same, through any links */
    struct bytes temporary; /* empty when writing directly */
    bool nameless;          /* so far `temporary` is only a pattern, and a kill leaves nothing */
};

/* "-" is standard output. A new file gets `mode`, less the umask; an old one keeps its own. */
int outfile_open(struct outfile *f, const char *path, mode_t mode, struct trit_error *err);
int outfile_write(struct outfile *f, const void *data, size_t size, struct trit_error *err);
/* Puts the file in place if `rc`, the status of the work so far, is 0, and otherwise removes it.
 * Returns the status of the whole. Must follow outfile_open(), even one that failed. */
int outfile_close(struct outfile *f, int rc, struct trit_error *err);

#endif
