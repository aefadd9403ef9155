/* aider. Its .env files override the environment, so the server's address and key go in a private
 * file of model settings, which outranks both. */
#include <stdlib.h>

#include "base/file.h"
#include "tools/launch/agent.h"

#define SETTINGS "model-settings.yml" /* JSON is YAML too. */
#define METADATA "model-metadata.json"
#define VARIABLES "variables.env"
#define USERS_SETTINGS ".aider.model.settings.yml"
#define FOR_ALL_MODELS "aider/extra_params"

enum { MAX_SETTINGS = 16 << 20 };

/* The second entry replaces a user's own of that name, which could name another provider.
 * With no temperature from aider, the recommended one holds. The reminder would repeat 700 tokens
 * of the system message after each question, where they can never be cached. */
static json_t *settings_json(const struct local_server *server, const char *name)
{
    return json_pack("[{ss ss ss ss sb sb sb s[s]} {ss s{ss+ ss}}]", "name", name, "edit_format",
                     "diff", "reminder", "none", "editor_edit_format", "editor-diff",
                     "use_repo_map", true, "examples_as_sys_msg", true, "use_temperature", false,
                     "accepts_settings", "reasoning_effort", "name", FOR_ALL_MODELS, "extra_params",
                     "api_base", server->url, "/v1", "api_key", server->key.text);
}

static json_t *metadata_json(const struct local_server *server, const char *name)
{
    return json_pack("{s{ss ss so so sb}}", name, "litellm_provider", "openai", "mode", "chat",
                     "max_input_tokens", json_size(server->window), "max_output_tokens",
                     json_size(agent_output_limit(server)), "supports_vision", server->vision);
}

/* This file is read after the user's own, which may name a proxy and drop our address. */
static int write_variables(const struct agent_setup *s, struct trit_error *err)
{
    char *no_proxy = agent_no_proxy();
    struct bytes text = {.failed = !no_proxy};
    if (no_proxy)
        bytes_printf(&text, "no_proxy='%s'\nNO_PROXY='%s'\n", no_proxy, no_proxy);
    /* Its library would otherwise download a list of prices at each start. */
    bytes_puts(&text, "LITELLM_LOCAL_MODEL_COST_MAP=True\n");
    const int rc =
        text.failed ? fail_nomem(err) : agent_write(s, VARIABLES, bytes_span(&text), err);
    bytes_free(&text);
    free(no_proxy);
    return rc;
}

static void add_flags(struct agent_setup *s, const char *name)
{
    static const char *const models[] = {"model", "weak-model", "editor-model"};
    static const char *const fixed[] = {
        "--no-analytics",
        "--no-check-update",
        "--no-show-release-notes",
        "--timeout=86400",
        /* It would look for the key in the environment. */
        "--no-show-model-warnings",
        /* The map of the repository then stays the same between questions. */
        "--map-refresh=files",
    };
    for (size_t i = 0; i < COUNT_OF(models); i++)
        string_list_add(&s->flags, "--%s=%s", models[i], name);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        string_list_add(&s->flags, "%s", fixed[i]);
    string_list_add(&s->flags, "--model-settings-file=%s/" SETTINGS, s->folder);
    string_list_add(&s->flags, "--model-metadata-file=%s/" METADATA, s->folder);
    string_list_add(&s->flags, "--env-file=%s/" VARIABLES, s->folder);
    /* A summary costs a reply, and then all the conversation that was cached. */
    string_list_add(&s->flags, "--max-chat-history-tokens=%zu", s->server->window / 2);
    if (s->lean)
        string_list_add(&s->flags, "--map-tokens=0");
}

/* The user's file would take the place of ours, and the prompts would then go to OpenAI. aider
 * takes any start of an option's name for the whole. */
static int check_arguments(const struct agent_setup *s, struct trit_error *err)
{
    for (size_t i = 0; i < s->n_arguments && strcmp(s->arguments[i], "--") != 0; i++)
        if (span_starts_with(span_of(s->arguments[i]), "--model-s"))
            return fail(err, TRIT_E_ARGUMENT,
                        "--model-settings-file: would replace the file that points aider at this "
                        "server; leave it out, or use `trit serve`");
    return 0;
}

static void warn_of_replaced_entry(const struct agent_setup *s, const char *folder)
{
    char *path = path_join(folder, USERS_SETTINGS);
    struct bytes text = {0};
    if (path && !file_read_text(path, MAX_SETTINGS, &text, NULL) &&
        strstr(bytes_span(&text).data, FOR_ALL_MODELS))
        log_printf(s->notes,
                   "warning: %s: its " FOR_ALL_MODELS " are not used, since they could name "
                   "another provider; give sampling options to `trit launch`",
                   path);
    bytes_free(&text);
    free(path);
}

/* aider looks in the home folder, in the working folder, and at the top of the repository. */
static void warn_of_replaced_entries(const struct agent_setup *s)
{
    struct bytes home = {0}, top = {0};
    char *git = NULL;
    if (!os_find_program(&git, "git"))
        agent_ask((const char *const[]){git, "rev-parse", "--show-cdup", NULL}, &top);
    bytes_truncate(&top, strcspn(bytes_span(&top).data, "\r\n"));
    if (os_user_folder(&home, OS_HOME) && !home.failed && !path_same_file(home.data, "."))
        warn_of_replaced_entry(s, home.data);
    if (top.size)
        warn_of_replaced_entry(s, top.data);
    warn_of_replaced_entry(s, ".");
    bytes_free(&home);
    bytes_free(&top);
    free(git);
}

static int configure(struct agent_setup *s, struct trit_error *err)
{
    struct bytes name = {0};
    bytes_printf(&name, "openai/%s", s->server->model);
    int rc = name.failed ? fail_nomem(err) : check_arguments(s, err);
    if (!rc)
        rc = write_variables(s, err);
    if (!rc)
        rc = agent_write_json(s, SETTINGS, settings_json(s->server, name.data), err);
    if (!rc)
        rc = agent_write_json(s, METADATA, metadata_json(s->server, name.data), err);
    if (!rc)
        add_flags(s, name.data);
    if (!rc)
        warn_of_replaced_entries(s);
    bytes_free(&name);
    return rc;
}

const struct agent agent_aider = {
    .name = "aider",
    .first_prompt = {1800, 1800},
    .configure = configure,
};
