#include "tools/launch/launch.h"

#include <math.h>
#include <stdlib.h>

#include "base/file.h"
#include "hub/catalog.h"
#include "hub/hub.h"
#include "tools/launch/first_prompt.h"
#include "tools/launch/server_log.h"

struct launch {
    const struct launch_options *o;
    struct bytes folder; /* This is private, and ours for as long as `lock` is open. */
    int lock;
    unsigned number; /* The folder has this in its name. */
    char *log;
    struct local_server server;
};

/* Before anything is started */

const struct agent *launch_agent_named(const char *name)
{
    static const struct agent *const agents[] = {&agent_opencode, &agent_pi, &agent_claude,
                                                 &agent_codex, &agent_aider};
    for (size_t i = 0; i < COUNT_OF(agents); i++)
        if (!strcmp(name, agents[i]->name))
            return agents[i];
    return NULL;
}

int launch_find_program(char **out, const struct agent *agent, struct trit_error *err)
{
    const int cause = os_find_program(out, agent->name);
    if (cause == ENOENT)
        return fail(err, TRIT_E_NOT_FOUND,
                    "%s: is not installed; install it, or add its folder to PATH", agent->name);
    return cause ? os_fail(err, cause, "%s", agent->name) : 0;
}

int launch_choose_model(const char **out, struct trit_error *err)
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

/* The private folder */

/* Takes the folder of this number. EWOULDBLOCK says that another launch has it. */
static int take_folder(struct launch *l, unsigned number)
{
    struct bytes *path = &l->folder;
    bytes_truncate(path, 0);
    bytes_printf(path, "%s/lock-%u", l->o->state, number);
    int cause = path->failed ? ENOMEM : os_make_parents(path->data, OS_PRIVATE);
    if (!cause)
        cause = os_open(&l->lock, path->data, OS_WRITE | OS_CREATE | OS_PRIVATE);
    if (!cause)
        cause = os_lock(l->lock, OS_NO_WAIT);
    bytes_truncate(path, 0);
    bytes_printf(path, "%s/run-%u/", l->o->state, number);
    if (cause || path->failed) {
        os_close(l->lock);
        l->lock = OS_NO_FILE;
        return cause ? cause : ENOMEM;
    }
    os_remove_tree(path->data); /* A launch that was killed leaves its folder behind. */
    cause = os_make_parents(path->data, OS_PRIVATE);
    bytes_truncate(path, path->size - 1);
    return cause;
}

/* Agents quote such paths in their prompts, and a random one would defeat the prompt cache. So the
 * folder has the lowest number that no other launch is using. */
static int make_private_folder(struct launch *l, struct trit_error *err)
{
    int cause = EWOULDBLOCK;
    while (cause == EWOULDBLOCK)
        cause = take_folder(l, ++l->number);
    return cause ? os_fail(err, cause, "launch: set XDG_STATE_HOME to a writable folder; %s",
                           l->o->state)
                 : 0;
}

/* The agent */

static bool is_batch(const struct launch_options *o)
{
    const struct agent_setup given = {.arguments = o->arguments, .n_arguments = o->n_arguments};
    for (size_t i = 0; i < COUNT_OF(o->agent->batch_words); i++)
        if (o->agent->batch_words[i] && agent_option(&given, o->agent->batch_words[i]))
            return true;
    return false;
}

static bool is_subcommand(const struct agent *agent, const char *word)
{
    for (size_t i = 0; i < COUNT_OF(agent->subcommands); i++)
        if (agent->subcommands[i] && !strcmp(word, agent->subcommands[i]))
            return true;
    return false;
}

/* Adds those of the user's arguments from `first` on that join the flags, or else the others. */
static void add_arguments(struct string_list *line, const struct launch_options *o, size_t first,
                          bool joining)
{
    bool may_join = o->agent->joins_flags != NULL;
    size_t left = 0; /* This many words of a joining option are still to come. */
    for (size_t i = first; i < o->n_arguments; i++) {
        may_join = may_join && strcmp(o->arguments[i], "--") != 0;
        if (may_join && !left)
            left = o->agent->joins_flags(o->arguments + i, o->n_arguments - i);
        if ((left > 0) == joining)
            string_list_add(line, "%s", o->arguments[i]);
        left -= left != 0;
    }
}

static struct string_list command_line(const struct launch_options *o,
                                       const struct string_list *flags)
{
    struct string_list line = {.failed = flags->failed};
    size_t taken = 0;
    string_list_add(&line, "%s", o->program);
    if (o->n_arguments && is_subcommand(o->agent, o->arguments[0]))
        string_list_add(&line, "%s", o->arguments[taken++]);
    for (size_t i = 0; i < flags->count; i++)
        string_list_add(&line, "%s", flags->items[i]);
    add_arguments(&line, o, taken, true);
    add_arguments(&line, o, taken, false);
    return line;
}

/* What is meant for this machine must not go to the user's proxy. */
static int bypass_proxies(struct string_list *environment, struct trit_error *err)
{
    char *list = agent_no_proxy();
    if (!list)
        return fail_nomem(err);
    string_list_add(environment, "no_proxy=%s", list);
    string_list_add(environment, "NO_PROXY=%s", list);
    /* To some clients a star means every name but no address, so they must not see a proxy. */
    static const char *const proxies[] = {"http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"};
    for (size_t i = 0; !strcmp(list, "*") && i < COUNT_OF(proxies); i++)
        string_list_add(environment, "%s", proxies[i]);
    free(list);
    return environment->failed ? fail_nomem(err) : 0;
}

