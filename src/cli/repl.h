/* The chat on the terminal. */
#ifndef TRIT_CLI_REPL_H
#define TRIT_CLI_REPL_H

#include "cli/run_state.h"

/* Reads messages and /commands until the user leaves. */
int repl_run(struct run_state *s, struct trit_error *err);

#endif
