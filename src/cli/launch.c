/* trit launch: sorts the agent's arguments from trit's own, and finds what the launch needs. */
#include "tools/launch/launch.h"

#include <stdlib.h>

#include "base/file.h"
#include "cli/load.h"
#include "cli/state.h"

/* This happens here, since the server's progress would go to its log. */
static int download(const char *model, struct trit_error *err)
{
    struct hub_model found = {0};
    /* Ollama has such a model already, and only the server can put its parts together. */
    const int rc = hub_may_have_adapter(model) ? 0 : load_resolve(&found, model, err);
    free(found.path);
    return rc;
}

/* Returns the default cache folder, for the caller to free. An agent works without one, so a
 * failure only gives a warning and NULL. */
static char *make_cache_folder(void)
{
    struct bytes path = {0};
    int cause = os_user_folder(&path, OS_CACHE) ? 0 : ENOENT;
    bytes_puts(&path, "/trit/prompts/");
    if (!cause)
        cause = path.failed ? ENOMEM : os_make_parents(path.data, OS_PRIVATE);
    if (!cause)
        cause = os_access(path.data, OS_READ | OS_WRITE);
    if (cause) {
        cli_note("warning: prompts are not kept, since %s cannot be used: %s; name a --cache-dir",
                 bytes_span(&path).data, os_cause_text(cause));
        bytes_free(&path);
        return NULL;
    }
    bytes_truncate(&path, path.size - 1);
    return path.data;
}

/* Returns the MiB that a cache may take if nobody asked for it. The least holds one first prompt of
 * a 27B, and the cache itself never fills a disk. */
static size_t spare_space(const char *folder)
{
    enum { PARTS_OF_FREE = 4, LEAST = 2048, MOST = 16384 };
    const uint64_t share = (os_free_space(folder) >> 20) / PARTS_OF_FREE;
    return share < MOST ? max_size((size_t)share, LEAST) : MOST;
}

static int run_with_cache(struct launch_options launch, const struct options *o, int *status,
                          struct trit_error *err)
{
    char *usual = o->cache_dir || o->launch.no_cache_dir ? NULL : make_cache_folder();
    launch.cache_dir = usual ? usual : o->cache_dir;
    launch.cache_disk = usual && !o->cache_disk ? spare_space(usual) : 0;
    const int rc = launch_run(&launch, status, err);
    free(usual);
    return rc;
}

static void show_log(struct span text)
{
    cli_write(stderr, text, false);
}

static int prepare_and_run(struct launch_options o, const struct options *given, int *status,
                           struct trit_error *err)
{
    char *program = NULL, *state = state_path(o.agent->name);
    int rc = launch_find_program(&program, o.agent, err);
    if (!rc && (!state || !path_is_absolute(state)))
        rc = fail(err, TRIT_E_NOT_FOUND, "launch: needs a folder; set HOME or XDG_STATE_HOME");
    if (!rc && !o.server.model)
        rc = launch_choose_model(&o.server.model, err);
    if (!rc)
        rc = download(o.server.model, err);
    o.program = program;
    o.state = state;
    if (!rc)
        rc = run_with_cache(o, given, status, err);
    free(state);
    free(program);
    return rc;
}

/* Looks for the agent, and has `serve` check the rest. Nothing is started. */
static int validate(const struct launch_options *launch, struct options o)
{
    struct trit_error err;
    char *program = NULL;
    o.model = launch->server.model;
    o.serve.port = (struct number){.given = true, .value = 0};
    o.serve.no_api_key = true;
    int rc = launch_find_program(&program, launch->agent, &err);
    if (!rc && !o.model)
        rc = launch_choose_model(&o.model, &err);
    free(program);
    return rc ? cli_exit(rc, &err) : command_serve.main(&o);
}

static int launch_main(const struct options *o)
{
    const char **words = o->arguments.items;
    const size_t own = o->arguments.count - o->after_dashes, most = o->model ? 1 : 2;
    if (!own)
        return cli_usage(o->command, "launch: name an agent: " AGENT_NAMES);
    const struct launch_options options = {
        .agent = launch_agent_named(words[0]),
        .arguments = words + own,
        .n_arguments = o->after_dashes,
        .lean = o->launch.lean,
        .show_log = o->serve.verbose ? show_log : NULL,
        .server = load_server_options(own == 2 ? words[1] : o->model, o),
    };
    if (!options.agent)
        return cli_usage(o->command, "%.64s: the agent must be " AGENT_NAMES, words[0]);
    if (own > most)
        return cli_usage(o->command, "%.64s: put -- before the agent's own arguments", words[most]);
    if (o->launch.no_cache_dir && o->cache_dir)
        return cli_usage(o->command, "--no-cache-dir: --cache-dir was also given");
    if (o->validate.only)
        return validate(&options, *o);

    struct trit_error err;
    int status = 0;
    const int failure = cli_exit(prepare_and_run(options, o, &status, &err), &err);
    return status ? status : failure;
}

const struct command command_launch = {
    .name = "launch",
    .arguments = "AGENT [MODEL] [-- ARGUMENT...]",
    .summary = "Run a coding agent on a model",
    .details = "AGENT is " AGENT_NAMES ", and gets the ARGUMENTs. It keeps\n"
               "your rules and instructions, and the server stops when it does. MODEL defaults\n"
               "to the largest one of the catalog that is downloaded. Prompts are kept on disk\n"
               "for the next launch.\n",
    .groups = TAKES_AGENT | TAKES_SERVE | TAKES_CONTEXT | TAKES_ENGINE,
    .main = launch_main,
};
