/* What a receipt says was run: the program, the model, the suite and the settings. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/os/os.h"
#include "cli/eval.h"
#include "cli/load.h"
#include "cli/option_table.h"

/* Digests */

static int hash_file(struct digest *out, const char *path, struct trit_error *err)
{
    struct progress_bar bar = {.label = "hashing", .unit = PROGRESS_BYTES};
    struct trit_progress progress = progress_bar_callback(&bar);
    int rc = digest_file(out, path, &progress, err);
    progress_bar_end(&bar);
    return rc;
}

static int is_part_of_model(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return dot && entry->d_name[0] != '.' &&
           index_in("safetensors|json|jinja", "|", span_of(dot + 1)) >= 0;
}

/* That of what sha256sum prints for those files. */
static int hash_folder(struct digest *out, const char *folder, struct trit_error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_part_of_model, alphasort), rc = 0;
    if (count < 0)
        return fail(err, TRIT_E_IO, "%s: %s", folder, strerror(errno));
    struct bytes list = {0};
    for (int i = 0; i < count; i++) {
        char *path = path_join(folder, entries[i]->d_name);
        if (!rc)
            rc = path ? hash_file(out, path, err) : fail_nomem(err);
        if (!rc)
            bytes_printf(&list, "%s  %s\n", digest_hex(out).text, entries[i]->d_name);
        free(path);
        free(entries[i]);
    }
    free(entries);
    if (!rc)
        rc = list.failed ? fail_nomem(err) : digest_bytes(out, list.data, list.size, err);
    bytes_free(&list);
    return rc;
}

/* Does nothing without a path. */
static int set_digest(json_t *object, const char *key, const char *path, struct trit_error *err)
{
    if (!path)
        return 0;
    struct digest digest;
    int rc = path_is_folder(path) ? hash_folder(&digest, path, err) : hash_file(&digest, path, err);
    return rc ? rc : set_field(object, key, json_string(digest_hex(&digest).text), err);
}

static json_t *suite_digest(const struct suite *suite)
{
    struct bytes text = {0};
    struct digest digest;
    suite_print(suite, &text);
    bool failed = text.failed || digest_bytes(&digest, text.data, text.size, NULL);
    bytes_free(&text);
    return failed ? NULL : json_string(digest_hex(&digest).text);
}

/* Settings */

static json_t *choice_json(const char *words, unsigned index)
{
    for (; index; index--)
        words += strcspn(words, "|") + 1;
    return json_stringn(words, strcspn(words, "|"));
}

/* JSON's null for an option that is at its default. */
static json_t *option_json(const struct option_spec *spec, const struct options *o)
{
    const void *field = (const char *)o + spec->offset;
    const struct number *number = field;
    switch (spec->kind) {
    case OPTION_FLAG:
        return *(const bool *)field ? json_true() : json_null();
    case OPTION_TEXT:
        return *(char *const *)field ? json_c_string(*(char *const *)field) : json_null();
    case OPTION_SIZE:
        return *(const size_t *)field ? json_size(*(const size_t *)field) : json_null();
    case OPTION_CHOICE:
        return *(const unsigned *)field ? choice_json(spec->value, *(const unsigned *)field)
                                        : json_null();
    case OPTION_INTEGER:
    case OPTION_REAL:
        return number->given ? json_real(number->value) : json_null();
    default:
        return json_null();
    }
}

json_t *eval_engine_options(const struct options *o)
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

/* The header */

int eval_header(json_t **out, const struct suite *suite, const struct options *o,
                struct trit_error *err)
{
    char now[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){time(NULL)}, &parts))
        strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%SZ", &parts);
    *out = json_pack("{si ss ss sn sO ss so sI sn sn sn s{}}", "trit_receipt", RECEIPT_VERSION,
                     "started", now, "version", trit_version(), "binary_sha256", "suite",
                     suite->name, "about", text_at(suite->header, "about"), "suite_sha256",
                     suite_digest(suite), "cases", (json_int_t)json_object_size(suite->cases),
                     "model", "model_sha256", "server", "engine");
    json_t *fields;
    int rc = request_fields(&fields, o, err);
    if (!rc)
        rc = set_field(*out, "request", json_incref(fields), err);
    json_decref(fields);
    char *program = os_program();
    if (!rc)
        rc = program ? set_digest(*out, "binary_sha256", program, err) : fail_nomem(err);
    free(program);
    return rc;
}

/* A file counts by its content, whether it was named or found. */
static int set_files(json_t *engine, const char *model, bool vision, const struct options *o,
                     struct trit_error *err)
{
    struct options wanted = *o;
    struct sidecars found = {0};
    wanted.no_mmproj |= !vision;
    int rc = load_sidecars(&found, model, &wanted, err);
    if (!rc)
        rc = load_tower(&found, err);
    const char *const files[][3] = {
        {"mmproj", "mmproj_sha256", found.mmproj},
        {"model-draft", "drafter_sha256", found.drafter},
        {"kv-mean-center", "key_means_sha256", o->key_bias},
        {"chat-template-file", "template_sha256", o->template_file},
    };
    for (size_t i = 0; !rc && i < COUNT_OF(files); i++) {
        json_object_del(engine, files[i][0]);
        rc = set_digest(engine, files[i][1], files[i][2], err);
    }
    const char *isa = load_options(o).isa;
    if (!rc && isa)
        rc = set_field(engine, "isa", json_c_string(isa), err);
    sidecars_free(&found);
    return rc;
}

int eval_header_local(json_t *header, const struct suite *suite, const struct options *o,
                      struct trit_error *err)
{
    struct hub_model found = {0};
    int rc = load_resolve(&found, o->model, err);
    if (!rc)
        rc = set_field(header, "model", string_of(load_short_name(o->model, found.path)), err);
    if (!rc)
        rc = set_digest(header, "model_sha256", found.path, err);
    if (!rc)
        rc = set_field(header, "engine", eval_engine_options(o), err);
    if (!rc)
        rc = set_files(json_object_get(header, "engine"), found.path, suite->has_images, o, err);
    free(found.path);
    return rc;
}
