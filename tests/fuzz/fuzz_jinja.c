/* Fields: a template; its variables, as a JSON object from the user.
 *
 * The output is UTF-8 with a mark for each byte. The template also gets a character in `secret`,
 * which is marked as the user's by whatever route it reaches the output. */
#include "fuzz.h"

#include "text/jinja/jinja.h"

#define SECRET "\xe2\x98\x83"

/* Whether the output has the secret, with a byte of it marked as the template's own. */
static bool claims_secret(const struct jinja *jinja, json_t *data, const char *secret)
{
    struct bytes text = {0}, marks = {0};
    struct trit_error err;
    bool claims = false;
    CHECK(!json_object_set_new(data, "secret", json_string(secret)));
    if (accepted(jinja_render(jinja, &(struct jinja_input){.data = data}, &text, &marks, &err),
                 &err)) {
        CHECK(is_utf8(bytes_span(&text)) && marks.size == text.size);
        for (size_t at = 0; at + strlen(SECRET) <= text.size; at++)
            if (!memcmp(text.data + at, SECRET, strlen(SECRET)))
                claims |= memchr(marks.data + at, 0, strlen(SECRET)) != NULL;
    }
    bytes_free(&text);
    bytes_free(&marks);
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
    /* A template may spell the character itself, and then does so whatever the secret is. */
    if (claims_secret(jinja, variables, "a " SECRET " b"))
        CHECK(claims_secret(jinja, variables, "a \xe2\x98\x84 b"));
    json_decref(variables);
    jinja_free(jinja);
    return 0;
}
