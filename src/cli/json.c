#include "cli/json.h"

json_t *cli_json_object(const struct json_field *fields, size_t count)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        object = json_put(object, fields[i].key, fields[i].value);
    return object;
}

int cli_print_json(const json_t *value, struct trit_error *err)
{
    struct bytes text = {0};
    json_print(&text, value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    int rc = text.failed ? fail_nomem(err) : 0;
    if (!rc)
        puts(text.data);
    bytes_free(&text);
    return rc;
}
