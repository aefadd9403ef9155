/* trit serve: from the options to a running server. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/os/os.h"
#include "base/utf8.h"
#include "cli/load.h"
#include "cli/settings.h"
#include "cli/validate.h"
#include "server/page/peers.h"
#include "server/server.h"
#include "tools/launch/supervised.h"

enum {
    DEFAULT_PORT = 8080,
    DEFAULT_TIMEOUT = 30,
    DEFAULT_RESUME_WINDOW = 600,
    DEFAULT_MODELS = 4,
    DEFAULT_PARALLEL = 8,
    FORMAT_NONE = 1, /* among REASONING_FORMATS */
    MIB = 1 << 20,
};

/* The log goes to standard error, and to whichever of these there is. */
struct log_sinks {
    int file;
    struct supervised *parent;
};

static void log_to_file(struct log_sinks *sinks, const char *line)
{
    if (sinks->file == OS_NO_FILE ||
        !(os_write(sinks->file, line, strlen(line)) || os_write(sinks->file, "\n", 1)))
        return;
    cli_note("warning: --log-file cannot be written to, and ends here");
    os_close(sinks->file);
    sinks->file = OS_NO_FILE;
}

/* Only the entries of -v have several lines, and they are longer than a note may be. */
static void log_line(void *user, const char *line)
{
    struct log_sinks *sinks = user;
    if (sinks->parent)
        supervised_log(sinks->parent, line);
    os_stream_lock(stderr);
    log_to_file(sinks, line);
    if (strchr(line, '\n')) {
        cli_write(stderr, span_of(line), false);
        fputc('\n', stderr);
    } else {
        cli_note("%s", line);
    }
    os_stream_unlock(stderr);
}

/* The file is private, since it may come to hold prompts. */
static int open_log_file(struct log_sinks *sinks, const char *path, struct trit_error *err)
{
    const int cause = os_open(&sinks->file, path, OS_APPEND | OS_CREATE | OS_PRIVATE);
    return cause ? os_fail(err, cause, "--log-file %s", path) : 0;
}

static void on_ready(void *sinks, json_t *state)
{
    supervised_ready(((struct log_sinks *)sinks)->parent, state);
}

static void on_loaded(void *sinks, struct trit_model *model)
{
    supervised_loaded(((struct log_sinks *)sinks)->parent, model);
}

static void on_prompt(void *sinks, const struct trit_prompt *prompt)
{
    first_prompt_see(&((struct log_sinks *)sinks)->parent->first_prompt, prompt);
}

/* The log of a supervised server is a file, and its notes must reach the parent before it is ready.
 */
static int be_supervised(struct server_settings *s, struct supervised *state,
                         struct trit_error *err)
{
    ((struct log_sinks *)s->log.user)->parent = state;
    s->log_never_blocks = true;
    s->on_ready = on_ready;
    s->on_loaded = on_loaded;
    s->on_prompt = on_prompt;
    return supervised_start(err);
}

static struct names names_of(struct texts texts)
{
    return (struct names){texts.items, texts.count};
}

/* A server's cache takes all the memory that is free, unless it is told otherwise. */
static struct trit_model_options engine_options(const struct options *o)
{
    struct trit_model_options engine = load_options(o);
    double parallel = number_or(o->serve.slots, 0);
    engine.parallel = parallel > 0 ? (size_t)parallel : DEFAULT_PARALLEL;
    return engine;
}

static struct server_settings settings_of(const struct options *o, struct log_sinks *sinks)
{
    return (struct server_settings){
        .host = o->serve.host,
        .port = (uint16_t)number_or(o->serve.port, DEFAULT_PORT),
        .api_keys = names_of(o->serve.api_keys),
        .admin_key = o->serve.admin_key,
        .no_api_key = o->serve.no_api_key,
        .origins = names_of(o->serve.origins),
        .hostnames = names_of(o->serve.hostnames),
        .no_page = o->serve.no_page,
        .peers = names_of(o->serve.peers),
        .resume_window = number_or(o->serve.resume_window, DEFAULT_RESUME_WINDOW),
        .image_hosts = names_of(o->serve.image_hosts),
        .media_path = o->serve.media_path,
        .timeout = number_or(o->serve.timeout, DEFAULT_TIMEOUT),
        .max_queue = o->serve.max_queue.given ? (size_t)o->serve.max_queue.value : SIZE_MAX,
        .memory_limit = (uint64_t)(number_or(o->serve.memory_limit, 0) * MIB),
        .max_models = o->serve.max_models ? o->serve.max_models : DEFAULT_MODELS,
        .models_root = o->serve.models_root,
        .template_file = o->template_file,
        .engine = engine_options(o),
        .warm_up = !o->serve.no_warmup,
        .no_vision = o->no_mmproj,
        .image_min_tokens = o->image_min_tokens,
        .image_max_tokens = o->image_max_tokens,
        .defaults.sampling = o->sampling,
        .defaults.dry_breakers = settings_dry_breakers(o).items,
        .defaults.n_dry_breakers = settings_dry_breakers(o).count,
        .defaults.thinking = (enum thinking)o->think,
        .defaults.thinking_budget = o->reasoning_budget,
        .defaults.max_tokens = o->predict,
        .defaults.budget_message = o->serve.budget_message,
        .inline_reasoning = o->serve.reasoning_format == FORMAT_NONE,
        .log_prompts = o->serve.verbose,
        .log = {log_line, sinks},
    };
}

