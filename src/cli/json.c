#include "cli/json.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

json_t *cli_json_string(const char *text)
{
    struct bytes valid = {0};
    utf8_append_repaired(&valid, (struct span){text, strlen(text)});
    json_t *string = valid.failed ? NULL : json_string(valid.size ? valid.data : "");
    bytes_free(&valid);
    return string;
}

json_t *cli_json_object(const struct json_field *fields, size_t count)
{
    json_t *object = json_object();
    bool failed = false;
    for (size_t i = 0; i < count; i++)
        failed |= json_object_set_new(object, fields[i].key, fields[i].value) != 0;
    if (!failed)
        return object;
    json_decref(object);
    return NULL;
}

int cli_print_json(const json_t *value, struct trit_error *err)
{
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    if (!text)
        return fail_nomem(err);
    puts(text);
    free(text);
    return 0;
}
