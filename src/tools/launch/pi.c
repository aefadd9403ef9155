/* pi. It reads its providers from one folder, so the private folder stands in for the user's, with
 * links to the user's instructions, extensions and skills. */
#include <stdlib.h>

#include "base/file.h"
#include "tools/launch/agent.h"

#define VARIABLE "PI_CODING_AGENT_DIR"

enum { MAX_SETTINGS = 16 << 20 };

static json_t *models_json(const struct local_server *server)
{
    json_t *model =
        json_pack("{ss sb s[s s*] sI sI}", "id", server->model, "reasoning", true, "input", "text",
                  server->vision ? "image" : NULL, "contextWindow", (json_int_t)server->window,
                  "maxTokens", (json_int_t)agent_output_limit(server));
    json_t *compat = json_pack("{sb ss ss}", "supportsReasoningEffort", true, "thinkingFormat",
                               "deepseek", "thinkingTokenBudgetField", "thinking_budget_tokens");
    return json_pack("{s{s{ss+ ss ss so s[o]}}}", "providers", "trit", "baseUrl", server->url,
                     "/v1", "api", "openai-completions", "apiKey", server->key.text, "compat",
                     compat, "models", model);
}

/* A name that the private folder has already is left as it is. */
static int add_link(const struct agent_setup *s, const char *name, const char *target,
                    struct trit_error *err)
{
    char *path = path_join(s->folder, name);
    const int cause = path ? os_make_link(path, target) : ENOMEM;
    free(path);
    return cause && cause != EEXIST ? os_fail(err, cause, "%s/%s", s->folder, name) : 0;
}

/* Conversations outlive the private folder, so that they can be resumed. */
static int link_sessions(const struct agent_setup *s, struct trit_error *err)
{
    char *kept = path_join(s->kept, "sessions/");
    const int cause = kept ? os_make_parents(kept, OS_PRIVATE) : ENOMEM;
    const int rc =
        cause ? os_fail(err, cause, "%s/sessions", s->kept) : add_link(s, "sessions", kept, err);
    free(kept);
    return rc;
}

/* The settings are copied, because pi saves its choice of model in them. The keys of other
 * providers are left out. */
static int take_entry(const struct agent_setup *s, const char *folder, const char *name,
                      struct trit_error *err)
{
    if (!strcmp(name, "auth.json") || !strcmp(name, "oauth.json"))
        return 0;
    char *path = path_join(folder, name);
    if (!path)
        return fail_nomem(err);
    struct bytes text = {0};
    const bool copied = !strcmp(name, "settings.json");
    int rc = copied ? file_read(path, MAX_SETTINGS, &text, err) : add_link(s, name, path, err);
    if (!rc && copied)
        rc = agent_write(s, name, bytes_span(&text), err);
    bytes_free(&text);
    free(path);
    return rc;
}

static int take_users_folder(const struct agent_setup *s, const char *given, struct trit_error *err)
{
    char *folder = NULL;
    struct os_names names = {0};
    int cause = os_real_path(&folder, given);
    if (!cause)
        cause = os_list_folder(&names, folder);
    int rc = cause && cause != ENOENT ? os_fail(err, cause, "%s", given) : 0;
    for (size_t i = 0; !rc && i < names.count; i++)
        rc = take_entry(s, folder, names.items[i], err);
    os_names_free(&names);
    free(folder);
    return rc;
}

static int configure(struct agent_setup *s, struct trit_error *err)
{
    const char *const flags[] = {"--provider", "trit", "--model", s->server->model};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        string_list_add(&s->flags, "%s", flags[i]);
    string_list_add(&s->environment, VARIABLE "=%s", s->folder);
    char *users;
    int rc = agent_home(&users, VARIABLE, ".pi/agent", err);
    if (!rc)
        rc = agent_write_json(s, "models.json", models_json(s->server), err);
    if (!rc)
        rc = link_sessions(s, err);
    if (!rc && users)
        rc = take_users_folder(s, users, err);
    free(users);
    return rc;
}

const struct agent agent_pi = {.name = "pi", .configure = configure};
