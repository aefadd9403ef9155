#include "server/body_cost.h"

#include "server/protocols/body.h"

/* These are Jansson's, with what malloc() adds. */
enum { VALUE_BYTES = 80, MEMBER_BYTES = 96, CONTAINER_BYTES = 240 };

/* Returns the string's closing quote, or `end`. */
static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++)
        at += *at == '\\' && at + 1 < end;
    return at;
}

/* A body with more parts than are allowed is refused before any of them is made. */
uint64_t body_parts_bytes(struct span text)
{
    uint64_t values = 0, members = 0, containers = 0;
    for (const char *at = text.data, *end = at + text.size; at < end; at += at < end) {
        bool opens = *at == '{' || *at == '[';
        containers += opens;
        values += opens || *at == ',';
        members += *at == ':';
        if (*at == '"')
            at = skip_string(at, end);
    }
    if (values > MAX_JSON_VALUES || containers > MAX_JSON_CONTAINERS)
        return 0;
    return values * VALUE_BYTES + min_size(members, values) * MEMBER_BYTES +
           containers * CONTAINER_BYTES;
}
