/* trit remembers things between runs in $XDG_STATE_HOME/trit, or ~/.local/state/trit. */
#ifndef TRIT_CLI_STATE_H
#define TRIT_CLI_STATE_H

/* Returns the path of `name` in it, for the caller to free; or NULL without a home or memory. */
char *state_path(const char *name);

#endif
