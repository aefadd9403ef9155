#include "server/protocols/chat_input.h"

#include "server/protocols/chat_fields.h"
#include "server/protocols/content_parts.h"
#include "server/protocols/refusals.h"
#include "server/protocols/tool_fields.h"

static int read_custom_call(struct turn *turn, const char *id, const json_t *call,
                            struct trit_error *err)
{
    const char *name;
    int rc = field_name(call, "custom.name", &name, err);
    if (rc)
        return rc;
    json_t *arguments = json_pack("{sO*}", CUSTOM_TOOL_INPUT, field_get(call, "custom.input"));
    rc = arguments ? turn_add_call(turn, id, name, arguments, err) : fail_nomem(err);
    json_decref(arguments);
    return rc;
}

static int read_call(void *turn, json_t *call, struct trit_error *err)
{
    const json_t *nested = field_get(call, "function"), *function = nested ? nested : call;
    const char *id = NULL, *name = NULL;
    int rc = field_string(call, "id", &id, err);
    if (!rc && field_get(call, "custom"))
        return read_custom_call(turn, id, call, err);
    if (!rc)
        rc = error_within(field_name(function, "name", &name, err), "function", err);
    return rc ? rc : turn_add_call(turn, id, name, field_get(function, "arguments"), err);
}

/* Some clients send thinking blocks among the parts, as in Messages. */
static int read_assistant_content(struct exchange *x, struct turn *turn, const json_t *message,
                                  struct trit_error *err)
{
    const json_t *parts = field_get(message, "content");
    if (!json_is_object(json_array_get(parts, 0)))
        return content_append(x, &turn->content, message, "content", err);
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(parts); i++) {
        json_t *part = json_array_get(parts, i);
        bool thought = field_is_among(part, "type", "thinking reasoning");
        if (!field_is(part, "type", "redacted_thinking"))
            rc = content_append_part(x, thought ? &turn->reasoning : &turn->content, part, err);
        rc = error_within_item(rc, "content", i, err);
    }
    return rc;
}

static int read_assistant(struct exchange *x, struct turn *turn, const json_t *message,
                          struct trit_error *err)
{
    static const char *const thoughts[] = {"reasoning_content", "reasoning", "reasoning_text"};
    int rc = read_assistant_content(x, turn, message, err);
    if (!rc)
        rc = content_append(x, &turn->content, message, "refusal", err);
    if (!rc)
        rc = content_append(x, &turn->content, message, "audio.transcript", err);
    for (size_t i = 0; !rc && !turn->reasoning.text.size && i < COUNT_OF(thoughts); i++)
        rc = content_add_text(&turn->reasoning, json_span(field_get(message, thoughts[i])), err);
    if (!rc && field_get(message, "function_call"))
        rc = error_within(read_call(turn, field_get(message, "function_call"), err),
                          "function_call", err);
    return rc ? rc : field_each(message, "tool_calls", read_call, turn, err);
}

/* The `name` of a result is that of its tool, which the call has already shown. */
static int read_message(void *exchange, json_t *message, struct trit_error *err)
{
    struct exchange *x = exchange;
    enum message_role role;
    struct turn *turn;
    int rc = message_role(message, &role, err);
    if (!rc)
        rc = conversation_add(&x->request.chat.conversation, role, &turn, err);
    if (!rc)
        rc = role == ROLE_TOOL ? field_string(message, "tool_call_id", &turn->call_id, err)
                               : field_string(message, "name", &turn->name, err);
    if (rc)
        return rc;
    return role == ROLE_ASSISTANT ? read_assistant(x, turn, message, err)
                                  : content_append(x, &turn->content, message, "content", err);
}

static int read_tool(void *exchange, json_t *tool, struct trit_error *err)
{
    struct exchange *x = exchange;
    const json_t *function = field_get(tool, "function");
    if (field_is(tool, "type", "custom"))
        return fail(err, TRIT_E_ARGUMENT, "type: custom tools need /v1/responses");
    if (field_get(tool, "type") && !field_is(tool, "type", "function"))
        return leave_out_hosted_tool(x, tool, err);
    const char *name;
    int rc = field_name(function, "name", &name, err);
    if (!rc)
        rc = request_add_tool(&x->request, name, span_of(""), function, "parameters", err);
    return error_within(rc, "function", err);
}

int chat_read(struct exchange *x, struct trit_error *err)
{
    static const struct refusal refused[] = {
        {"context_management", "{}", "this server never shortens a conversation"},
    };
    int rc = refuse_fields(x->body, refused, COUNT_OF(refused), err);
    if (!rc)
        rc = chat_fields_begin(x, err);
    if (!rc)
        rc = read_history(x, "messages", read_message, x, err);
    if (!rc)
        rc = field_each(x->body, "tools", read_tool, x, err);
    return rc ? rc : chat_fields_end(x, err);
}