/* The pause lets the user read this before the agent takes the screen. */
static void announce_wait(const struct launch *l)
{
    enum { READING_SECONDS = 3 };
    const struct launch_options *o = l->o;
    if (!l->server.seconds)
        return;
    const bool could_be_lean =
        !o->lean && o->agent->first_prompt.lean < o->agent->first_prompt.whole;
    const double minutes = round(l->server.seconds / 60);
    log_printf(
        &o->server.notes,
        "note: the first prompt will take about %.0f minute%s here, for some %zu tokens that "
        "are not cached%s%s",
        minutes, minutes > 1 ? "s" : "", l->server.uncached,
        o->cache_dir ? "; the next launch will reuse them" : "",
        could_be_lean ? "; --lean makes it shorter" : "");
    if (os_is_terminal(stderr) && !is_batch(o))
        os_sleep(READING_SECONDS);
}

static int spawn_and_wait(const struct launch_options *o, const struct agent_setup *setup,
                          int *status, struct trit_error *err)
{
    struct string_list line = command_line(o, &setup->flags);
    const struct os_command command = {.words = line.items,
                                       .environment = setup->environment.items};
    struct os_process agent;
    const int cause = line.failed ? ENOMEM : os_spawn(&agent, &command);
    string_list_free(&line);
    if (cause == EILSEQ)
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: an argument has a line break or a %%, which cannot be passed safely to a "
                    "batch file; pipe that text in, or install the agent's .exe",
                    o->program);
    if (cause)
        return os_fail(err, cause, "%s", o->program);
    os_wait_in_foreground(&agent);
    *status = agent.status;
    return 0;
}

static int run_agent(struct launch *l, int *status, struct trit_error *err)
{
    struct agent_setup setup = {
        .server = &l->server,
        .program = l->o->program,
        .folder = l->folder.data,
        .kept = l->o->state,
        .notes = &l->o->server.notes,
        .arguments = l->o->arguments,
        .n_arguments = l->o->n_arguments,
        .lean = l->o->lean,
    };
    int rc = l->o->agent->configure(&setup, err);
    if (!rc)
        rc = bypass_proxies(&setup.environment, err);
    if (!rc)
        announce_wait(l);
    if (!rc && os_stop_pending())
        rc = fail(err, TRIT_E_CANCELLED, "interrupted");
    if (!rc)
        rc = spawn_and_wait(l->o, &setup, status, err);
    string_list_free(&setup.flags);
    string_list_free(&setup.environment);
    return rc ? rc : local_server_check(&l->server, err);
}

/* The server */

static size_t usual_first_prompt(const struct launch_options *o)
{
    const struct agent *a = o->agent;
    const struct prompt_size size =
        is_batch(o) && a->batch_first_prompt.whole ? a->batch_first_prompt : a->first_prompt;
    return o->lean ? size.lean : size.whole;
}

static struct string_list server_words(const struct launch_options *o)
{
    struct string_list words = {0};
    for (size_t i = 0; i < o->server.n_words; i++)
        string_list_add(&words, "%s", o->server.words[i]);
    string_list_add(&words, FIRST_PROMPT_TOKENS_OPTION "=%zu", usual_first_prompt(o));
    if (o->cache_dir) {
        string_list_add(&words, "--cache-dir=%s", o->cache_dir);
        string_list_add(&words, FIRST_PROMPT_FILE_OPTION "=%s/trit-launch-%s%s%s.json",
                        o->cache_dir, o->agent->name, is_batch(o) ? "-batch" : "",
                        o->lean ? "-lean" : "");
    }
    if (o->cache_disk)
        string_list_add(&words, "--cache-disk=%zu", o->cache_disk);
    return words;
}

static int start_server(struct launch *l, struct trit_error *err)
{
    struct string_list words = server_words(l->o);
    struct local_server_options options = l->o->server;
    options.words = words.items;
    options.n_words = words.count;
    options.saves_cache = l->o->cache_dir != NULL;
    options.log = l->log = path_join(l->folder.data, "server.log");
    options.cancelled = os_stop_pending;
    const int rc =
        l->log && !words.failed ? local_server_start(&l->server, &options, err) : fail_nomem(err);
    if (!rc)
        log_printf(&options.notes, "serving %s at %s, with a context of %zu; the log is %s",
                   l->server.model, l->server.url, l->server.window, l->log);
    string_list_free(&words);
    return rc;
}

static void keep_log(const struct launch *l)
{
    struct bytes kept = {0};
    if (l->o->show_log)
        server_log_show(l->log, l->o->show_log);
    bytes_printf(&kept, "%s/server-%u.log", l->o->state, l->number);
    if (!kept.failed)
        server_log_keep(l->log, kept.data, &l->o->server.notes);
    bytes_free(&kept);
}

int launch_run(const struct launch_options *o, int *status, struct trit_error *err)
{
    struct launch l = {.o = o, .lock = OS_NO_FILE};
    os_hold_stops();
    int rc = make_private_folder(&l, err);
    if (!rc)
        rc = start_server(&l, err);
    if (!rc)
        rc = run_agent(&l, status, err);
    local_server_stop(&l.server);
    if (l.log && (rc || *status || o->show_log))
        keep_log(&l);
    if (l.lock != OS_NO_FILE)
        os_remove_tree(l.folder.data);
    os_close(l.lock);
    bytes_free(&l.folder);
    free(l.log);
    return rc;
}
