/* Codex. It runs in the user's own CODEX_HOME, and -c options, which outrank every configuration
 * file and profile, choose the provider. */
#include <stdlib.h>

#include "base/file.h"
#include "tools/launch/agent.h"
#include "tools/launch/codex_catalog.h"

/* Codex merges tables, so a user's own provider named "trit" would add its headers to ours. */
#define PROVIDER "trit_launch"
#define KEY_VARIABLE "TRIT_LAUNCH_KEY"
#define CATALOG "models.json"

#define add_setting(flags, ...) (string_list_add(flags, "-c"), string_list_add(flags, __VA_ARGS__))

enum { MAX_DOTENV = 1 << 20 };

static const char *const FIXED[] = {
    "web_search=\"disabled\"",
    "cli_auth_credentials_store=\"ephemeral\"", /* The user's login is then not read. */
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "feedback.enabled=false",
    "otel.log_user_prompt=false",
    "otel.exporter=\"none\"", /* Its events quote the tools' arguments and output. */
    "features.apps=false",
    "features.image_generation=false",
    "features.remote_plugin=false",
    "features.daemon_auto_start=false",
    "features.shell_snapshot=false", /* A snapshot would put the key in a file. */
};

static const char *const LEAN[] = {
    "features.multi_agent=false",
    "features.goals=false",
    "features.plugins=false",
    "features.view_image=false",
    "skills.include_instructions=false",
    "tools.experimental_request_user_input.enabled=false",
};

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

/* Cuts up a line of a .env file, and tells whether it sets a no_proxy without our address. */
static bool drops_our_address(char *line)
{
    static const char blanks[] = " \t\r", separators[] = " \t\r,=\"'";
    line += strspn(line, blanks);
    if (!strncmp(line, "export ", strlen("export ")))
        line += strlen("export ") + strspn(line + strlen("export "), blanks);
    line[strcspn(line, "#")] = '\0';
    size_t size = strcspn(line, separators);
    if (!span_equals((struct span){line, size}, "NO_PROXY") &&
        !span_equals((struct span){line, size}, "no_proxy"))
        return false;
    for (; size; size = strcspn(line, separators)) {
        if (span_equals((struct span){line, size}, AGENT_HOST))
            return false;
        line += size + strspn(line + size, separators);
    }
    return true;
}

/* Codex lays its .env file over the environment, and no option outranks that. */
static int check_dotenv(struct trit_error *err)
{
    char *home;
    int rc = agent_home(&home, "CODEX_HOME", ".codex", err);
    char *path = !rc && home ? path_join(home, ".env") : NULL;
    struct bytes text = {0};
    if (!rc && home)
        rc = path ? file_read_text(path, MAX_DOTENV, &text, err) : fail_nomem(err);
    for (size_t at = 0, size; !rc && at < text.size; at += size + 1) {
        size = strcspn(text.data + at, "\n");
        text.data[at + size] = '\0';
        if (drops_our_address(text.data + at))
            rc = fail(err, TRIT_E_FORMAT,
                      "%s: its NO_PROXY lacks " AGENT_HOST
                      ", so prompts could go to a proxy; add that address",
                      path);
    }
    bytes_free(&text);
    free(path);
    free(home);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

static void add_text_setting(struct string_list *flags, const char *key, const char *text)
{
    struct bytes quoted = {0};
    append_toml_string(&quoted, text);
    add_setting(flags, "%s=%s", key, bytes_span(&quoted).data);
    flags->failed |= quoted.failed;
    bytes_free(&quoted);
}

/* No setting turns off all MCP servers, so Codex is asked for their names. An entry must have its
 * transport, in case the user's arguments choose a folder in which that server is unknown. The
 * tools of codex_tui, which is Codex's own, manage other threads. */
static void turn_off_servers(struct agent_setup *s)
{
    const char *const words[] = {s->program, "mcp",
                                 "list",     "--json",
                                 "-c",       "features.plugins=false",
                                 "-c",       "analytics.enabled=false",
                                 NULL};
    struct bytes answer = {0}, table = {0};
    json_t *servers = NULL;
    agent_ask(words, &answer);
    if (json_parse(bytes_span(&answer), 0, &servers, NULL) || !json_is_array(servers))
        log_printf(s->notes, "warning: `codex mcp list` failed, so --lean keeps your MCP servers");
    for (size_t i = 0; i < json_array_size(servers); i++) {
        const json_t *server = json_array_get(servers, i);
        const bool is_remote = json_object_get(json_object_get(server, "transport"), "url") != NULL;
        append_toml_string(&table, json_span(json_object_get(server, "name")).data);
        bytes_printf(&table, "={%s, enabled=false}, ",
                     is_remote ? "url=\"http://" AGENT_HOST "\"" : "command=\"none\"");
    }
    add_setting(&s->flags, "mcp_servers={%scodex_tui={command=\"none\", enabled=false}}",
                bytes_span(&table).data);
    s->flags.failed |= table.failed;
    json_decref(servers);
    bytes_free(&answer);
    bytes_free(&table);
}

static int add_catalog(struct agent_setup *s, struct trit_error *err)
{
    char *path = path_join(s->folder, CATALOG);
    if (!path)
        return fail_nomem(err);
    add_text_setting(&s->flags, "model_catalog_json", path);
    free(path);
    return agent_write_json(s, CATALOG, codex_catalog(s->server, s->lean), err);
}

static int configure(struct agent_setup *s, struct trit_error *err)
{
    struct string_list *flags = &s->flags;
    add_text_setting(flags, "model_provider", PROVIDER);
    add_text_setting(flags, "model", s->server->model);
    add_text_setting(flags, "review_model", s->server->model);
    add_setting(flags, "model_context_window=%zu", s->server->window);
    add_setting(flags,
                "model_providers." PROVIDER "={name=\"trit\", base_url=\"%s/v1\", "
                "wire_api=\"responses\", env_key=\"" KEY_VARIABLE "\", "
                "stream_idle_timeout_ms=" AGENT_PATIENCE_MS "}",
                s->server->url);
    for (size_t i = 0; i < COUNT_OF(FIXED); i++)
        add_setting(flags, "%s", FIXED[i]);
    for (size_t i = 0; s->lean && i < COUNT_OF(LEAN); i++)
        add_setting(flags, "%s", LEAN[i]);
    if (s->lean)
        turn_off_servers(s);
    string_list_add(&s->environment, KEY_VARIABLE "=%s", s->server->key.text);
    const int rc = check_dotenv(err);
    return rc ? rc : add_catalog(s, err);
}

/* After some of Codex's subcommands, a -c replaces all those that came before the subcommand, and
 * with them our provider. */
static size_t setting_words(const char *const *words, size_t count)
{
    if (!strcmp(*words, "-c") || !strcmp(*words, "--config"))
        return count > 1 ? 2 : 0;
    const struct span word = span_of(*words);
    return span_starts_with(word, "-c") || span_starts_with(word, "--config=");
}

const struct agent agent_codex = {
    .name = "codex",
    .first_prompt = {8700, 2800},
    .batch_first_prompt = {5800, 1700},
    .batch_words = {"exec", "e"},
    .joins_flags = setting_words,
    .configure = configure,
};
