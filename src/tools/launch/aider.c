/* aider. Its .env files override the environment, so the server's address and key go in a private
 * file of model settings, which outranks both. */
#include <stdlib.h>

#include "tools/launch/agent.h"

#define SETTINGS "model-settings.yml" /* JSON is YAML too. */
#define METADATA "model-metadata.json"
#define VARIABLES "variables.env"

/* The entry "aider/extra_params" applies to every model, and replaces a user's own of that name.
 * With no temperature from aider, the recommended one holds. The reminder would repeat 700 tokens
 * of the system message after each question, where they can never be cached. */
static json_t *settings_json(const struct local_server *server, const char *name)
{
    return json_pack("[{ss ss ss ss sb sb sb s[s]} {ss s{ss+ ss}}]", "name", name, "edit_format",
                     "diff", "reminder", "none", "editor_edit_format", "editor-diff",
                     "use_repo_map", true, "examples_as_sys_msg", true, "use_temperature", false,
                     "accepts_settings", "reasoning_effort", "name", "aider/extra_params",
                     "extra_params", "api_base", server->url, "/v1", "api_key", server->key.text);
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
        "--no-analytics",           "--no-check-update",   "--no-show-release-notes",
        "--no-show-model-warnings", /* It looks for the key in the environment. */
        "--timeout=86400",          "--map-refresh=files", /* The map of the repository then stays
                                                              the same between questions. */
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

static int configure(struct agent_setup *s, struct trit_error *err)
{
    struct bytes name = {0};
    bytes_printf(&name, "openai/%s", s->server->model);
    int rc = name.failed ? fail_nomem(err) : write_variables(s, err);
    if (!rc)
        rc = agent_write_json(s, SETTINGS, settings_json(s->server, name.data), err);
    if (!rc)
        rc = agent_write_json(s, METADATA, metadata_json(s->server, name.data), err);
    if (!rc)
        add_flags(s, name.data);
    bytes_free(&name);
    return rc;
}

const struct agent agent_aider = {
    .name = "aider",
    .first_prompt = {1800, 1800},
    .configure = configure,
};
