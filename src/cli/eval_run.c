#include "cli/eval_run.h"

#include <stdlib.h>

#include "base/file.h"
#include "cli/eval_files.h"
#include "cli/load.h"
#include "cli/option_table.h"
#include "tools/eval/evaluation.h"
#include "tools/eval/header.h"

enum { DEFAULT_SECONDS = 3600, MAX_KEY_FILE = 1 << 16 };

/* Settings */

static json_t *choice_json(const char *words, unsigned index)
{
    for (; index; index--)
        words += strcspn(words, "|") + 1;
    return json_stringn(words, strcspn(words, "|"));
}

/* Returns JSON's null for an option that is at its default. */
static json_t *option_json(const struct option_spec *spec, const struct options *o)
{
    const void *field = (const char *)o + spec->offset;
    const struct number *number = field;
    switch (spec->kind) {
    case OPTION_FLAG:
        return *(const bool *)field ? json_true() : json_null();
    case OPTION_TEXT:
    case OPTION_INPUT:
        return *(char *const *)field ? json_c_string(*(char *const *)field) : json_null();
    case OPTION_LORAS: /* which the header then lists by their content */
        return o->loras.count ? json_true() : json_null();
    case OPTION_SIZE:
        return *(const size_t *)field ? json_size(*(const size_t *)field) : json_null();
    case OPTION_CHOICE:
        return *(const unsigned *)field ? choice_json(spec->value, *(const unsigned *)field)
                                        : json_null();
    case OPTION_INTEGER:
    case OPTION_REAL:
    case OPTION_LAYERS:
        return number->given ? json_real(number->value) : json_null();
    default:
        return json_null();
    }
}

/* Lists the engine's options that were given, by their long names; NULL if memory ran out. */
static json_t *engine_options(const struct options *o)
{
    json_t *given = json_object();
    for (const struct option_spec *spec = option_table; given && spec->names; spec++) {
        bool of_engine = spec->groups & (TAKES_ENGINE | TAKES_CONTEXT) ||
                         spec->offset == offsetof(struct options, template_file);
        json_t *value = of_engine ? option_json(spec, o) : json_null();
        const char *name = json_is_null(value) ? NULL : strstr(spec->names, "--");
        if (name && json_object_setn_new(given, name + 2, strcspn(name + 2, ","), value)) {
            json_decref(given);
            given = NULL;
        }
    }
    return given;
}

static int request_fields(json_t **out, const struct options *o, struct trit_error *err)
{
    unsigned think = o->eval.think;
    int rc = parse_if_json(span_of(o->eval.request ? o->eval.request : "{}"), 0, out, err);
    if (rc)
        return rc;
    json_t *fields = *out;
    if (!json_is_object(fields))
        return fail(err, TRIT_E_ARGUMENT,
                    "--request: not a JSON object, such as {\"temperature\":0.7}");
    if (o->eval.max_tokens)
        rc = set_field(fields, "max_tokens", json_size(o->eval.max_tokens), err);
    if (!rc && think >= THINKING_LOW)
        rc = set_field(fields, "reasoning_effort", choice_json(THINK_WORDS, think), err);
    if (rc || think == THINKING_DEFAULT)
        return rc;
    json_t *more =
        json_pack("{s{sb}}", "chat_template_kwargs", "enable_thinking", think != THINKING_OFF);
    rc = json_object_update_recursive(fields, more) ? fail_nomem(err) : 0;
    json_decref(more);
    return rc;
}

/* The model */

static int read_key(struct bytes *out, const char *path, struct trit_error *err)
{
    struct bytes text = {0};
    int rc = file_read_text(path, MAX_KEY_FILE, &text, err);
    const struct span key = span_trim(bytes_span(&text));
    if (!rc && !key.size)
        rc = fail(err, TRIT_E_FORMAT, "%s: holds no key", path);
    bytes_append(out, key.data, key.size);
    bytes_free(&text);
    return !rc && out->failed ? fail_nomem(err) : rc;
}

/* TRIT_API_KEY is the key of the user's own server, so it is never sent to another. */
static int describe_remote(struct evaluation *e, struct bytes *key, const struct options *o,
                           struct trit_error *err)
{
    json_t *given = engine_options(o);
    int rc = given ? 0 : fail_nomem(err);
    if (json_object_size(given))
        rc =
            fail(err, TRIT_E_ARGUMENT, "--%s: is for a local model; give it to the server at --url",
                 json_object_iter_key(json_object_iter(given)));
    json_decref(given);
    if (!rc && o->eval.api_key_file)
        rc = read_key(key, o->eval.api_key_file, err);
    return rc ? rc
              : evaluation_connect(e, o->eval.url, key->size ? key->data : o->eval.api_key,
                                   o->model, err);
}

/* Downloads what is missing. A tower counts only if the suite has images. */
static int describe_local(struct evaluation *e, const struct options *o, struct trit_error *err)
{
    struct options wanted = *o;
    struct hub_model model = {0};
    struct sidecars found = {0};
    wanted.no_mmproj |= !e->suite.has_images;
    int rc = load_resolve(&model, o->model, err);
    if (!rc)
        rc = load_sidecars(&found, model.path, &wanted, err);
    if (!rc)
        rc = load_tower(&found, err);
    if (!rc) {
        const struct header_model described = {
            .name = load_short_name(o->model, model.path),
            .path = model.path,
            .options = engine_options(o),
            .mmproj = found.mmproj,
            .drafter = found.drafter,
            .key_means = o->key_bias,
            .loras = o->loras.items,
            .n_loras = o->loras.count,
            .template_file = o->template_file,
            .isa = load_options(o).isa,
        };
        rc = header_set_model(e->header, &described, &e->console, err);
        json_decref(described.options);
    }
    sidecars_free(&found);
    free(model.path);
    return rc;
}

/* The run */

static int prepare(struct evaluation *e, struct bytes *key, const struct options *o,
                   struct trit_error *err)
{
    json_t *fields;
    int rc = request_fields(&fields, o, err);
    if (!rc)
        rc = header_make(&e->header, &e->suite, fields, &e->console, err);
    json_decref(fields);
    if (!rc)
        rc = o->eval.url ? describe_remote(e, key, o, err) : describe_local(e, o, err);
    if (!rc)
        rc = evaluation_open_receipt(e, o->out, err);
    return rc ? rc : eval_protect(e->receipt.path, o, err);
}

int eval_run(const char *suite, const struct options *o, struct trit_error *err)
{
    const struct local_server_options local = load_server_options(o->model, o);
    struct progress_bar bar = {0};
    struct bytes key = {0};
    struct evaluation e = {
        .console = progress_bar_console(&bar),
        .limit = o->eval.limit,
        .seconds = number_or(o->eval.timeout, DEFAULT_SECONDS),
        .run_code = o->eval.run_code,
    };
    int rc = eval_open_suite(&e.suite, suite, o, err);
    if (!rc)
        rc = prepare(&e, &key, o, err);
    if (!rc)
        rc = evaluation_run(&e, o->eval.url ? NULL : &local, err);
    if (!rc)
        rc = eval_show(&e.receipt, 1, o, err);
    if (!rc)
        rc = evaluation_check_errors(&e, err);
    evaluation_close(&e);
    bytes_free(&key);
    return rc;
}
