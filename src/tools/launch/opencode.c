/* OpenCode. It lays the JSON in one variable over the user's and the project's configuration. */
#include <stdlib.h>

#include "tools/launch/agent.h"

#define VARIABLE "OPENCODE_CONFIG_CONTENT"

/* These turn on sharing or a hosted search. A user's "*" permission outranks our ban on that. */
static const char *const CLEARED[] = {
    "OPENCODE_AUTO_SHARE",   "OPENCODE_ENABLE_EXA",       "OPENCODE_ENABLE_PARALLEL",
    "OPENCODE_EXPERIMENTAL", "OPENCODE_EXPERIMENTAL_EXA", "OPENCODE_EXPERIMENTAL_PARALLEL",
};

/* Returns the first number that `program --version` prints, or 0. */
static unsigned long major_version(const char *program)
{
    struct bytes text = {0};
    agent_ask((const char *const[]){program, "--version", NULL}, &text);
    const char *digits = strpbrk(bytes_span(&text).data, "0123456789");
    const unsigned long major = digits ? strtoul(digits, NULL, 10) : 0;
    bytes_free(&text);
    return major;
}

static json_t *provider_json(const struct local_server *server, const char *id)
{
    json_t *model =
        json_pack("{ss sb sb sb s{sI sI}}", "name", id, "tool_call", true, "reasoning", true,
                  "attachment", server->vision, "limit", "context", (json_int_t)server->window,
                  "output", (json_int_t)agent_output_limit(server));
    /* OpenCode removes every image unless this list has the word. */
    model = json_put(model, "modalities",
                     json_pack("{s[s s*] s[s]}", "input", "text", server->vision ? "image" : NULL,
                               "output", "text"));
    return json_pack("{ss ss s{ss+ ss sb} s{so}}", "name", "trit", "npm",
                     "@ai-sdk/openai-compatible", "options", "baseURL", server->url, "/v1",
                     "apiKey", server->key.text, "timeout", false, "models", id, model);
}

/* The user's configuration may give each of OpenCode's own agents another model. */
static json_t *agents_json(const char *reference)
{
    static const char *const names[] = {"build", "plan",    "general",   "explore",
                                        "title", "summary", "compaction"};
    json_t *agents = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        agents = json_put(agents, names[i], json_pack("{ss}", "model", reference));
    return agents;
}

/* Tools are turned off here, because an object under "permission" would replace a user's plain
 * "ask". The first two are hosted. */
static json_t *tools_json(bool lean)
{
    static const char *const names[] = {"websearch", "codesearch", "task",  "todoread",
                                        "todowrite", "webfetch",   "skill", "question"};
    json_t *tools = json_object();
    for (size_t i = 0; i < (lean ? COUNT_OF(names) : 2); i++)
        tools = json_put(tools, names[i], json_false());
    return tools;
}

/* Version 2 has a schema of its own, and also reads this one. */
static json_t *config_json(const struct agent_setup *s, const char *reference)
{
    const struct local_server *server = s->server;
    const struct json_field fields[] = {
        {"model", json_string(reference)},
        {"small_model", json_string(reference)},
        {"agent", agents_json(reference)},
        {"provider", json_pack("{so}", "trit", provider_json(server, strchr(reference, '/') + 1))},
        {"enabled_providers", json_pack("[s]", "trit")},
        {"disabled_providers", json_array()},
        {"share", json_string("disabled")},
        {"tools", tools_json(s->lean)},
        {"experimental", json_pack("{sb}", "openTelemetry", false)},
    };
    return json_fields(fields, COUNT_OF(fields));
}

/* Takes over `ours`, and lays it over what the user has put in the variable. */
static int export_config(struct agent_setup *s, json_t *ours, struct trit_error *err)
{
    const char *given = os_getenv(VARIABLE);
    json_t *all = NULL;
    struct bytes text = {0};
    int rc = json_parse(span_of(given && *given ? given : "{}"), 0, &all, err);
    if (rc != TRIT_E_NOMEM && !json_is_object(all))
        rc = fail(err, TRIT_E_FORMAT, VARIABLE ": is not a plain JSON object; mend or unset it");
    if (!rc && json_object_update_recursive(all, ours))
        rc = fail_nomem(err);
    json_print(&text, all, JSON_COMPACT);
    if (!rc && text.failed)
        rc = fail_nomem(err);
    if (!rc)
        string_list_add(&s->environment, VARIABLE "=%s", text.data);
    bytes_free(&text);
    json_decref(all);
    json_decref(ours);
    return rc;
}

static int configure(struct agent_setup *s, struct trit_error *err)
{
    struct bytes reference = {0};
    bytes_printf(&reference, "trit/%s", s->server->model);
    if (reference.failed)
        return fail_nomem(err);
    /* OpenCode expands {env:...} and {file:...} anywhere, and reads # as the start of a variant.
     * A server of one model answers to any name. */
    for (char *at = reference.data; (at = strpbrk(at, "{}#"));)
        *at = '_';
    if (major_version(s->program) >= 2) {
        /* It would otherwise attach to a service that does not have our environment. */
        string_list_add(&s->flags, "--standalone");
    } else {
        string_list_add(&s->flags, "--model");
        string_list_add(&s->flags, "%s", reference.data);
    }
    for (size_t i = 0; i < COUNT_OF(CLEARED); i++)
        string_list_add(&s->environment, "%s", CLEARED[i]);
    const int rc = export_config(s, config_json(s, reference.data), err);
    bytes_free(&reference);
    return rc;
}

const struct agent agent_opencode = {
    .name = "opencode",
    .first_prompt = {10000, 6000}, /* These are guesses. */
    .batch_words = {"run"},
    .subcommands = {"run", "mini"},
    .configure = configure,
};
