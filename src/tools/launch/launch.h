/* A server and a coding agent that uses it, which start and stop together. */
#ifndef TRIT_TOOLS_LAUNCH_LAUNCH_H
#define TRIT_TOOLS_LAUNCH_LAUNCH_H

#include "tools/launch/agent.h"

#define AGENT_NAMES "opencode, pi, claude, codex or aider"

/* Returns NULL if there is none of that name. */
const struct agent *launch_agent_named(const char *name);
/* Gives the agent's path, for the caller to free. */
int launch_find_program(char **out, const struct agent *agent, struct trit_error *err);
/* Gives the name of the largest of the catalog's models that is on this machine. */
int launch_choose_model(const char **out, struct trit_error *err);

struct launch_options {
    const struct agent *agent;
    const char *program;
    const char *const *arguments; /* These are the user's, for the agent. */
    size_t n_arguments;
    const char *state; /* This folder is trit's own for that agent, and is made if need be. */
    bool lean;
    /* Prompts are kept in this folder, within this many MiB. They may be NULL and 0, for whatever
     * the server's own options say. */
    const char *cache_dir;
    size_t cache_disk;
    /* If this is set, it is shown the server's log once the agent has left the screen. */
    void (*show_log)(struct span text);
    struct local_server_options server; /* The log and the cancelling are left to launch_run(). */
};

/* Sets *status to the agent's exit status, if it ran. Requests to stop are passed on to the agent,
 * and stay held afterwards, so that nothing cuts the cleaning up short. The server's log is kept if
 * it is shown, or if anything has failed. */
int launch_run(const struct launch_options *o, int *status, struct trit_error *err);

#endif
