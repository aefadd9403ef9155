#include "server/protocols/fields.h"

#include <math.h>
#include <stdio.h>

json_t *field_get(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    const char *dot = value ? NULL : strchr(key, '.');
    if (dot)
        return field_get(json_object_getn(object, key, (size_t)(dot - key)), dot + 1);
    return json_is_null(value) ? NULL : value;
}

int field_bool(const json_t *object, const char *key, bool *out, struct trit_error *err)
{
    const json_t *value = field_get(object, key);
    if (value && !json_is_boolean(value))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be true or false", key);
    if (value)
        *out = json_is_true(value);
    return 0;
}

int string_from_json(const json_t *value, const char *key, const char **out, struct trit_error *err)
{
    if (!json_is_string(value))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a string", key);
    if (strlen(json_string_value(value)) != json_string_length(value))
        return fail(err, TRIT_E_ARGUMENT, "%s: must not hold a NUL character", key);
    *out = json_string_value(value);
    return 0;
}

int field_string(const json_t *object, const char *key, const char **out, struct trit_error *err)
{
    const json_t *value = field_get(object, key);
    return value ? string_from_json(value, key, out, err) : 0;
}

int number_from_json(const json_t *value, const char *key, bool whole, double least, double most,
                     struct number *out, struct trit_error *err)
{
    if (!value)
        return 0;
    value = json_approximate(value);
    double number = json_number_value(value);
    if (!json_is_number(value) || number < least || number > most ||
        (whole && number != floor(number)))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a %snumber from %.16g to %.16g", key,
                    whole ? "whole " : "", least, most);
    *out = (struct number){.given = true, .value = number};
    return 0;
}

int field_whole(const json_t *object, const char *key, double least, double most,
                struct number *out, struct trit_error *err)
{
    return number_from_json(field_get(object, key), key, true, least, most, out, err);
}

int field_array(const json_t *object, const char *key, json_t **out, struct trit_error *err)
{
    json_t *value = field_get(object, key);
    if (value && !json_is_array(value))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be an array", key);
    if (value)
        *out = value;
    return 0;
}

int field_object(const json_t *object, const char *key, json_t **out, struct trit_error *err)
{
    json_t *value = field_get(object, key);
    if (value && !json_is_object(json_approximate(value)))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be an object", key);
    if (value)
        *out = value;
    return 0;
}

int error_within(int rc, const char *key, struct trit_error *err)
{
    if (rc == TRIT_E_ARGUMENT && key && err) {
        struct trit_error inner = *err;
        error_set(err, TRIT_E_ARGUMENT, "%s.%s", key, inner.message);
    }
    return rc;
}

int error_within_item(int rc, const char *key, size_t index, struct trit_error *err)
{
    char item[64];
    snprintf(item, sizeof item, "%s[%zu]", key, index);
    return error_within(rc, item, err);
}

bool field_is(const json_t *object, const char *key, const char *text)
{
    const json_t *value = field_get(object, key);
    return json_is_string(value) && span_equals(json_span(value), text);
}

bool word_is_among(struct span word, const char *words)
{
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (size == word.size && !memcmp(words, word.data, size))
            return true;
    }
    return false;
}

bool field_is_among(const json_t *object, const char *key, const char *words)
{
    return word_is_among(json_span(field_get(object, key)), words);
}

int field_name(const json_t *object, const char *key, const char **out, struct trit_error *err)
{
    *out = "";
    int rc = field_string(object, key, out, err);
    return rc || **out ? rc : fail(err, TRIT_E_ARGUMENT, "%s: is required", key);
}

int field_each(const json_t *object, const char *key, item_reader *read, void *user,
               struct trit_error *err)
{
    json_t *items = NULL;
    int rc = field_array(object, key, &items, err);
    for (size_t i = 0; !rc && i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        if (!json_is_object(item))
            return fail(err, TRIT_E_ARGUMENT, "%s[%zu]: must be an object", key, i);
        rc = error_within_item(read(user, item, err), key, i, err);
    }
    return rc;
}
