/* The output of a command. A file appears whole or not at all, and a device or a pipe is written
 * directly. Only one may be open at a time. */
#ifndef TRIT_CLI_OUTFILE_H
#define TRIT_CLI_OUTFILE_H

#include "base/os/os.h"
#include "cli/cli.h"

struct outfile {
    FILE *stream;
    const char *name;      /* This is as the user gave it. */
    struct os_draft draft; /* This stays zeroed when the stream is written directly. */
};

/* "-" is standard output. OS_PRIVATE applies to a new file; an old one keeps its permissions. */
int outfile_open(struct outfile *f, const char *path, unsigned flags, struct trit_error *err);
int outfile_write(struct outfile *f, const void *data, size_t size, struct trit_error *err);
/* Puts the file in place if `rc`, the status of the work so far, is 0, and otherwise removes it.
 * Returns the status of the whole. Must follow outfile_open(), even one that failed. */
int outfile_close(struct outfile *f, int rc, struct trit_error *err);

#endif
