#include "server/protocols/responses_input.h"

#include <string.h>

#include "server/protocols/chat_fields.h"
#include "server/protocols/conversation.h"
#include "server/protocols/exchange.h"

struct reader {
    struct api_request *request;
    json_t *origins;
    const char *space; /* the namespace being read, or NULL */
    struct conversation conversation;
};

/* Tools */

/* A grammar is shown to the model, and not enforced. */
static json_t *custom_as_function(const json_t *tool)
{
    const char *grammar = json_string_value(field_get(field_get(tool, "format"), "definition"));
    json_t *about = grammar ? json_sprintf("Raw text that follows this grammar:\n%s", grammar)
                            : json_string("Raw text.");
    return json_pack("{sO* s{ss s{s{ss so}} s[s]}}", "description", field_get(tool, "description"),
                     "parameters", "type", "object", "properties", CUSTOM_TOOL_INPUT, "type",
                     "string", "description", about, "required", CUSTOM_TOOL_INPUT);
}

static int declare(struct reader *r, const char *flat, json_t *origin, const json_t *function,
                   struct trit_error *err)
{
    const json_t *earlier = json_object_get(r->origins, flat);
    if (earlier && !json_equal(earlier, origin))
        return fail(err, TRIT_E_ARGUMENT, "name: another tool is also called '%.64s'", flat);
    if (earlier)
        return 0;
    if (json_object_set(r->origins, flat, origin))
        return fail_nomem(err);
    return request_add_tool(r->request, flat, function, "parameters", err);
}

static int read_callable(struct reader *r, json_t *tool, bool custom, struct trit_error *err)
{
    const char *name;
    int rc = field_name(tool, "name", &name, err);
    if (rc)
        return rc;
    json_t *flat = tool_flat_name(r->space, name);
    json_t *origin =
        json_pack("{ss ss* sb}", "name", name, "namespace", r->space, "custom", custom);
    json_t *function = custom ? custom_as_function(tool) : json_incref(tool);
    rc = flat && origin && function ? declare(r, json_string_value(flat), origin, function, err)
                                    : fail_nomem(err);
    json_decref(flat);
    json_decref(origin);
    json_decref(function);
    return rc;
}

/* Hosted tools, such as web_search, are left out. */
static int read_tool(void *reader, json_t *tool, struct trit_error *err)
{
    struct reader *r = reader;
    const char *type;
    int rc = field_name(tool, "type", &type, err);
    if (!rc && (!strcmp(type, "function") || !strcmp(type, "custom")))
        return read_callable(r, tool, !strcmp(type, "custom"), err);
    if (rc || strcmp(type, "namespace") != 0)
        return rc;
    if (r->space)
        return fail(err, TRIT_E_ARGUMENT, "type: a namespace cannot hold another");
    rc = field_name(tool, "name", &r->space, err);
    if (!rc)
        rc = field_each(tool, "tools", read_tool, r, err);
    r->space = NULL;
    return rc;
}

/* Input items. What the assistant did in one reply comes as several, and makes one turn. */

static int read_message(struct reader *r, json_t *item, struct trit_error *err)
{
    enum message_role role;
    struct turn *turn;
    int rc = message_role(item, &role, err);
    if (!rc)
        rc = role == ROLE_ASSISTANT ? conversation_extend(&r->conversation, role, &turn, err)
                                    : conversation_add(&r->conversation, role, &turn, err);
    return rc ? rc : content_append(&turn->content, item, "content", err);
}

static int read_reasoning(struct reader *r, json_t *item, struct trit_error *err)
{
    const char *key = json_array_size(field_get(item, "content")) ? "content" : "summary";
    struct turn *turn;
    int rc = conversation_extend(&r->conversation, ROLE_ASSISTANT, &turn, err);
    return rc ? rc : content_append(&turn->reasoning, item, key, err);
}

