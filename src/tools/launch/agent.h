/* How each coding agent is pointed at a local server. Whatever the user's settings say, its prompts
 * and tokens go nowhere else. The user's rules, instructions and MCP servers hold, and the user's
 * files are only read. Tools that a cloud provider would run are turned off. */
#ifndef TRIT_TOOLS_LAUNCH_AGENT_H
#define TRIT_TOOLS_LAUNCH_AGENT_H

#include "tools/launch/local_server.h"

/* A list of strings, which it owns, that ends with NULL. It starts zeroed. As with struct bytes, a
 * failed allocation sets `failed`, so a caller checks once. */
struct string_list {
    const char **items;
    size_t count;
    bool failed;
};

void string_list_add(struct string_list *list, const char *format, ...) PRINTF_LIKE(2, 3);
void string_list_free(struct string_list *list);

struct agent_setup {
    const struct local_server *server;
    const char *program; /* This is the agent's path. */
    const char *folder;  /* It is private, has the same path from run to run, and is removed. */
    const char *kept;    /* This folder, which may not exist yet, lasts from run to run. */
    const struct trit_log *notes;
    const char *const *arguments; /* These are the user's, for the agent. */
    size_t n_arguments;
    bool lean; /* The agent is to have only its tools for reading, editing and running commands. */

    struct string_list flags;       /* Other users can read these, so they never hold the key. */
    struct string_list environment; /* These are changes, as struct os_command takes them. */
};

struct prompt_size {
    size_t whole, lean;
};

struct agent {
    const char *name;
    /* Its first prompt is taken to have this many tokens, until a launch has shown how many. The
     * second size is zeroed, unless the prompt is much shorter without a screen. */
    struct prompt_size first_prompt, batch_first_prompt;
    /* With one of these arguments it has no screen, and may send another first prompt. */
    const char *batch_words[2];
    /* The flags go after one of these, if the user's arguments start with it. */
    const char *subcommands[2];
    /* If this is set, it counts the words of an option at the start of `words` that must stand
     * beside the flags, wherever the user put it. It returns 0 for anything else. */
    size_t (*joins_flags)(const char *const *words, size_t count);
    /* Writes the agent's files, and adds to the flags and the environment. */
    int (*configure)(struct agent_setup *setup, struct trit_error *err);
};

extern const struct agent agent_aider, agent_claude, agent_codex, agent_opencode, agent_pi;

#define AGENT_PATIENCE_MS "86400000" /* This is a day: on a CPU, a long prompt can take hours. */
#define AGENT_HOST "127.0.0.1"

/* Returns the most tokens that an agent should ask for in one reply. */
size_t agent_output_limit(const struct local_server *server);
/* Returns NULL unless the user gave the agent this option, and otherwise what follows it. */
const char *agent_option(const struct agent_setup *s, const char *name);
/* Returns the user's no_proxy list with the server's address in it, for the caller to free; or
 * NULL. */
char *agent_no_proxy(void);
/* Gives the path that `variable` holds, or else `usual` within the user's home. The caller frees
 * *out, which is NULL if there is neither. */
int agent_home(char **out, const char *variable, const char *usual, struct trit_error *err);
/* Runs a program to its end, and appends what it prints. The words end with NULL. A failure only
 * leaves the text short, since the agent itself will then say what is wrong. */
void agent_ask(const char *const *words, struct bytes *out);
/* Makes a file in the private folder. The second takes over `value`, which may be NULL if memory
 * ran out. */
int agent_write(const struct agent_setup *s, const char *name, struct span text,
                struct trit_error *err);
int agent_write_json(const struct agent_setup *s, const char *name, json_t *value,
                     struct trit_error *err);

#endif
