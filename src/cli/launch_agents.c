/* What each coding agent needs to be told, in order to use our server and no other. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "cli/launch.h"

#define PATIENCE_MS "86400000" /* a day: on a CPU, a long prompt takes what it takes */

enum {
    LEAST_OUTPUT = 1024,
    MOST_OUTPUT = 65536,
    CLAUDE_WINDOW = 65536,
    MAX_VERSION_SIZE = 4096,
};

#ifdef __APPLE__
extern char **environ; /* which no header of its declares */
#endif

int agent_spawn(pid_t *pid, char *const *words, const posix_spawn_file_actions_t *actions,
                struct trit_error *err)
{
    sigset_t none, ignored;
    sigemptyset(&none);
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_t attributes;
    if (posix_spawnattr_init(&attributes))
        return fail_nomem(err);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int code = posix_spawn(pid, words[0], actions, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    return code ? fail(err, TRIT_E_IO, "%s: %s", words[0], strerror(code)) : 0;
}

static json_int_t output_limit(const struct background *server)
{
    return (json_int_t)min_size(max_size(server->window / 4, LEAST_OUTPUT), MOST_OUTPUT);
}

static int set_variable(const char *name, const char *value, struct trit_error *err)
{
    return setenv(name, value, 1) ? fail_nomem(err) : 0;
}

/* Takes over the value, which is NULL if memory ran out. */
static char *dump(json_t *value)
{
    struct bytes text = {0};
    json_print(&text, value, JSON_COMPACT);
    json_decref(value);
    if (text.failed)
        bytes_free(&text);
    return text.data;
}

/* Likewise for `text`. */
static int write_file(const char *folder, const char *name, char *text, struct trit_error *err)
{
    char *path = text ? path_join(folder, name) : NULL;
    FILE *file = path ? fopen(path, "wx") : NULL;
    bool written = file && fputs(text, file) >= 0;
    if (file && fclose(file))
        written = false;
    int rc = written ? 0
             : path  ? fail(err, TRIT_E_IO, "%s: %s", path, strerror(errno))
                     : fail_nomem(err);
    free(path);
    free(text);
    return rc;
}

/* OpenCode */

/* The first number that `program --version` prints, or 0. */
static unsigned long major_version(const char *program)
{
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        return 0;
    struct bytes text = {0};
    if (!pipe(ends)) {
        pid_t pid;
        char *words[] = {(char *)program, "--version", NULL};
        bool started =
            !posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) &&
            !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
            !posix_spawn_file_actions_addclose(&actions, ends[0]) &&
            !agent_spawn(&pid, words, &actions, NULL);
        close(ends[1]);
        file_read_stream(ends[0], program, MAX_VERSION_SIZE, &text, NULL);
        close(ends[0]);
        if (started)
            waitpid(pid, NULL, 0);
    }
    posix_spawn_file_actions_destroy(&actions);
    const char *digits = text.size ? strpbrk(text.data, "0123456789") : NULL;
    unsigned long major = digits ? strtoul(digits, NULL, 10) : 0;
    bytes_free(&text);
    return major;
}

/* Version 2 has a schema of its own, and also reads this one. */
static json_t *opencode_config(const struct background *server, const char *reference)
{
    const char *id = strchr(reference, '/') + 1;
    json_t *model = json_pack("{ss sb sb sb s{sI sI}}", "name", id, "tool_call", true, "reasoning",
                              true, "attachment", server->vision, "limit", "context",
                              (json_int_t)server->window, "output", output_limit(server));
    json_t *provider =
        json_pack("{ss ss s{ss+ sb} s{so}}", "name", "trit", "npm", "@ai-sdk/openai-compatible",
                  "options", "baseURL", server->url, "/v1", "timeout", false, "models", id, model);
    return json_pack("{ss ss s{so}}", "model", reference, "small_model", reference, "provider",
                     "trit", provider);
}

/* Takes over `ours`, and lays it over what the user has put in the variable. */
static int export_opencode_config(json_t *ours, struct trit_error *err)
{
    static const char name[] = "OPENCODE_CONFIG_CONTENT";
    const char *given = getenv(name);
    json_t *all = NULL;
    int rc = json_parse(span_of(given && *given ? given : "{}"), 0, &all, err);
    if (rc != TRIT_E_NOMEM && !json_is_object(all))
        rc = fail(err, TRIT_E_FORMAT, "%s: is not a plain JSON object; mend or unset it", name);
    if (!rc && json_object_update_recursive(all, ours))
        rc = fail_nomem(err);
    char *text = dump(all);
    if (!rc)
        rc = text ? set_variable(name, text, err) : fail_nomem(err);
    free(text);
    json_decref(ours);
    return rc;
}

static int configure_opencode(struct agent_setup *s, struct trit_error *err)
{
    bytes_printf(&s->storage, "trit/%s", s->server->model);
    if (s->storage.failed)
        return fail_nomem(err);
    /* OpenCode expands {env:...} and {file:...} anywhere, and reads # as the start of a variant.
     * The server answers to any name. */
    for (char *at = s->storage.data; (at = strpbrk(at, "{}#"));)
        *at = '_';
    /* Version 2 would otherwise attach to a service that does not have our environment. */
    bool second = major_version(s->program) >= 2;
    s->flags[0] = second ? "--standalone" : "--model";
    s->flags[1] = second ? NULL : s->storage.data;
    return export_opencode_config(opencode_config(s->server, s->storage.data), err);
}

