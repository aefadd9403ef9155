/* The pieces of `trit launch`: a server in the background, and how each agent is pointed at it. */
#ifndef TRIT_CLI_LAUNCH_H
#define TRIT_CLI_LAUNCH_H

#include <signal.h>
#include <spawn.h>
#include <sys/types.h>

#include "cli/cli.h"

/* The server (launch_server.c). Starts zeroed. */

struct background {
    pid_t pid;
    int lifeline; /* the server stops when this is closed, however that comes about */
    char *log;
    char url[32]; /* of its root */
    char *model;  /* its id */
    size_t window;
    bool vision;
};

/* Forks a server for o->model that logs into `folder`, and waits until it is ready. The caller has
 * blocked `signals`; one of them but SIGCHLD ends the wait with TRIT_E_CANCELLED, and stays
 * pending. */
int background_start(struct background *b, const struct options *o, const char *folder,
                     const sigset_t *signals, struct trit_error *err);
/* Fails, in the server's own words, if it is no longer running. */
int background_check(struct background *b, struct trit_error *err);
void background_stop(struct background *b);

/* The agents (launch_agents.c) */

enum { MAX_AGENT_FLAGS = 4 };

struct agent_setup {
    const struct background *server;
    const char *program; /* the agent's path */
    const char *folder;  /* private, and removed afterwards */

    const char *flags[MAX_AGENT_FLAGS + 1]; /* for the agent's command line, up to a NULL */
    struct bytes storage;                   /* for one of the flags; the caller frees it */
};

struct agent {
    const char *name;
    /* The agent keeps its conversations in the private folder, under "sessions". */
    bool has_sessions;
    /* The flags go after one of these, if the user's arguments start with it. */
    const char *subcommands;
    /* Writes the agent's files, sets this process's environment, and gives the flags. */
    int (*configure)(struct agent_setup *setup, struct trit_error *err);
};

#define AGENT_NAMES "opencode, pi, claude or codex"

const struct agent *agent_by_name(const char *name); /* or NULL */
/* Starts words[0] without the signals that trit blocks or ignores. `actions` may be NULL. */
int agent_spawn(pid_t *pid, char *const *words, const posix_spawn_file_actions_t *actions,
                struct trit_error *err);

#endif
