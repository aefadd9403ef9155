/* The folder for what trit remembers between runs: $XDG_STATE_HOME/trit, or ~/.local/state/trit. */
#ifndef TRIT_CLI_STATE_H
#define TRIT_CLI_STATE_H

/* The path of `name` in it, for the caller to free. NULL if there is no home, or no memory. */
char *state_path(const char *name);

#endif
