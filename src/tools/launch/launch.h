/* A server and a coding agent that uses it, which start and stop together. */
#ifndef TRIT_TOOLS_LAUNCH_LAUNCH_H
#define TRIT_TOOLS_LAUNCH_LAUNCH_H

#include "tools/launch/agent.h"

#define AGENT_NAMES "opencode, pi, claude or codex"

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
    struct local_server_options server; /* The log and the cancelling are left to launch_run(). */
};

/* Sets *status to the agent's exit status, if it ran. Requests to stop are passed on to the agent,
 * and stay held afterwards, so that nothing cuts the cleaning up short. */
int launch_run(const struct launch_options *o, int *status, struct trit_error *err);

#endif
