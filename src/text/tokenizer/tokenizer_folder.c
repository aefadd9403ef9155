/* Gathers a tokenizer from the files of a Hugging Face folder. */
#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/tokenizer_parts.h"

enum { TEMPLATE_LIMIT = 16 << 20 };

/* "chat_template" is one template, or a list of named ones. */
static int read_template(struct tokenizer *t, const json_t *root, struct trit_error *err)
{
    const json_t *value = json_object_get(root, "chat_template"), *text = value;
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *item = json_array_get(value, i);
        const char *name = json_string_value(json_object_get(item, "name"));
        if (name && !strcmp(name, "default"))
            text = json_object_get(item, "template");
    }
    if (!t->chat_template.size && json_string_length(text))
        bytes_append(&t->chat_template, json_string_value(text), json_string_length(text));
    return t->chat_template.failed ? fail_nomem(err) : 0;
}

/* A token is named by its text, or by an object that holds the text. */
static int read_named(const struct tokenizer *t, const json_t *root, const char *key, int32_t *id,
                      struct trit_error *err)
{
    const json_t *value = json_object_get(root, key);
    const char *text =
        json_string_value(json_is_object(value) ? json_object_get(value, "content") : value);
    if (!text || !*text)
        return 0;
    *id = bpe_find(&t->bpe, span_of(text));
    if (*id < 0)
        return fail(err, TRIT_E_FORMAT, "%s \"%.64s\" is not in tokenizer.json", key, text);
    return 0;
}

static int read_tokenizer_config(struct tokenizer *t, const json_t *root, struct trit_error *err)
{
    const json_t *adds_bos = json_object_get(root, "add_bos_token");
    if (json_is_boolean(adds_bos))
        t->adds_bos = json_is_true(adds_bos);
    int rc = read_named(t, root, "bos_token", &t->bos, err);
    int32_t eos = -1;
    if (!rc)
        rc = read_named(t, root, "eos_token", &eos, err);
    if (!rc && eos >= 0 && t->adds_eos) /* The token that tokenizer.json appends keeps the role. */
        rc = token_list_push(&t->stops, eos, err);
    else if (eos >= 0)
        t->eos = eos;
    t->adds_eos |= json_is_true(json_object_get(root, "add_eos_token"));
    return rc ? rc : read_template(t, root, err);
}

static int read_stop(struct tokenizer *t, const json_t *number, struct trit_error *err)
{
    int32_t id = -1;
    int rc = json_is_number(number)
                 ? tokenizer_check_id(t, json_number_value(number), "eos_token_id", &id, err)
                 : 0;
    if (rc || id < 0)
        return rc;
    if (t->eos < 0)
        t->eos = id;
    return token_list_push(&t->stops, id, err);
}

/* Every EOS id ends a reply, and the first ids fill the roles that are still open. */
static int read_ids(struct tokenizer *t, const json_t *root, struct trit_error *err)
{
    const json_t *bos = json_object_get(root, "bos_token_id");
    const json_t *eos = json_object_get(root, "eos_token_id");
    const json_t *text_config = json_object_get(root, "text_config");
    int rc = read_stop(t, eos, err);
    for (size_t i = 0; !rc && i < json_array_size(eos); i++)
        rc = read_stop(t, json_array_get(eos, i), err);
    if (!rc && t->bos < 0 && json_is_number(bos))
        rc = tokenizer_check_id(t, json_number_value(bos), "bos_token_id", &t->bos, err);
    return rc || !text_config ? rc : read_ids(t, text_config, err);
}

/* In order of precedence. */
static const struct source {
    const char *name;
    int (*read)(struct tokenizer *t, const json_t *root, struct trit_error *err);
    bool required;
} SOURCES[] = {
    {"tokenizer.json", tokenizer_read_json, true},
    {"chat_template.json", read_template, false},
    {"tokenizer_config.json", read_tokenizer_config, false},
    {"generation_config.json", read_ids, false},
    {"config.json", read_ids, false},
};

static int read_source(struct tokenizer *t, const char *folder, const struct source *source,
                       struct trit_error *err)
{
    char *path = path_join(folder, source->name);
    if (!path)
        return fail_nomem(err);
    json_t *root = NULL;
    int rc = file_read_json(path, &root, err);
    if (!rc) {
        rc = source->read(t, root, err);
        if (rc)
            error_prefix(err, path);
    }
    json_decref(root);
    free(path);
    return rc == TRIT_E_NOT_FOUND && !source->required ? 0 : rc;
}

static int read_folder(struct tokenizer *t, const void *folder, struct trit_error *err)
{
    char *path = path_join(folder, "chat_template.jinja");
    int rc = path ? file_read_text(path, TEMPLATE_LIMIT, &t->chat_template, err) : fail_nomem(err);
    free(path);
    if (rc == TRIT_E_NOT_FOUND)
        rc = 0;
    if (!t->chat_template.size)
        bytes_free(&t->chat_template);
    for (size_t i = 0; !rc && i < COUNT_OF(SOURCES); i++)
        rc = read_source(t, folder, &SOURCES[i], err);
    return rc;
}

int tokenizer_from_folder(struct tokenizer **out, const char *folder, struct trit_error *err)
{
    return tokenizer_build(out, read_folder, folder, err);
}
