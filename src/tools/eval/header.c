#include "tools/eval/header.h"

#include <stdlib.h>
#include <time.h>

#include "base/digest.h"
#include "base/file.h"
#include "tools/eval/receipt.h"

/* Digests */

static int hash_file(struct digest *out, const char *path, const struct console *console,
                     struct trit_error *err)
{
    const int rc = digest_file(out, path, console_begin(console, "hashing", PROGRESS_BYTES), err);
    console_end(console);
    return rc;
}

static bool is_part_of_model(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && *name != '.' &&
           (!strcmp(dot, ".safetensors") || !strcmp(dot, ".json") || !strcmp(dot, ".jinja"));
}

/* A folder's digest is that of what sha256sum prints for the model's files. */
static int hash_folder(struct digest *out, const char *folder, const struct console *console,
                       struct trit_error *err)
{
    struct os_names names;
    const int cause = os_list_folder(&names, folder);
    int rc = cause ? os_fail(err, cause, "%s", folder) : 0;
    struct bytes list = {0};
    for (size_t i = 0; !rc && i < names.count; i++) {
        if (!is_part_of_model(names.items[i]))
            continue;
        char *path = path_join(folder, names.items[i]);
        rc = path ? hash_file(out, path, console, err) : fail_nomem(err);
        if (!rc)
            bytes_printf(&list, "%s  %s\n", digest_hex(out).text, names.items[i]);
        free(path);
    }
    os_names_free(&names);
    if (!rc)
        rc = list.failed ? fail_nomem(err) : digest_bytes(out, list.data, list.size, err);
    bytes_free(&list);
    return rc;
}

/* Does nothing without a path. */
static int set_digest(json_t *object, const char *key, const char *path,
                      const struct console *console, struct trit_error *err)
{
    if (!path)
        return 0;
    struct digest digest;
    int rc = (path_is_folder(path) ? hash_folder : hash_file)(&digest, path, console, err);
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

/* The header */

int header_make(json_t **out, const struct suite *suite, json_t *request,
                const struct console *console, struct trit_error *err)
{
    char now[32] = "";
    struct tm parts;
    if (clock_calendar(&parts, time(NULL), true))
        strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%SZ", &parts);
    *out = json_pack("{si ss ss sn sO ss so sI sn sn sn s{} sO}", "trit_receipt", RECEIPT_VERSION,
                     "started", now, "version", trit_version(), "binary_sha256", "suite",
                     suite->name, "about", text_at(suite->header, "about"), "suite_sha256",
                     suite_digest(suite), "cases", (json_int_t)json_object_size(suite->cases),
                     "model", "model_sha256", "server", "engine", "request", request);
    char *program = os_program();
    const int rc = *out && program ? set_digest(*out, "binary_sha256", program, console, err)
                                   : fail_nomem(err);
    free(program);
    return rc;
}

static int set_loras(const struct header_model *m, const struct console *console,
                     struct trit_error *err)
{
    int rc = m->n_loras ? set_field(m->options, "lora", json_array(), err) : 0;
    for (size_t i = 0; !rc && i < m->n_loras; i++) {
        json_t *entry = json_pack("{sf}", "scale", m->loras[i].scale);
        rc = json_array_append_new(json_object_get(m->options, "lora"), entry)
                 ? fail_nomem(err)
                 : set_digest(entry, "sha256", m->loras[i].path, console, err);
    }
    return rc;
}

/* A file counts by its content, whether an option named it or it was found. */
int header_set_model(json_t *header, const struct header_model *m, const struct console *console,
                     struct trit_error *err)
{
    const char *const files[][3] = {
        {"mmproj", "mmproj_sha256", m->mmproj},
        {"model-draft", "drafter_sha256", m->drafter},
        {"kv-mean-center", "key_means_sha256", m->key_means},
        {"chat-template-file", "template_sha256", m->template_file},
    };
    int rc = set_field(header, "model", string_of(m->name), err);
    if (!rc)
        rc = set_digest(header, "model_sha256", m->path, console, err);
    if (!rc)
        rc = set_field(header, "engine", json_incref(m->options), err);
    for (size_t i = 0; !rc && i < COUNT_OF(files); i++) {
        json_object_del(m->options, files[i][0]);
        rc = set_digest(m->options, files[i][1], files[i][2], console, err);
    }
    if (!rc)
        rc = set_loras(m, console, err);
    return rc || !m->isa ? rc : set_field(m->options, "isa", json_c_string(m->isa), err);
}
