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

/* "-" is standard output. With OS_NEW, a file that holds anything is refused, and the error names
 * --force. OS_PRIVATE applies to a new file; an old one keeps its permissions. */
int outfile_open(struct outfile *f, const char *path, unsigned flags, struct trit_error *err);
int outfile_write(struct outfile *f, const void *data, size_t size, struct trit_error *err);
/* Puts the file in place if `rc`, the status of the work so far, is 0, and otherwise removes it.
 * Returns the status of the whole. It must follow outfile_open(), even one that failed, and a
 * zeroed *f is harmless. */
int outfile_close(struct outfile *f, int rc, struct trit_error *err);

/* Fails if `output` is the file `input`, or is one of that folder's files. */
int outfile_protect_input(const char *input, const char *output, struct trit_error *err);
/* Tells whether there is a regular file at `path` that starts with `start`. */
bool outfile_starts_with(const char *path, struct span start);

#endif