/* pi */

static int configure_pi(struct agent_setup *s, struct trit_error *err)
{
    const struct background *server = s->server;
    json_t *model = json_pack("{ss sb s[s s*] sI sI}", "id", server->model, "reasoning", true,
                              "input", "text", server->vision ? "image" : NULL, "contextWindow",
                              (json_int_t)server->window, "maxTokens", output_limit(server));
    json_t *compat = json_pack("{sb ss ss}", "supportsReasoningEffort", true, "thinkingFormat",
                               "deepseek", "thinkingTokenBudgetField", "thinking_budget_tokens");
    /* Without a key, pi hides the model. */
    json_t *provider =
        json_pack("{ss+ ss ss so s[o]}", "baseUrl", server->url, "/v1", "api", "openai-completions",
                  "apiKey", "trit", "compat", compat, "models", model);
    s->flags[0] = "--provider";
    s->flags[1] = "trit";
    s->flags[2] = "--model";
    s->flags[3] = server->model;
    int rc = write_file(s->folder, "models.json",
                        dump(json_pack("{s{so}}", "providers", "trit", provider)), err);
    return rc ? rc : set_variable("PI_CODING_AGENT_DIR", s->folder, err);
}

/* Claude Code */

static int configure_claude(struct agent_setup *s, struct trit_error *err)
{
    /* With any of these, it would turn to another service or send it a real key. */
    static const char *const unset[] = {
        "ANTHROPIC_API_KEY",       "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX",   "CLAUDE_CODE_USE_FOUNDRY",
    };
    const struct background *server = s->server;
    char window[24], output[24];
    snprintf(window, sizeof window, "%zu", server->window);
    snprintf(output, sizeof output, "%" JSON_INTEGER_FORMAT, output_limit(server));
    const char *const variables[][2] = {
        {"ANTHROPIC_BASE_URL", server->url},
        {"ANTHROPIC_AUTH_TOKEN", "trit"},
        {"ANTHROPIC_MODEL", server->model},
        {"ANTHROPIC_DEFAULT_OPUS_MODEL", server->model},
        {"ANTHROPIC_DEFAULT_SONNET_MODEL", server->model},
        {"ANTHROPIC_DEFAULT_HAIKU_MODEL", server->model},
        {"CLAUDE_CODE_SUBAGENT_MODEL", server->model},
        {"CLAUDE_CODE_ATTRIBUTION_HEADER", "0"},
        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
        {"CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"},
        {"CLAUDE_CODE_EFFORT_LEVEL", "medium"},
        {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", output},
        {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", window},
        {"API_TIMEOUT_MS", PATIENCE_MS},
        {"CLAUDE_STREAM_IDLE_TIMEOUT_MS", PATIENCE_MS},
    };
    if (server->window < CLAUDE_WINDOW)
        cli_note("warning: Claude Code's first prompt takes about 25,000 tokens, and the context "
                 "is %zu; it needs -c %d or more to work well",
                 server->window, CLAUDE_WINDOW);
    for (size_t i = 0; i < COUNT_OF(unset); i++)
        unsetenv(unset[i]);
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(variables); i++)
        rc = set_variable(variables[i][0], variables[i][1], err);
    return rc;
}

/* Codex */

static void append_toml_string(struct bytes *out, const char *text)
{
    bytes_puts(out, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        if (*c < ' ' || *c == 0x7f || *c == '"' || *c == '\\')
            bytes_printf(out, "\\u%04X", *c);
        else
            bytes_append(out, c, 1);
    bytes_puts(out, "\"");
}

static int configure_codex(struct agent_setup *s, struct trit_error *err)
{
    struct bytes config = {0};
    bytes_puts(&config, "model = ");
    append_toml_string(&config, s->server->model);
    bytes_printf(&config,
                 "\nmodel_provider = \"trit\"\n"
                 "model_context_window = %zu\n"
                 "web_search = \"disabled\"\n"
                 "check_for_update_on_startup = false\n"
                 "analytics.enabled = false\n"
                 "feedback.enabled = false\n"
                 "features.apps = false\n"
                 "features.plugins = false\n"
                 "features.daemon_auto_start = false\n"
                 "\n[model_providers.trit]\n"
                 "name = \"trit\"\n"
                 "base_url = \"%s/v1\"\n"
                 "wire_api = \"responses\"\n"
                 "stream_idle_timeout_ms = " PATIENCE_MS "\n",
                 s->server->window, s->server->url);
    if (config.failed)
        bytes_free(&config);
    int rc = write_file(s->folder, "config.toml", config.data, err);
    return rc ? rc : set_variable("CODEX_HOME", s->folder, err);
}

const struct agent *agent_by_name(const char *name)
{
    static const struct agent agents[] = {
        {"opencode", false, "run|mini", configure_opencode},
        {"pi", true, "", configure_pi},
        {"claude", false, "", configure_claude},
        {"codex", true, "", configure_codex},
    };
    for (size_t i = 0; i < COUNT_OF(agents); i++)
        if (!strcmp(name, agents[i].name))
            return &agents[i];
    return NULL;
}
