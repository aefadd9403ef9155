#include "tools/eval/fields.h"

#include "base/digest.h"

json_t *string_take(struct bytes *text)
{
    json_t *string = text->failed ? NULL : string_of(bytes_span(text));
    bytes_free(text);
    return string;
}

json_t *string_digest(const json_t *value)
{
    struct bytes text = {0};
    struct digest digest;
    dump_json(&text, value);
    bool failed = text.failed || digest_bytes(&digest, text.data, text.size, NULL);
    bytes_free(&text);
    return failed ? NULL : json_string(digest_hex(&digest).text);
}

int parse_if_json(struct span text, size_t flags, json_t **out, struct trit_error *err)
{
    return json_parse(text, flags, out, NULL) == TRIT_E_NOMEM ? fail_nomem(err) : 0;
}

int set_field(json_t *object, const char *key, json_t *value, struct trit_error *err)
{
    return json_object_set_new(object, key, value) ? fail_nomem(err) : 0;
}

int add_item(json_t *array, json_t *value, struct trit_error *err)
{
    return json_array_append_new(array, value) ? fail_nomem(err) : 0;
}

static void dump_digits(struct bytes *out, const json_t *value, int digits)
{
    json_print(out, value, JSON_COMPACT | JSON_REAL_PRECISION(digits));
}

/* Fifteen digits give 0.1 back as it was written, and seventeen lose nothing. */
void dump_json(struct bytes *out, const json_t *value)
{
    size_t start = out->size;
    dump_digits(out, value, 15);
    if (out->failed)
        return;
    json_t *again;
    const struct span text = {out->data + start, out->size - start};
    out->failed = parse_if_json(text, JSON_ALLOW_NUL, &again, NULL) != 0;
    if (!json_equal(value, again)) {
        bytes_truncate(out, start);
        dump_digits(out, value, 17);
    }
    json_decref(again);
}

static const char *types_name(unsigned types)
{
    switch (types & IS_ANY) {
    case IS_OBJECT:
        return "an object";
    case IS_ARRAY:
        return "an array";
    case IS_STRING:
        return "a string";
    case IS_NUMBER:
        return "a number";
    case IS_BOOLEAN:
        return "true or false";
    default:
        return "a string or an array of them";
    }
}

static int fail_unknown(const char *key, const char *what, const struct field_rule *rules,
                        struct trit_error *err)
{
    struct bytes known = {0};
    for (; rules->key; rules++)
        bytes_printf(&known, "%s%s", known.size ? ", " : "", rules->key);
    error_set(err, TRIT_E_FORMAT, "%s has no field \"%.64s\", only %s", what, key,
              bytes_span(&known).data);
    bytes_free(&known);
    return TRIT_E_FORMAT;
}

int check_fields(const json_t *object, const char *what, const struct field_rule *rules,
                 struct trit_error *err)
{
    if (!json_is_object(object))
        return fail(err, TRIT_E_FORMAT, "%s must be an object", what);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        const struct field_rule *rule = rules;
        while (rule->key && strcmp(rule->key, key) != 0)
            rule++;
        if (!rule->key)
            return fail_unknown(key, what, rules, err);
        if (!(rule->types & 1U << json_typeof(value)))
            return fail(err, TRIT_E_FORMAT, "\"%s\" must be %s", key, types_name(rule->types));
    }
    for (; rules->key; rules++)
        if (rules->types & IS_REQUIRED && !json_object_get(object, rules->key))
            return fail(err, TRIT_E_FORMAT, "%s needs \"%s\"", what, rules->key);
    return 0;
}
