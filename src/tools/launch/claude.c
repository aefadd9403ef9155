/* Claude Code. The `env` blocks of its settings files override its environment, so each variable
 * is set twice: in the environment, and in a --settings file, which outranks the user's and the
 * project's. */
#include <stdlib.h>

#include "tools/launch/claude_mode.h"

enum { FIRST_PROMPT = 13000, LEAN_FIRST_PROMPT = 4000, ENOUGH_WINDOW = 65536 };

/* Each of these would turn it to another service, or have it send another key or model. */
static const char *const CLEARED[] = {
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_AUTO_MODE_MODEL",
    "CLAUDE_CODE_ENABLE_TELEMETRY", /* It can export prompts. */
    "CLAUDE_CODE_EXTRA_BODY",
    "CLAUDE_CODE_HOST_AUTH_ENV_VAR",
    "CLAUDE_CODE_HOST_CREDS_FILE",
    "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_GATEWAY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_WORKFLOW_SUBAGENT_MODEL",
};

/* Returns the same variables as an `env` block, in which an empty value counts as none. */
static json_t *set_variables(struct agent_setup *s, const char *no_proxy)
{
    const struct local_server *server = s->server;
    char window[24], output[24];
    snprintf(window, sizeof window, "%zu", server->window);
    snprintf(output, sizeof output, "%zu", agent_output_limit(server));
    const char *const variables[][2] = {
        /* This has it take no provider from any settings file, so it also covers switches that are
         * not listed above, and a user's own --settings, which replaces ours. */
        {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1"},
        {"ANTHROPIC_BASE_URL", server->url},
        {"ANTHROPIC_AUTH_TOKEN", server->key.text},
        {"ANTHROPIC_MODEL", server->model},
        {"ANTHROPIC_DEFAULT_FABLE_MODEL", server->model},
        {"ANTHROPIC_DEFAULT_OPUS_MODEL", server->model},
        {"ANTHROPIC_DEFAULT_SONNET_MODEL", server->model},
        {"ANTHROPIC_DEFAULT_HAIKU_MODEL", server->model},
        {"CLAUDE_CODE_SUBAGENT_MODEL", server->model},
        {"CLAUDE_CODE_ATTRIBUTION_HEADER", "0"},
        {"CLAUDE_CODE_DISABLE_ADVISOR_TOOL", "1"},
        {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
        {"CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"},
        {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", output},
        {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", window},
        {"API_TIMEOUT_MS", AGENT_PATIENCE_MS},
        {"CLAUDE_STREAM_IDLE_TIMEOUT_MS", AGENT_PATIENCE_MS},
        {"no_proxy", no_proxy},
        {"NO_PROXY", no_proxy},
    };
    json_t *block = json_object();
    for (size_t i = 0; i < COUNT_OF(CLEARED); i++) {
        string_list_add(&s->environment, "%s", CLEARED[i]);
        block = json_put(block, CLEARED[i], json_string(""));
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        string_list_add(&s->environment, "%s=%s", variables[i][0], variables[i][1]);
        block = json_put(block, variables[i][0], json_c_string(variables[i][1]));
    }
    return block;
}

/* A list of tools runs on until the next option, so none may come last. */
static void add_flags(struct agent_setup *s)
{
    /* Its own default has the model judge each call in a further request, and asks nobody. */
    if (!claude_mode_is_chosen(s))
        string_list_add(&s->flags, "--permission-mode=default");
    if (s->lean && !agent_option(s, "--tools")) {
        string_list_add(&s->flags, "--tools");
        string_list_add(&s->flags, "Bash,Edit,PowerShell,Read,Write");
    }
    if (s->lean) {
        string_list_add(&s->flags, "--strict-mcp-config");
        string_list_add(&s->environment, "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1");
        string_list_add(&s->environment,
                        "CLAUDE_CODE_DISABLE_TERMINAL_TITLE=1"); /* It is a request. */
    }
    string_list_add(&s->flags, "--disallowedTools");
    string_list_add(&s->flags, "WebSearch");
    string_list_add(&s->flags, "--settings");
    string_list_add(&s->flags, "%s/settings.json", s->folder);
}

static int configure(struct agent_setup *s, struct trit_error *err)
{
    if (s->server->window < ENOUGH_WINDOW)
        log_printf(s->notes,
                   "warning: Claude Code's first prompt takes about %d tokens, and the context "
                   "is %zu; it needs -c %d or more to work well",
                   s->lean ? LEAN_FIRST_PROMPT : FIRST_PROMPT, s->server->window, ENOUGH_WINDOW);
    char *no_proxy = agent_no_proxy();
    if (!no_proxy)
        return fail_nomem(err);
    json_t *settings = json_pack("{so ss sb}", "env", set_variables(s, no_proxy), "apiKeyHelper",
                                 "", "remoteControlAtStartup", false);
    free(no_proxy);
    add_flags(s);
    return agent_write_json(s, "settings.json", settings, err);
}

const struct agent agent_claude = {
    .name = "claude",
    .first_prompt = {FIRST_PROMPT, LEAN_FIRST_PROMPT},
    .batch_words = {"-p", "--print"},
    .configure = configure,
};
