#include "server/protocols/format_fields.h"

#include <string.h>

/* What one field asks for. The schema is a new reference. */
struct form {
    enum output_format format;
    json_t *schema;
    bool strict;
    struct span gbnf;
};

/* A reader is given a value that is not null, and names `path` in its errors. */
typedef int form_reader(struct api_request *r, json_t *value, const char *path, struct form *out,
                        struct trit_error *err);

/* vLLM also takes a schema as text. */
static int read_schema(struct api_request *r, json_t *value, const char *path, struct form *out,
                       struct trit_error *err)
{
    (void)r;
    if (!json_is_string(value))
        out->schema = json_incref(value);
    else if (json_parse_exact(json_span(value), JSON_ALLOW_NUL, &out->schema, NULL) == TRIT_E_NOMEM)
        return fail_nomem(err);
    if (!json_is_object(json_approximate(out->schema)) && !json_is_boolean(out->schema))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a JSON schema", path);
    out->format = OUTPUT_JSON_SCHEMA;
    return 0;
}

/* The model is shown the schema alone, so a description beside it moves into it. */
static int describe_schema(struct form *form, const json_t *holder, struct trit_error *err)
{
    struct span outer = json_span(field_get(holder, "description"));
    struct span inner = json_span(field_get(form->schema, "description"));
    if (!outer.size || !json_is_object(form->schema) || !strcmp(outer.data, inner.data))
        return 0;
    json_t *joined = json_sprintf("%s%s%s", outer.data, inner.size ? "\n" : "", inner.data);
    return json_object_set_new(form->schema, "description", joined) ? fail_nomem(err) : 0;
}

/* This is OpenAI's and Anthropic's {"type", "schema"}, which Chat Completions nests once more. */
static int read_typed(struct api_request *r, json_t *value, const char *path, struct form *out,
                      struct trit_error *err)
{
    if (!json_is_object(value))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be an object", path);
    if (!field_get(value, "type") || field_is(value, "type", "text"))
        return 0;
    if (!field_is_among(value, "type", "json_object json_schema"))
        return fail(err, TRIT_E_ARGUMENT, "%s.type: must be text, json_object or json_schema",
                    path);
    const json_t *nested = field_get(value, "json_schema"), *holder = nested ? nested : value;
    json_t *schema = field_get(holder, "schema");
    if (!schema && field_is(value, "type", "json_object")) {
        out->format = OUTPUT_JSON_OBJECT;
        return 0;
    }
    out->strict = json_is_true(field_get(holder, "strict"));
    int rc = read_schema(r, schema, nested ? "json_schema.schema" : "schema", out, err);
    return rc ? error_within(rc, path, err) : describe_schema(out, holder, err);
}

static int read_any_object(struct api_request *r, json_t *value, const char *path, struct form *out,
                           struct trit_error *err)
{
    (void)r;
    out->format = json_is_true(value) ? OUTPUT_JSON_OBJECT : OUTPUT_TEXT;
    return json_is_boolean(value) ? 0
                                  : fail(err, TRIT_E_ARGUMENT, "%s: must be true or false", path);
}

static int read_gbnf(struct api_request *r, json_t *value, const char *path, struct form *out,
                     struct trit_error *err)
{
    (void)r;
    out->gbnf = json_span(value);
    out->format = OUTPUT_GBNF;
    return json_is_string(value) ? 0 : fail(err, TRIT_E_ARGUMENT, "%s: must be a string", path);
}

/* The choices become a grammar, whose literals have the escapes of JSON strings. */
static int read_choices(struct api_request *r, json_t *value, const char *path, struct form *out,
                        struct trit_error *err)
{
    struct bytes *text = &r->choices_grammar;
    if (json_is_array(value) && !json_array_size(value))
        return 0;
    if (text->size)
        return fail(err, TRIT_E_ARGUMENT, "%s: the request already has choices", path);
    for (size_t i = 0; i < max_size(json_array_size(value), 1); i++) {
        if (!json_is_string(json_array_get(value, i)))
            return fail(err, TRIT_E_ARGUMENT, "%s: must be an array of strings", path);
        bytes_puts(text, i ? " | " : "root ::= ");
        json_print_string(text, json_span(json_array_get(value, i)));
    }
    *out = (struct form){.format = OUTPUT_GBNF, .gbnf = bytes_span(text)};
    return text->failed ? fail_nomem(err) : 0;
}

static const struct {
    const char *path;
    form_reader *read;
} SPELLINGS[] = {
    {"response_format", read_typed},
    {"text.format", read_typed},
    {"output_format", read_typed},
    {"output_config.format", read_typed},
    {"json_schema", read_schema},
    {"grammar", read_gbnf},
    {"guided_json", read_schema},
    {"guided_grammar", read_gbnf},
    {"guided_choice", read_choices},
    {"structured_outputs.json", read_schema},
    {"structured_outputs.json_object", read_any_object},
    {"structured_outputs.grammar", read_gbnf},
    {"structured_outputs.choice", read_choices},
};

static void set_form(struct chat_request *r, struct form form)
{
    json_decref(r->schema);
    r->format = form.format;
    r->schema = json_incref(form.schema);
    r->strict_schema = form.strict;
    r->gbnf = form.gbnf;
}

/* Clients ask for one thing in the spellings of several servers, or for any JSON beside a schema.
 */
static int merge_form(struct api_request *r, struct form form, const char *path,
                      struct trit_error *err)
{
    struct chat_request *c = &r->chat;
    if (c->format == OUTPUT_TEXT ||
        (c->format == OUTPUT_JSON_OBJECT && form.format == OUTPUT_JSON_SCHEMA)) {
        set_form(c, form);
        r->format_field = path;
        return 0;
    }
    bool same = form.format == c->format && form.gbnf.size == c->gbnf.size &&
                (!form.gbnf.size || !memcmp(form.gbnf.data, c->gbnf.data, form.gbnf.size)) &&
                (!form.schema || json_equal(form.schema, c->schema));
    if (same || form.format == OUTPUT_TEXT ||
        (form.format == OUTPUT_JSON_OBJECT && c->format == OUTPUT_JSON_SCHEMA))
        return 0;
    return fail(err, TRIT_E_ARGUMENT, "%s: asks for another form of answer than %s", path,
                r->format_field);
}

int request_parse_format(struct api_request *r, const json_t *object, struct trit_error *err)
{
    json_t *parent;
    int rc = field_object(object, "text", &parent, err);
    if (!rc)
        rc = field_object(object, "structured_outputs", &parent, err);
    bool first = true;
    for (size_t i = 0; !rc && i < COUNT_OF(SPELLINGS); i++) {
        json_t *value = field_get(object, SPELLINGS[i].path);
        if (!value || field_is(object, SPELLINGS[i].path, ""))
            continue;
        if (first)
            set_form(&r->chat, (struct form){0});
        first = false;
        struct form form = {0};
        rc = SPELLINGS[i].read(r, value, SPELLINGS[i].path, &form, err);
        if (!rc)
            rc = merge_form(r, form, SPELLINGS[i].path, err);
        json_decref(form.schema);
    }
    return rc;
}
