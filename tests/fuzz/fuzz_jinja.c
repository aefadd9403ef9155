/* Fields: a template; its variables, as a JSON object from the user.
 *
 * The output is UTF-8 with a mark for each byte. Each string of the variables then gets one more
 * character, which is marked as the user's by whatever route it reaches the output. */
#include "fuzz.h"

#include "text/jinja/jinja.h"

#define SECRET "\xe2\x98\x83"

static void append_to_strings(json_t *value, const char *suffix)
{
    if (json_is_string(value)) {
        struct bytes text = {0};
        bytes_append(&text, json_string_value(value), json_string_length(value));
        bytes_puts(&text, suffix);
        CHECK(!json_string_setn(value, text.data, text.size));
        bytes_free(&text);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        append_to_strings(json_array_get(value, i), suffix);
    for (void *it = json_object_iter(value); it; it = json_object_iter_next(value, it))
        append_to_strings(json_object_iter_value(it), suffix);
}

/* Whether the output has the secret, with a byte of it marked as the template's own. */
static bool claims_secret(const struct jinja *jinja, const json_t *variables, const char *suffix)
{
    struct bytes text = {0}, marks = {0};
    struct trit_error err;
    bool claims = false;
    json_t *data = json_deep_copy(variables);
    append_to_strings(data, suffix);
    if (accepted(jinja_render(jinja, &(struct jinja_input){.data = data}, &text, &marks, &err),
                 &err)) {
        CHECK(is_utf8(bytes_span(&text)) && marks.size == text.size);
        for (size_t at = 0; at + strlen(SECRET) <= text.size; at++)
            if (!memcmp(text.data + at, SECRET, strlen(SECRET)))
                claims |= memchr(marks.data + at, 0, strlen(SECRET)) != NULL;
    }
    bytes_free(&text);
    bytes_free(&marks);
    json_decref(data);
    return claims;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size}, source = copy_field(split_field(&input));
    struct jinja *jinja;
    struct trit_error err;
    int rc = jinja_compile(&jinja, source, &err);
    free_field(source);
    if (!accepted(rc, &err))
        return 0;

    json_t *variables = take_json(&input, JSON_ALLOW_NUL);
    if (!json_is_object(variables)) {
        json_decref(variables);
        variables = json_object();
    }
    /* A template may spell the character itself, and then does so whatever the suffix is. */
    if (!claims_secret(jinja, variables, "") && claims_secret(jinja, variables, SECRET))
        CHECK(claims_secret(jinja, variables, "\xe2\x98\x84"));
    json_decref(variables);
    jinja_free(jinja);
    return 0;
}
