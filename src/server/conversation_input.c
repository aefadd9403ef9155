/* Reads the pieces of a message that all protocols have: its role, its content and its calls. */
#include <string.h>

#include "server/chat_fields.h"
#include "server/conversation.h"
#include "server/exchange.h"

int message_role(const json_t *message, enum role *out, struct trit_error *err)
{
    static const struct {
        const char *name;
        enum role role;
    } roles[] = {
        {"system", ROLE_SYSTEM},       {"developer", ROLE_SYSTEM}, {"user", ROLE_USER},
        {"assistant", ROLE_ASSISTANT}, {"tool", ROLE_TOOL},        {"function", ROLE_TOOL},
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (field_is(message, "role", roles[i].name)) {
            *out = roles[i].role;
            return 0;
        }
    return fail(err, TRIT_E_ARGUMENT, "role: must be system, developer, user, assistant or tool");
}

static int append_line(struct bytes *out, const char *text, size_t size, struct trit_error *err)
{
    if (size && out->size)
        bytes_puts(out, "\n");
    if (size)
        bytes_append(out, text, size);
    return out->failed ? fail_nomem(err) : 0;
}

static int append_string(struct bytes *out, const json_t *string, struct trit_error *err)
{
    return append_line(out, json_string_value(string), json_string_length(string), err);
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text), tail = strlen(suffix);
    return size >= tail && !strcmp(text + size - tail, suffix);
}

int content_append_part(struct bytes *out, const json_t *part, struct trit_error *err)
{
    const json_t *text = field_get(part, "text"), *source = field_get(part, "source");
    if (field_is(part, "type", "refusal"))
        text = field_get(part, "refusal");
    else if (field_is(part, "type", "thinking"))
        text = field_get(part, "thinking");
    else if (field_is(source, "type", "text"))
        text = field_get(source, "data");
    if (json_is_string(text))
        return append_string(out, text, err);

    const char *type = NULL;
    int rc = field_name(part, "type", &type, err);
    if (rc)
        return rc;
    if (ends_with(type, "text"))
        return fail(err, TRIT_E_ARGUMENT, "text: must be a string");
    const char *note =
        strstr(type, "image")
            ? "[An image was attached here, but you cannot see it.]"
            : "[Something other than text was attached here, but you cannot read it.]";
    return append_line(out, note, strlen(note), err);
}

int content_append(struct bytes *out, const json_t *object, const char *key, struct trit_error *err)
{
    const json_t *content = field_get(object, key);
    if (!content || json_is_string(content))
        return append_string(out, content, err);
    if (!json_is_array(content))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a string or an array of parts", key);
    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i);
        int rc = json_is_string(part) ? append_string(out, part, err)
                                      : content_append_part(out, part, err);
        if (rc)
            return error_within_item(rc, key, i, err);
    }
    return 0;
}

json_t *arguments_parse(struct span text)
{
    /* The second try is for integers past 64 bits. */
    json_t *value = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    if (!value)
        value = json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    if (json_is_object(value))
        return value;
    json_decref(value);
    return json_object();
}

int turn_add_call(struct turn *turn, const char *id, const char *name, json_t *arguments,
                  struct trit_error *err)
{
    struct span text = {json_string_value(arguments), json_string_length(arguments)};
    json_t *object = json_is_object(arguments) ? json_incref(arguments) : arguments_parse(text);
    json_t *call = json_pack("{ss* ss s{ss so}}", "id", id, "type", "function", "function", "name",
                             name, "arguments", object);
    turn->calls = json_push(turn->calls ? turn->calls : json_array(), call);
    return turn->calls ? 0 : fail_nomem(err);
}
