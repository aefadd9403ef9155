/* trit launch: a server and a coding agent that uses it, which start and stop together. */
#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/launch.h"
#include "cli/load.h"
#include "cli/state.h"

enum { SIGNAL_STATUS = 128, OPEN_FOLDERS = 16 };

struct launch {
    const struct agent *agent;
    struct texts arguments; /* the user's, for the agent */
    struct bytes program;
    char *folder;
    sigset_t signals;
    struct background server;
    int status;
};

/* Before anything is started */

static int find_program(struct launch *l, struct trit_error *err)
{
    const char *path = getenv("PATH");
    for (const char *at = path ? path : ""; *at; at += strspn(at, ":")) {
        size_t size = strcspn(at, ":");
        bytes_truncate(&l->program, 0);
        bytes_printf(&l->program, "%.*s/%s", (int)size, at, l->agent->name);
        if (l->program.failed)
            return fail_nomem(err);
        if (size && !access(l->program.data, X_OK) && !path_is_folder(l->program.data))
            return 0;
        at += size;
    }
    return fail(err, TRIT_E_NOT_FOUND,
                "%s: is not installed; install it, or add its folder to PATH", l->agent->name);
}

/* The largest of the catalog's models that is on this machine. */
static int choose_model(const char **out, struct trit_error *err)
{
    const struct catalog_model *best = NULL, *model;
    for (size_t i = 0; (model = catalog_at(i)); i++) {
        struct hub_model found;
        if (hub_find(&found, model->name, err))
            continue;
        free(found.path);
        if (!best || model->files[0].size > best->files[0].size)
            best = model;
    }
    if (!best)
        return fail(err, TRIT_E_NOT_FOUND,
                    "launch: no MODEL was given, and none of the catalog's is downloaded; name "
                    "one from `trit list`");
    *out = best->name;
    return 0;
}

/* Here and not in the server, whose progress would go to its log. */
static int download(const char *model, struct trit_error *err)
{
    struct hub_model found;
    int rc = load_resolve(&found, model, err);
    if (!rc)
        free(found.path);
    return rc;
}

/* The private folder */

/* Not under /tmp, where Codex refuses to put its helpers. */
static int agent_path(char **out, const struct launch *l, const char *name, struct trit_error *err)
{
    char relative[64];
    snprintf(relative, sizeof relative, "%s/%s", l->agent->name, name);
    *out = state_path(relative);
    if (!*out || **out != '/')
        return fail(err, TRIT_E_NOT_FOUND, "launch: needs a folder; set HOME or XDG_STATE_HOME");
    os_make_parents(*out, OS_PRIVATE);
    return 0;
}

/* Conversations outlive the folder, so that they can be resumed. */
static int link_sessions(const struct launch *l, struct trit_error *err)
{
    char *kept = NULL, *link = path_join(l->folder, "sessions");
    int rc = link ? agent_path(&kept, l, "sessions/", err) : fail_nomem(err);
    if (!rc && symlink(kept, link))
        rc = fail(err, TRIT_E_IO, "%s: %s", link, strerror(errno));
    free(link);
    free(kept);
    return rc;
}

static int make_private_folder(struct launch *l, struct trit_error *err)
{
    char *path;
    int rc = agent_path(&path, l, "run-XXXXXX", err);
    if (!rc && !mkdtemp(path))
        rc = fail(err, TRIT_E_IO, "%s: %s; set XDG_STATE_HOME to a writable folder", path,
                  strerror(errno));
    if (rc) {
        free(path);
        return rc;
    }
    l->folder = path;
    return l->agent->has_sessions ? link_sessions(l, err) : 0;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    remove(path);
    return 0;
}

/* The agent */

/* What is meant for this machine must not go to the user's proxy. */
static int bypass_proxies(struct trit_error *err)
{
    const char *lower = getenv("no_proxy"), *given = lower ? lower : getenv("NO_PROXY");
    if (given && !strcmp(given, "*"))
        return 0;
    struct bytes list = {0};
    bytes_printf(&list, "%s%s127.0.0.1", given ? given : "", given && *given ? "," : "");
    bool set =
        !list.failed && !setenv("no_proxy", list.data, 1) && !setenv("NO_PROXY", list.data, 1);
    bytes_free(&list);
    return set ? 0 : fail_nomem(err);
}

