#include "server/protocols/json_text.h"

void json_write(struct bytes *out, json_t *value)
{
    json_print(out, value, JSON_COMPACT);
    json_decref(value);
}

void member_write(struct bytes *out, const char *key, json_t *value)
{
    bytes_printf(out, ",\"%s\":", key);
    json_write(out, value);
}

void members_write(struct bytes *out, json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        member_write(out, key, json_incref(value));
    out->failed |= !object;
    json_decref(object);
}

json_t *written_value(struct bytes *text)
{
    json_t *value = text->failed ? NULL : json_verbatim(bytes_span(text));
    bytes_free(text);
    return value;
}

void list_write(struct bytes *list, json_t *value)
{
    bytes_puts(list, list->size ? "," : "[");
    json_write(list, value);
}

json_t *list_finish(struct bytes *list)
{
    bytes_puts(list, list->size ? "]" : "[]");
    return written_value(list);
}