static int read_call(struct reader *r, json_t *item, struct trit_error *err)
{
    const char *id = NULL, *space = NULL, *name = NULL;
    struct turn *turn;
    int rc = field_string(item, "call_id", &id, err);
    if (!rc)
        rc = field_string(item, "namespace", &space, err);
    if (!rc)
        rc = field_name(item, "name", &name, err);
    if (!rc)
        rc = conversation_extend(&r->conversation, ROLE_ASSISTANT, &turn, err);
    if (rc)
        return rc;
    json_t *flat = tool_flat_name(space, name);
    json_t *arguments = field_is(item, "type", "custom_tool_call")
                            ? json_pack("{sO*}", CUSTOM_TOOL_INPUT, field_get(item, "input"))
                            : json_pack("O?", field_get(item, "arguments"));
    rc = flat && arguments ? turn_add_call(turn, id, json_string_value(flat), arguments, err)
                           : fail_nomem(err);
    json_decref(flat);
    json_decref(arguments);
    return rc;
}

static int read_result(struct reader *r, json_t *item, struct trit_error *err)
{
    struct turn *turn;
    int rc = conversation_add(&r->conversation, ROLE_TOOL, &turn, err);
    if (!rc)
        rc = field_string(item, "call_id", &turn->call_id, err);
    return rc ? rc : content_append(&turn->content, item, "output", err);
}

static int read_more_tools(struct reader *r, json_t *item, struct trit_error *err)
{
    return field_each(item, "tools", read_tool, r, err);
}

/* Items of other types record the work of hosted tools, and are left out. */
static int read_item(void *reader, json_t *item, struct trit_error *err)
{
    static const struct {
        const char *type;
        int (*read)(struct reader *r, json_t *item, struct trit_error *err);
    } kinds[] = {
        {"message", read_message},
        {"reasoning", read_reasoning},
        {"function_call", read_call},
        {"custom_tool_call", read_call},
        {"function_call_output", read_result},
        {"custom_tool_call_output", read_result},
        {"additional_tools", read_more_tools},
    };
    const char *type = "message";
    int rc = field_string(item, "type", &type, err);
    if (!rc && !strcmp(type, "item_reference"))
        rc = fail(err, TRIT_E_ARGUMENT,
                  "type: this server stores nothing to refer to; send the item itself");
    for (size_t i = 0; !rc && i < COUNT_OF(kinds); i++)
        if (!strcmp(type, kinds[i].type))
            return kinds[i].read(reader, item, err);
    return rc;
}

static int read_plain(struct reader *r, enum message_role role, const json_t *body, const char *key,
                      struct trit_error *err)
{
    struct turn *turn;
    int rc = conversation_add(&r->conversation, role, &turn, err);
    return rc ? rc : content_append(&turn->content, body, key, err);
}

static int read_input(struct reader *r, const json_t *body, struct trit_error *err)
{
    int rc = read_plain(r, ROLE_SYSTEM, body, "instructions", err);
    if (!rc)
        rc = json_is_string(field_get(body, "input"))
                 ? read_plain(r, ROLE_USER, body, "input", err)
                 : field_each_required(body, "input", read_item, r, err);
    return rc;
}

/* The body */

static int refuse_state(const json_t *body, struct trit_error *err)
{
    static const char *const keys[] = {"previous_response_id", "conversation", "prompt",
                                       "background"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (field_get(body, keys[i]) && !json_is_false(field_get(body, keys[i])))
            return fail(err, TRIT_E_ARGUMENT,
                        "%s: this server stores nothing; send the whole conversation as input",
                        keys[i]);
    return 0;
}

static bool includes(const json_t *body, const char *what)
{
    const json_t *list = field_get(body, "include");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (item && !strcmp(item, what))
            return true;
    }
    return false;
}

int responses_read(struct api_request *r, json_t *body, json_t *origins, struct trit_error *err)
{
    struct reader reader = {.request = r, .origins = origins};
    r->chat.logprobs |= includes(body, "message.output_text.logprobs");
    int rc = refuse_state(body, err);
    if (!rc)
        rc = request_expect_one_choice(r, err);
    if (!rc)
        rc = field_each(body, "tools", read_tool, &reader, err);
    if (!rc)
        rc = read_input(&reader, body, err);
    reader.request->chat.conversation = reader.conversation;
    return rc ? rc : request_parse_chat_fields(r, body, err);
}