/* For the caller to free; NULL if memory ran out. */
static char **command_line(const struct launch *l, const char *const *flags)
{
    const struct texts *given = &l->arguments;
    const char **words = calloc(1 + MAX_AGENT_FLAGS + given->count + 1, sizeof *words);
    if (!words)
        return NULL;
    size_t count = 0, taken = 0;
    words[count++] = l->program.data;
    if (given->count && index_in(l->agent->subcommands, "|",
                                 (struct span){given->items[0], strlen(given->items[0])}) >= 0)
        words[count++] = given->items[taken++];
    while (*flags)
        words[count++] = *flags++;
    while (taken < given->count)
        words[count++] = given->items[taken++];
    return (char **)words;
}

/* Whether the terminal sent this signal, in which case the agent has it too. */
static bool from_keyboard(int number)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (tcgetpgrp(fd) == getpgrp())
            return number == SIGINT || number == SIGQUIT;
    return false;
}

/* Passes signals on, and returns the agent's status as a shell would. */
static int wait_for_agent(const struct launch *l, pid_t pid)
{
    int status = 0, number;
    while (!waitpid(pid, &status, WNOHANG))
        if (!sigwait(&l->signals, &number) && number != SIGCHLD && !from_keyboard(number))
            kill(pid, number);
    return WIFSIGNALED(status) ? SIGNAL_STATUS + WTERMSIG(status) : WEXITSTATUS(status);
}

static int run_agent(struct launch *l, struct trit_error *err)
{
    struct agent_setup setup = {
        .server = &l->server, .program = l->program.data, .folder = l->folder};
    cli_note("serving %s at %s, with a context of %zu; the log is %s", l->server.model,
             l->server.url, l->server.window, l->server.log);
    int rc = l->agent->configure(&setup, err);
    if (!rc)
        rc = bypass_proxies(err);
    char **words = rc ? NULL : command_line(l, setup.flags);
    pid_t pid;
    if (!rc)
        rc = words ? agent_spawn(&pid, words, NULL, err) : fail_nomem(err);
    if (!rc)
        l->status = wait_for_agent(l, pid);
    free(words);
    bytes_free(&setup.storage);
    return rc ? rc : background_check(&l->server, err);
}

/* The command */

/* Where SIGCHLD has no handler, some systems drop it even while it is blocked. */
static void on_child(int number)
{
    (void)number;
}

/* They stay blocked to the end, so that nothing cuts the cleaning up short. */
static void block_signals(struct launch *l)
{
    static const int numbers[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGCHLD};
    sigemptyset(&l->signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&l->signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &l->signals, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = on_child, .sa_flags = SA_RESTART}, NULL);
}

static int run_both(struct launch *l, const struct options *o, struct trit_error *err)
{
    block_signals(l);
    int rc = make_private_folder(l, err);
    if (!rc) {
        cli_note("loading %s", o->model);
        rc = background_start(&l->server, o, l->folder, &l->signals, err);
    }
    if (!rc)
        rc = run_agent(l, err);
    background_stop(&l->server);
    if (l->folder)
        nftw(l->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return rc;
}

static int launch_main(const struct options *given)
{
    const char **words = given->arguments.items;
    size_t own = given->arguments.count - given->after_dashes;
    if (!own)
        return cli_usage(&command_launch, "launch: name an agent: " AGENT_NAMES);
    struct launch l = {.agent = agent_by_name(words[0]),
                       .arguments = {words + own, given->after_dashes}};
    if (!l.agent)
        return cli_usage(&command_launch, "%.64s: the agent must be " AGENT_NAMES, words[0]);
    size_t most = given->model ? 1 : 2;
    if (own > most)
        return cli_usage(&command_launch, "%.64s: put -- before the agent's own arguments",
                         words[most]);

    struct options o = *given;
    struct trit_error err;
    if (own == 2)
        o.model = words[1];
    int rc = find_program(&l, &err);
    if (!rc && !o.model)
        rc = choose_model(&o.model, &err);
    if (!rc)
        rc = download(o.model, &err);
    if (!rc)
        rc = run_both(&l, &o, &err);
    bytes_free(&l.program);
    free(l.folder);
    int failure = cli_exit(rc, &err);
    return l.status ? l.status : failure;
}

const struct command command_launch = {
    .name = "launch",
    .arguments = "AGENT [MODEL] [-- ARGUMENT...]",
    .summary = "Run a coding agent on a model",
    .details = "AGENT is " AGENT_NAMES ", and gets the ARGUMENTs. It runs with a\n"
               "private configuration, and the server stops when it does. MODEL defaults to the\n"
               "largest one of the catalog that is downloaded.\n",
    .groups = TAKES_AGENT | TAKES_SERVE | TAKES_CONTEXT | TAKES_ENGINE,
    .main = launch_main,
};