/* An effort among the variables implies its budget, as --think does. */
static int read_variables(struct chat_defaults *s, const char *text, struct trit_error *err)
{
    if (json_parse(span_of(text), 0, &s->variables, NULL) == TRIT_E_NOMEM)
        return fail_nomem(err);
    if (!json_is_object(s->variables))
        return fail(
            err, TRIT_E_ARGUMENT,
            "--chat-template-kwargs: not a JSON object, such as {\"enable_thinking\":false}");
    const char *effort = json_string_value(json_object_get(s->variables, "reasoning_effort"));
    if (s->thinking == THINKING_DEFAULT && effort &&
        !json_is_false(json_object_get(s->variables, "enable_thinking")))
        thinking_from_name(effort, &s->thinking);
    return 0;
}

static int check_options(const struct options *o, const struct server_settings *s,
                         struct trit_error *err)
{
    if (o->serve.no_api_key && o->serve.api_keys.count)
        return fail(err, TRIT_E_ARGUMENT, "--no-api-key: a key was also given");
    if (o->serve.alias && (!o->model || !*o->serve.alias))
        return fail(err, TRIT_E_ARGUMENT, "--alias: needs a name, and a MODEL to give it to");
    if (s->models_root && !path_is_folder(s->models_root))
        return fail(err, TRIT_E_ARGUMENT, "--models-root %s: not a folder", s->models_root);
    if (s->media_path && !path_is_folder(s->media_path))
        return fail(err, TRIT_E_ARGUMENT, "--media-path %s: not a folder", s->media_path);
    if (!o->model && o->loras.count)
        return fail(err, TRIT_E_ARGUMENT, "--lora: needs the MODEL that it belongs to");
    if (!o->model && (o->mmproj || o->drafter || o->key_bias))
        return fail(err, TRIT_E_ARGUMENT, "%s: needs the MODEL that it belongs to",
                    o->mmproj    ? "--mmproj"
                    : o->drafter ? "--model-draft"
                                 : "--kv-mean-center");
    const char *message = s->defaults.budget_message;
    return message ? utf8_check((struct span){message, strlen(message)},
                                "--reasoning-budget-message", err)
                   : 0;
}

/* Returns NULL if memory ran out. */
static char *id_of(const struct options *o, const char *path)
{
    const struct span id =
        o->serve.alias ? span_of(o->serve.alias) : load_short_name(o->model, path);
    return strndup(id.data, id.size);
}

static int start(struct server *server, const struct options *o, const struct stored_model *model,
                 struct trit_error *err)
{
    if (!o->validate.only)
        return server_run(server, model, err);
    int rc = server_check(server, model, err);
    if (!rc && model)
        rc = validate_model(model->path, o, err);
    if (!rc)
        puts("server     its options hold, and its port is free");
    return rc;
}

/* The caller frees the name and the path of *model once the server is closed. */
static int serve(struct server *server, const struct options *o, struct stored_model *model,
                 struct trit_error *err)
{
    if (!o->model)
        return start(server, o, NULL, err);
    struct hub_model source = {0};
    const int rc = load_resolve_with_layers(&source, o, err);
    if (rc)
        return rc;
    *model = (struct stored_model){
        .name = id_of(o, source.path), .path = source.path, .layers = source.layers};
    return model->name ? start(server, o, model, err) : fail_nomem(err);
}

static int serve_main(const struct options *o)
{
    struct trit_error err;
    struct server *server = NULL;
    struct stored_model model = {0};
    struct log_sinks sinks = {.file = OS_NO_FILE};
    struct server_settings settings = settings_of(o, &sinks);
    os_keep_heap_small();
    /* An empty variable is refused as a key, since it usually comes from one that was not set. */
    const char *key = os_getenv("TRIT_API_KEY");
    if (key && !settings.api_keys.count && !settings.no_api_key)
        settings.api_keys = (struct names){&key, 1};
    if (settings.api_keys.count && !settings.admin_key)
        settings.admin_key = os_getenv("TRIT_ADMIN_KEY");

    struct supervised supervised = {.first_prompt = {.file = o->serve.first_prompt_file,
                                                     .usual_length = o->serve.first_prompt_tokens,
                                                     .monitor = MONITOR_INIT}};
    int rc = o->serve.supervised ? be_supervised(&settings, &supervised, &err) : 0;
    if (!rc)
        rc = check_options(o, &settings, &err);
    if (!rc && o->serve.log_file && !o->validate.only)
        rc = open_log_file(&sinks, o->serve.log_file, &err);
    if (!rc)
        rc = peers_check(settings.peers, &err);
    if (!rc && o->serve.template_kwargs)
        rc = read_variables(&settings.defaults, o->serve.template_kwargs, &err);
    if (!rc)
        rc = server_open(&server, &settings, &err);
    bool misused = rc == TRIT_E_ARGUMENT;
    if (!rc)
        rc = serve(server, o, &model, &err);
    if (rc && o->serve.supervised)
        supervised_error(err.message);
    bool log_is_stuck = !server_close(server);
    json_decref(settings.defaults.variables);
    free(model.name);
    free(model.path);
    if (log_is_stuck) /* an ordinary exit would wait for standard error */
        _Exit(rc ? EXIT_FAILED : EXIT_OK);
    if (rc)
        log_to_file(&sinks, err.message);
    os_close(sinks.file);
    monitor_destroy(&supervised.first_prompt.monitor);
    return misused ? cli_usage(o->command, "%s", err.message) : cli_exit(rc, &err);
}

const struct command command_serve = {
    .name = "serve",
    .arguments = "[MODEL]",
    .summary = "Answer OpenAI, Anthropic and llama-server clients over HTTP",
    .details = "A request may also name any downloaded model, or one under --models-root. The\n"
               "options for thinking and sampling are defaults, which a request can override.\n"
               "Ctrl-C, SIGTERM, SIGHUP or POST /shutdown stops it once its replies are out.\n",
    .groups = TAKES_ALL_OF_SERVE,
    .main = serve_main,
};
