#include "server/protocols/responses_input.h"

#include <string.h>

#include "server/protocols/chat_fields.h"
#include "server/protocols/content_parts.h"
#include "server/protocols/format_fields.h"
#include "server/protocols/refusals.h"
#include "server/protocols/responses_tools.h"
#include "server/protocols/thinking_fields.h"

#define FORGOTTEN_NOTE "[This part of the conversation is no longer available.]"

struct reader {
    struct exchange *x;
    struct conversation *conversation;
    json_t *origins, *recalled;
    size_t recalled_bytes;
};

/* What the assistant did in one reply comes as several items, and makes one turn. */

static int read_message(struct reader *r, json_t *item, struct trit_error *err)
{
    enum message_role role;
    struct turn *turn;
    int rc = message_role(item, &role, err);
    if (!rc)
        rc = role == ROLE_ASSISTANT ? conversation_extend(r->conversation, role, &turn, err)
                                    : conversation_add(r->conversation, role, &turn, err);
    if (!rc && !turn->name)
        rc = field_string(item, "name", &turn->name, err);
    return rc ? rc : content_append(r->x, &turn->content, item, "content", err);
}

/* The three fields hold the same thought, so the fullest one that can be read is taken. */
static int read_reasoning(struct reader *r, json_t *item, struct trit_error *err)
{
    struct span sealed = json_span(field_get(item, "encrypted_content"));
    const char *key = json_array_size(field_get(item, "content"))   ? "content"
                      : json_array_size(field_get(item, "summary")) ? "summary"
                      : is_ciphertext(sealed)                       ? "summary"
                                                                    : "encrypted_content";
    struct turn *turn;
    int rc = conversation_extend(r->conversation, ROLE_ASSISTANT, &turn, err);
    return rc ? rc : content_append(r->x, &turn->reasoning, item, key, err);
}

/* This takes over `name` and `arguments`, which are NULL if memory ran out. */
static int add_call(struct reader *r, const json_t *item, json_t *name, json_t *arguments,
                    struct trit_error *err)
{
    const char *id = NULL;
    struct turn *turn;
    int rc = name && arguments ? field_string(item, "call_id", &id, err) : fail_nomem(err);
    if (!rc)
        rc = conversation_extend(r->conversation, ROLE_ASSISTANT, &turn, err);
    if (!rc)
        rc = turn_add_call(turn, id, json_string_value(name), arguments, err);
    json_decref(name);
    json_decref(arguments);
    return rc;
}

static int read_call(struct reader *r, json_t *item, struct trit_error *err)
{
    const char *space = NULL, *name = TOOL_SEARCH;
    int rc = field_string(item, "namespace", &space, err);
    if (!rc && !field_is(item, "type", "tool_search_call"))
        rc = field_name(item, "name", &name, err);
    if (rc)
        return rc;
    json_t *arguments = field_is(item, "type", "custom_tool_call")
                            ? json_pack("{sO*}", CUSTOM_TOOL_INPUT, field_get(item, "input"))
                            : json_pack("O?", field_get(item, "arguments"));
    return add_call(r, item, tool_flat_name(space, name), arguments, err);
}

static int add_result(struct reader *r, const json_t *item, struct content **out,
                      struct trit_error *err)
{
    struct turn *turn;
    int rc = conversation_add(r->conversation, ROLE_TOOL, &turn, err);
    if (rc)
        return rc;
    *out = &turn->content;
    return field_string(item, "call_id", &turn->call_id, err);
}

static int read_result(struct reader *r, json_t *item, struct trit_error *err)
{
    struct content *result;
    int rc = add_result(r, item, &result, err);
    return rc ? rc : content_append(r->x, result, item, "output", err);
}

static int read_found_tools(struct reader *r, json_t *item, struct trit_error *err)
{
    bool any = json_array_size(field_get(item, "tools"));
    struct content *result;
    int rc = add_result(r, item, &result, err);
    if (!rc)
        rc = content_add_text(result, span_of(any ? "Tools found:" : "No tool was found."), err);
    return rc ? rc : responses_read_tools(r->x, item, r->origins, result, err);
}

static int read_more_tools(struct reader *r, json_t *item, struct trit_error *err)
{
    return responses_read_tools(r->x, item, r->origins, NULL, err);
}

/* One of Codex's agents writes to another. */
static int read_agent_message(struct reader *r, json_t *item, struct trit_error *err)
{
    struct turn *turn;
    int rc = add_turn(r->x, ROLE_USER, item, "content", &turn, err);
    return rc ? rc : field_string(item, "author", &turn->name, err);
}

static int read_update(struct reader *r, json_t *item, struct trit_error *err)
{
    static const struct refusal refused[] = {
        {"reasoning.experimental", "{}", NULL},
        {"tools", "{}", "change the request's own tools"},
    };
    int rc = refuse_fields(item, refused, COUNT_OF(refused), err);
    if (!rc)
        rc = request_parse_thinking(&r->x->request, item, err);
    return rc ? rc : request_parse_format(&r->x->request, item, err);
}

