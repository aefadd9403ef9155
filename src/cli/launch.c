/* trit launch: sorts the agent's arguments from trit's own, and finds what the launch needs. */
#include "tools/launch/launch.h"

#include <stdlib.h>

#include "cli/load.h"
#include "cli/state.h"

/* This happens here, since the server's progress would go to its log. */
static int download(const char *model, struct trit_error *err)
{
    struct hub_model found = {0};
    const int rc = load_resolve(&found, model, err);
    free(found.path);
    return rc;
}

static int prepare_and_run(struct launch_options o, int *status, struct trit_error *err)
{
    char *program = NULL, *state = state_path(o.agent->name);
    int rc = launch_find_program(&program, o.agent, err);
    if (!rc && (!state || *state != '/'))
        rc = fail(err, TRIT_E_NOT_FOUND, "launch: needs a folder; set HOME or XDG_STATE_HOME");
    if (!rc && !o.server.model)
        rc = launch_choose_model(&o.server.model, err);
    if (!rc)
        rc = download(o.server.model, err);
    o.program = program;
    o.state = state;
    if (!rc)
        rc = launch_run(&o, status, err);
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
        .server = load_server_options(own == 2 ? words[1] : o->model, o),
    };
    if (!options.agent)
        return cli_usage(o->command, "%.64s: the agent must be " AGENT_NAMES, words[0]);
    if (own > most)
        return cli_usage(o->command, "%.64s: put -- before the agent's own arguments", words[most]);
    if (o->validate.only)
        return validate(&options, *o);

    struct trit_error err;
    int status = 0;
    const int failure = cli_exit(prepare_and_run(options, &status, &err), &err);
    return status ? status : failure;
}

const struct command command_launch = {
    .name = "launch",
    .arguments = "AGENT [MODEL] [-- ARGUMENT...]",
    .summary = "Run a coding agent on a model",
    .details = "AGENT is " AGENT_NAMES ", and gets the ARGUMENTs. It keeps your\n"
               "rules and instructions, and the server stops when it does. MODEL defaults to\n"
               "the largest one of the catalog that is downloaded.\n",
    .groups = TAKES_AGENT | TAKES_SERVE | TAKES_CONTEXT | TAKES_ENGINE,
    .main = launch_main,
};
