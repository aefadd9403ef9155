/* The conversations of tests/tools/chat_fixtures.py. */
#ifndef TRIT_TESTS_CONVERSATIONS_H
#define TRIT_TESTS_CONVERSATIONS_H

#include "base/file.h"
#include "engine/texts.h"

#define THOUGHT "Look it up."
#define ANSWER "Il pleut à Paris ☂"

static const struct trit_tool WEATHER = {
    .name = "weather",
    .description = "A forecast",
    .parameters = "{\"type\": \"object\", \"properties\":"
                  " {\"city\": {\"type\": \"string\"}, \"days\": {\"type\": \"integer\"}}}",
};
static const struct trit_call CALL = {"weather", "{\"city\": \"Paris\", \"days\": 2}"};
static const struct trit_message TOOL_ROUND[] = {
    {.role = "system", .text = "Be brief."},
    {.role = "user", .text = "Weather?"},
    {.role = "assistant", .reasoning = THOUGHT, .calls = &CALL, .n_calls = 1},
    {.role = "tool", .text = "rain"},
};

static inline struct bytes read_fixture(const char *name)
{
    struct bytes file = {0};
    struct trit_error err;
    check(file_read_text(fixture_path(name).text, 1 << 20, &file, &err), &err);
    return file;
}

#endif
