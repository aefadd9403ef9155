#include "text/reply/calls/tools.h"

#include <string.h>

#define SAMPLE "sample_tool"

/* The template has to write the call itself: its instructions may show either format. */
int call_format_detect(const struct chat *chat, json_t *variables, enum call_format *out,
                       struct trit_error *err)
{
    struct template_input request = {
        .messages = json_pack("[{ssss} {ssss s[{ss s{ss s{}}}]}]", "role", "user", "content",
                              "Hello", "role", "assistant", "content", "", "tool_calls", "type",
                              "function", "function", "name", SAMPLE, "arguments"),
        .variables = variables,
    };
    struct chat_prompt prompt = {0};
    int rc = request.messages ? chat_render(chat, &request, &prompt, err) : fail_nomem(err);
    bool xml = prompt.text.size && strstr(prompt.text.data, "<function=" SAMPLE ">");
    *out = xml ? CALL_FORMAT_XML : CALL_FORMAT_JSON;
    chat_prompt_free(&prompt);
    json_decref(request.messages);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

static const json_t *function_at(const struct tools *tools, size_t index, const char **name)
{
    const json_t *function = json_object_get(json_array_get(tools->declared, index), "function");
    *name = json_string_value(json_object_get(function, "name"));
    return *name ? function : NULL;
}

const json_t *tools_find(const struct tools *tools, struct span name)
{
    for (size_t i = 0; i < json_array_size(tools->declared); i++) {
        const char *declared;
        const json_t *function = function_at(tools, i, &declared);
        if (function && span_equals(name, declared))
            return function;
    }
    return NULL;
}

const json_t *tools_find_meant(const struct tools *tools, struct span name)
{
    static const char prefix[] = "functions.";
    const size_t skip = sizeof prefix - 1;
    const json_t *meant = tools_find(tools, name);
    if (meant)
        return meant;
    if (name.size > skip && !memcmp(name.data, prefix, skip))
        name = (struct span){name.data + skip, name.size - skip};
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(tools->declared); i++) {
        const char *declared;
        const json_t *function = function_at(tools, i, &declared);
        if (function && strlen(declared) == name.size &&
            !strncasecmp(declared, name.data, name.size)) {
            meant = function;
            count++;
        }
    }
    return count == 1 ? meant : NULL;
}
