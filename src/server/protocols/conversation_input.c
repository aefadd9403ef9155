/* Reads the pieces of a message that all protocols have: its role, its content and its calls. */
#include <string.h>

#include "server/protocols/chat_fields.h"
#include "server/protocols/conversation.h"
#include "server/protocols/exchange.h"

int message_role(const json_t *message, enum message_role *out, struct trit_error *err)
{
    static const struct {
        const char *name;
        enum message_role role;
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

/* Chat Completions nests the URL, Responses does not, and Messages has a `source`. */
static int append_image(struct content *out, json_t *part, struct trit_error *err)
{
    json_t *link = field_get(part, "image_url"), *source = field_get(part, "source");
    json_t *places[] = {link, field_get(link, "url"), field_get(source, "data"),
                        field_get(source, "url")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (json_is_string(places[i]))
            return content_add_image(out, places[i], err);
    return content_add_image(out, NULL, err);
}

int content_append_part(struct content *out, json_t *part, struct trit_error *err)
{
    const json_t *text = field_get(part, "text"), *source = field_get(part, "source");
    if (field_is(part, "type", "refusal"))
        text = field_get(part, "refusal");
    else if (field_is(part, "type", "thinking"))
        text = field_get(part, "thinking");
    else if (field_is(source, "type", "text"))
        text = field_get(source, "data");
    if (json_is_string(text))
        return append_string(&out->text, text, err);

    const char *type = NULL;
    int rc = field_name(part, "type", &type, err);
    if (rc)
        return rc;
    if (ends_with(type, "text"))
        return fail(err, TRIT_E_ARGUMENT, "text: must be a string");
    if (strstr(type, "image"))
        return append_image(out, part, err);
    const char *note = "[Something other than text was attached here, but you cannot read it.]";
    return append_line(&out->text, note, strlen(note), err);
}

int content_append(struct content *out, const json_t *object, const char *key,
                   struct trit_error *err)
{
    const json_t *content = field_get(object, key);
    if (!content || json_is_string(content))
        return append_string(&out->text, content, err);
    if (!json_is_array(content))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a string or an array of parts", key);
    for (size_t i = 0; i < json_array_size(content); i++) {
        json_t *part = json_array_get(content, i);
        int rc = json_is_string(part) ? append_string(&out->text, part, err)
                                      : content_append_part(out, part, err);
        if (rc)
            return error_within_item(rc, key, i, err);
    }
    return 0;
}
