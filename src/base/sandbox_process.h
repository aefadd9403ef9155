/* Starts the system's Python inside bubblewrap. Only Linux has it. */
#ifndef TRIT_BASE_SANDBOX_PROCESS_H
#define TRIT_BASE_SANDBOX_PROCESS_H

#include <sys/types.h>

#include "base/bytes.h"
#include "base/error.h"

struct sandbox_process {
    pid_t pid;  /* killing it kills everything inside */
    int output; /* a pipe from its standard output and error, with bubblewrap's own complaints */
};

/* `script` gets `input` as its standard input. The caller closes the pipe and reaps the process. */
int sandbox_process_start(struct sandbox_process *out, const char *script, struct span input,
                          struct trit_error *err);

#endif
