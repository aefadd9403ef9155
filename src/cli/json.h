/* Results as JSON. A NULL value stands for a failed allocation, and spreads to what holds it. */
#ifndef TRIT_CLI_JSON_H
#define TRIT_CLI_JSON_H

#include "base/json.h"
#include "cli/cli.h"

struct json_field {
    const char *key;
    json_t *value;
};

static inline json_t *json_size(uint64_t size)
{
    return json_integer((json_int_t)size);
}

/* Takes any bytes, such as a path, and repairs what is not UTF-8. */
static inline json_t *cli_json_string(const char *text)
{
    return json_text(text, strlen(text));
}

/* Takes over the values. */
json_t *cli_json_object(const struct json_field *fields, size_t count);
int cli_print_json(const json_t *value, struct trit_error *err);

#endif
