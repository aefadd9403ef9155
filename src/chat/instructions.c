#include "chat/instructions.h"

#define TOOLS_INTRODUCTION                                                                     \
    "# Tools\n\nYou may call one or more functions to assist with the user query.\n\nYou are " \
    "provided with function signatures within <tools></tools> XML tags:\n<tools>\n"
#define TOOLS_USAGE                                                                              \
    "</tools>\n\nFor each function call, return a json object with function name and arguments " \
    "within " CALL_OPEN CALL_CLOSE " XML tags:\n" CALL_OPEN                                      \
    "\n{\"name\": <function-name>, \"arguments\": <args-json-object>}\n" CALL_CLOSE

static void start_paragraph(struct bytes *out, const char *text)
{
    bytes_puts(out, out->size ? "\n\n" : "");
    bytes_puts(out, text);
}

static struct byte_range write_tools(struct bytes *out, const json_t *tools)
{
    start_paragraph(out, TOOLS_INTRODUCTION);
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_print(out, json_array_get(tools, i), 0);
        bytes_puts(out, "\n");
    }
    size_t start = out->size;
    bytes_puts(out, TOOLS_USAGE);
    return (struct byte_range){start, out->size};
}

struct byte_range instructions_write(struct bytes *out, const struct chat_request *r,
                                     const struct template_habits *habits)
{
    struct byte_range own = {0};
    if (json_array_size(r->tools) && habits->hides_tools)
        own = write_tools(out, chat_request_listed_tools(r));
    bool answers = r->tool_policy != TOOLS_REQUIRED;
    if (answers && r->format == OUTPUT_JSON_SCHEMA && json_object_size(r->schema)) {
        start_paragraph(out, "Your final answer must be JSON that follows this schema:\n");
        json_print(out, r->schema, 0);
    }
    return own;
}

void instructions_write_calls(struct bytes *out, const json_t *calls)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        bytes_puts(out, out->size ? "\n" CALL_OPEN "\n" : CALL_OPEN "\n");
        json_print(out, json_object_get(json_array_get(calls, i), "function"), 0);
        bytes_puts(out, "\n" CALL_CLOSE);
    }
}
