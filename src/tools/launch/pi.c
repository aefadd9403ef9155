/* pi. It reads its providers from one folder, so the private folder stands in for the user's, with
 * links to the user's instructions, extensions and skills. */
#include <stdlib.h>

#include "base/file.h"
#include "tools/launch/agent.h"

#define VARIABLE "PI_CODING_AGENT_DIR"
#define SETTINGS "settings.json"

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
    const int cause = path ? os_make_alias(path, target) : ENOMEM;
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

/* Makes `path` absolute if it leads out of `folder`. It may be any JSON value, or NULL. */
static bool anchor_path(json_t *path, const char *folder)
{
    if (!span_starts_with(json_span(path), "../"))
        return true;
    char *whole = path_join(folder, json_string_value(path));
    const bool done = whole && !json_string_set_nocheck(path, whole);
    free(whole);
    return done;
}

/* pi records a local package or extension by its path from the user's folder. From the private
 * folder that path would lead nowhere, and pi would go on without the extension. */
static bool anchor_paths(json_t *settings, const char *folder)
{
    static const char *const lists[] = {"packages", "extensions", "skills", "prompts", "themes"};
    bool done = true;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t index;
        json_t *item;
        json_array_foreach (json_object_get(settings, lists[i]), index, item)
            done &=
                anchor_path(json_is_object(item) ? json_object_get(item, "source") : item, folder);
    }
    return done;
}

/* The settings are copied, because pi saves its choice of model in them. If they are not JSON, it
 * is for pi to judge them. */
static int copy_settings(const struct agent_setup *s, const char *folder, struct trit_error *err)
{
    char *path = path_join(folder, SETTINGS);
    struct bytes text = {0};
    json_t *settings = NULL;
    int rc = path ? file_read_text(path, MAX_SETTINGS, &text, err) : fail_nomem(err);
    if (!rc && (json_parse(bytes_span(&text), 0, &settings, NULL) == TRIT_E_NOMEM ||
                !anchor_paths(settings, folder)))
        rc = fail_nomem(err);
    if (!rc)
        rc = settings ? agent_write_json(s, SETTINGS, json_incref(settings), err)
                      : agent_write(s, SETTINGS, bytes_span(&text), err);
    json_decref(settings);
    bytes_free(&text);
    free(path);
    return rc;
}

/* The keys of other providers are left out. */
static int take_entry(const struct agent_setup *s, const char *folder, const char *name,
                      struct trit_error *err)
{
    if (!strcmp(name, "auth.json") || !strcmp(name, "oauth.json"))
        return 0;
    if (!strcmp(name, SETTINGS))
        return copy_settings(s, folder, err);
    char *path = path_join(folder, name);
    const int rc = path ? add_link(s, name, path, err) : fail_nomem(err);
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
    /* pi resolves ".." by the letter, so a folder that is a link must keep its given path. */
    const char *base = path_is_absolute(given) ? given : folder;
    for (size_t i = 0; !rc && i < names.count; i++)
        rc = take_entry(s, base, names.items[i], err);
    os_names_free(&names);
    free(folder);
    return rc;
}

static int configure(struct agent_setup *s, struct trit_error *err)
{
    /* Without --models, one key cycles to any provider whose key is in the environment. */
    const char *const flags[] = {"--provider",     "trit",     "--model",
                                 s->server->model, "--models", "trit/**"};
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

const struct agent agent_pi = {
    .name = "pi",
    .first_prompt = {1500, 1500}, /* This is a guess. It has no tools to leave out. */
    .configure = configure,
};