static int refuse_compaction(struct reader *r, json_t *item, struct trit_error *err)
{
    (void)r, (void)item;
    return fail(err, TRIT_E_ARGUMENT,
                "type: compaction_trigger is not supported; ask the model for a summary");
}

/* An item of any other type is shown as it is. Most record the work of a built-in tool, which the
 * model is shown as a result. */
static int read_record(struct reader *r, json_t *item, struct trit_error *err)
{
    struct span type = json_span(field_get(item, "type"));
    bool of_tool = field_get(item, "call_id") || span_ends_with(type, "_call") ||
                   span_ends_with(type, "_output");
    struct turn *turn;
    int rc = conversation_add(r->conversation, of_tool ? ROLE_TOOL : ROLE_USER, &turn, err);
    return rc ? rc : content_append_record(r->x, &turn->content, item, err);
}

static int read_item(void *reader, json_t *item, struct trit_error *err);

/* An item of ours that has been forgotten leaves a note, or else it would fail every later request
 * of its conversation. */
static int read_forgotten(struct reader *r, const char *id, struct trit_error *err)
{
    bool thought = is_own_id(id, REASONING_ID);
    if (!thought && !is_own_id(id, MESSAGE_ID) && !is_own_id(id, CALL_ID))
        return fail(
            err, TRIT_E_ARGUMENT,
            "id: the item_reference '%.64s' is to no item of this server; send the item itself",
            id);
    struct turn *turn;
    int rc = conversation_extend(r->conversation, ROLE_ASSISTANT, &turn, err);
    if (!rc && !thought)
        rc = content_add_text(&turn->content, span_of(FORGOTTEN_NOTE), err);
    return rc ? rc : exchange_not_honoured(r->x, err, "item_reference: '%s' is no longer kept", id);
}

static int read_reference(struct reader *r, json_t *item, struct trit_error *err)
{
    const char *id;
    json_t *stored = NULL;
    int rc = field_name(item, "id", &id, err);
    if (!rc)
        rc = item_store_get(r->x->items, &r->x->request.chat.tenant, id, &r->recalled_bytes,
                            &stored, err);
    if (rc || !stored)
        return rc ? rc : read_forgotten(r, id, err);
    return json_array_append_new(r->recalled, stored) ? fail_nomem(err) : read_item(r, stored, err);
}

static int read_item(void *reader, json_t *item, struct trit_error *err)
{
    static const struct {
        const char *types;
        int (*read)(struct reader *r, json_t *item, struct trit_error *err);
    } kinds[] = {
        {"message", read_message},
        {"reasoning", read_reasoning},
        {"function_call custom_tool_call tool_search_call", read_call},
        {"function_call_output custom_tool_call_output", read_result},
        {"tool_search_output", read_found_tools},
        {"additional_tools", read_more_tools},
        {"agent_message", read_agent_message},
        {"configuration_update", read_update},
        {"compaction_trigger", refuse_compaction},
        {"item_reference", read_reference},
    };
    bool only_id = field_get(item, "id") && !field_get(item, "role") && !field_get(item, "content");
    const char *type = only_id ? "item_reference" : "message";
    int rc = field_string(item, "type", &type, err);
    for (size_t i = 0; !rc && i < COUNT_OF(kinds); i++)
        if (word_is_among(span_of(type), kinds[i].types))
            return kinds[i].read(reader, item, err);
    return rc ? rc : read_record(reader, item, err);
}

static int read_input(struct reader *r, const json_t *body, struct trit_error *err)
{
    int rc = add_turn(r->x, ROLE_SYSTEM, body, "instructions", NULL, err);
    if (rc)
        return rc;
    return json_is_string(field_get(body, "input"))
               ? add_turn(r->x, ROLE_USER, body, "input", NULL, err)
               : read_history(r->x, "input", read_item, r, err);
}

/* All else that can be included comes from hosted tools, or is there anyway. */
static int read_include(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    json_t *list = NULL;
    int rc = field_array(body, "include", &list, err);
    for (size_t i = 0; i < json_array_size(list); i++)
        r->logprobs |=
            span_equals(json_span(json_array_get(list, i)), "message.output_text.logprobs");
    return rc;
}

int responses_read(struct exchange *x, json_t *origins, json_t *recalled, struct trit_error *err)
{
    static const struct refusal refused[] = {
        {"context_management", "{}", "this server never shortens a conversation"},
        {"prompt", "", "this server keeps no prompts, so send instructions"},
    };
    struct reader reader = {x, &x->request.chat.conversation, origins, recalled, 0};
    int rc = refuse_fields(x->body, refused, COUNT_OF(refused), err);
    if (!rc)
        rc = request_expect_one_choice(&x->request, err);
    if (!rc)
        rc = read_include(&x->request.chat, x->body, err);
    if (!rc)
        rc = chat_fields_begin(x, err);
    if (!rc)
        rc = responses_read_tools(x, x->body, origins, NULL, err);
    if (!rc)
        rc = read_input(&reader, x->body, err);
    return rc ? rc : chat_fields_end(x, err);
}
