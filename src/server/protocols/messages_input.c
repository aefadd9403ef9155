#include "server/protocols/messages_input.h"

#include <string.h>

#include "base/base64.h"
#include "base/utf8.h"
#include "server/protocols/chat_fields.h"
#include "server/protocols/claude_code.h"
#include "server/protocols/content_parts.h"
#include "server/protocols/tool_fields.h"
#include "text/turns.h"

enum { MAX_TOOL_CHANGES = 1024 }; /* each goes through all the tools */

struct reader {
    struct exchange *x;
    struct conversation *conversation;
    const json_t *last_query; /* the user's last message, or NULL once it has been read */
    size_t first_turn;        /* of the message that is being read */
    size_t n_tool_changes;
    struct deferred_tools deferred;
};

static struct turn *last_turn(const struct reader *r)
{
    return &r->conversation->turns[r->conversation->count - 1];
}

/* Tools */

/* Anthropic's own tools, such as web search, come with a type and no schema. A tool with
 * `defer_loading` is shown like any other, so that finding it does not change the prompt's start.
 */
static int read_tool(void *exchange, json_t *tool, struct trit_error *err)
{
    struct exchange *x = exchange;
    if (field_get(tool, "type") && !field_is(tool, "type", "custom") &&
        !field_get(tool, "input_schema"))
        return leave_out_hosted_tool(x, tool, err);
    const char *name;
    int rc = field_name(tool, "name", &name, err);
    return rc ? rc : request_add_tool(&x->request, name, span_of(""), tool, "input_schema", err);
}

static json_t *declared_tool(const json_t *body, const char *name)
{
    const json_t *tools = field_get(body, "tools");
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (field_is(json_array_get(tools, i), "name", name))
            return json_array_get(tools, i);
    return NULL;
}

/* A system message may add a tool or withdraw one. */
static int read_tool_change(struct exchange *x, json_t *block, struct trit_error *err)
{
    json_t *tool = field_get(block, "tool.definition");
    const char *name =
        json_span(field_get(block, tool ? "tool.definition.name" : "tool.name")).data;
    bool adds = field_is(block, "type", "tool_addition");
    if (adds && !tool)
        tool = declared_tool(x->body, name);
    if (tool || !adds)
        request_remove_tool(&x->request, name);
    return adds && tool ? error_within(read_tool(x, tool, err), "tool", err) : 0;
}

/* Blocks */

static int read_thought(struct reader *r, const json_t *block, struct trit_error *err)
{
    struct content *thought = &last_turn(r)->reasoning;
    if (field_get(block, "thinking") && !field_is(block, "thinking", ""))
        return content_append(r->x, thought, block, "thinking", err);
    const size_t mark = strlen(SIGNATURE_MARK);
    struct bytes text = {0};
    bool ours = base64_decode(&text, json_span(field_get(block, "signature"))) &&
                text.size > mark && !memcmp(text.data, SIGNATURE_MARK, mark) &&
                utf8_valid_prefix(bytes_span(&text)) == text.size;
    int rc = text.failed ? fail_nomem(err) : 0;
    if (!rc && ours)
        rc = content_add_text(thought, (struct span){text.data + mark, text.size - mark}, err);
    bytes_free(&text);
    return rc;
}

static int read_assistant_block(void *reader, json_t *block, struct trit_error *err)
{
    struct reader *r = reader;
    if (field_is(block, "type", "redacted_thinking"))
        return 0;
    if (field_is(block, "type", "thinking"))
        return read_thought(r, block, err);
    if (!field_is(block, "type", "tool_use"))
        return content_append_part(r->x, &last_turn(r)->content, block, err);
    const char *id = NULL, *name = NULL;
    int rc = field_string(block, "id", &id, err);
    if (!rc)
        rc = field_name(block, "name", &name, err);
    return rc ? rc : turn_add_call(last_turn(r), id, name, field_get(block, "input"), err);
}

static int read_result(struct reader *r, const json_t *block, struct trit_error *err)
{
    struct turn *turn;
    int rc = conversation_add(r->conversation, ROLE_TOOL, &turn, err);
    if (!rc)
        rc = field_string(block, "tool_use_id", &turn->call_id, err);
    if (!rc && json_is_true(field_get(block, "is_error")))
        rc = content_add_text(&turn->content, span_of("Error:"), err);
    if (!rc)
        rc = content_append(r->x, &turn->content, block, "content", err);
    return rc ? rc : deferred_tools_describe(&r->deferred, block, &turn->content, err);
}

/* Claude Code puts notes of its own after tool results, and they are no new query. */
static bool is_reminder(const struct reader *r, const json_t *block)
{
    return last_turn(r)->role != ROLE_USER &&
           text_is_wrapped(json_span(field_get(block, "text")), REMINDER_OPEN, REMINDER_CLOSE);
}

static int read_user_block(void *reader, json_t *block, struct trit_error *err)
{
    struct reader *r = reader;
    struct conversation *c = r->conversation;
    if (field_is(block, "type", "tool_result"))
        return read_result(r, block, err);
    struct turn *turn;
    int rc =
        c->count == r->first_turn
            ? conversation_add(c, ROLE_USER, &turn, err)
            : conversation_extend(c, is_reminder(r, block) ? ROLE_SYSTEM : ROLE_USER, &turn, err);
    return rc ? rc : content_append_part(r->x, &turn->content, block, err);
}

static int read_system_block(void *reader, json_t *block, struct trit_error *err)
{
    struct reader *r = reader;
    if (!field_is_among(block, "type", "tool_addition tool_removal"))
        return content_append_part(r->x, &last_turn(r)->content, block, err);
    if (++r->n_tool_changes > MAX_TOOL_CHANGES)
        return fail(err, TRIT_E_UNSUPPORTED, "messages: more than %d changes of tools",
                    MAX_TOOL_CHANGES);
    return read_tool_change(r->x, block, err);
}

/* Messages */

/* A system message may set the effort from there on, and may ask to be shown for one query only.
 * Returns whether it is shown. */
static bool read_system_options(struct reader *r, const json_t *message)
{
    struct api_request *request = &r->x->request;
    const char *effort = json_string_value(field_get(message, "output_config.effort"));
    if (effort && request->chat.thinking != THINKING_OFF)
        request->asks_for_thought |= thinking_from_name(effort, &request->chat.thinking);
    return !r->last_query || !field_is(message, "clear_at", "next_user_message");
}

static int read_message(void *reader, json_t *message, struct trit_error *err)
{
    struct reader *r = reader;
    bool blocks = json_array_size(field_get(message, "content")) > 0;
    enum message_role role;
    int rc = message_role(message, &role, err);
    if (message == r->last_query)
        r->last_query = NULL;
    if (rc || (role == ROLE_SYSTEM && !read_system_options(r, message)))
        return rc;
    r->first_turn = r->conversation->count;
    if (blocks && role == ROLE_USER)
        return field_each(message, "content", read_user_block, r, err);
    struct turn *turn;
    rc = role == ROLE_ASSISTANT ? conversation_extend(r->conversation, role, &turn, err)
                                : conversation_add(r->conversation, role, &turn, err);
    if (!rc && blocks)
        return field_each(message, "content",
                          role == ROLE_ASSISTANT ? read_assistant_block : read_system_block, r,
                          err);
    return rc ? rc : content_append(r->x, &turn->content, message, "content", err);
}

static int read_conversation(struct exchange *x, struct trit_error *err)
{
    struct reader r = {.x = x, .conversation = &x->request.chat.conversation};
    const json_t *messages = field_get(x->body, "messages");
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (field_is(json_array_get(messages, i), "role", "user"))
            r.last_query = json_array_get(messages, i);
    int rc = add_turn(x, ROLE_SYSTEM, x->body, "system", NULL, err);
    if (!rc)
        rc = deferred_tools_gather(&r.deferred, x, err);
    if (!rc)
        rc = read_history(x, "messages", read_message, &r, err);
    if (!rc)
        rc = deferred_tools_unlist(&r.deferred, &x->request.chat, err);
    deferred_tools_free(&r.deferred);
    return rc;
}

/* Thinking */

/* The one edit that is offered drops the thoughts of all but the last replies to a query. */
static int read_edit(void *conversation, json_t *edit, struct trit_error *err)
{
    if (!field_is(edit, "type", "clear_thinking_20251015"))
        return fail(err, TRIT_E_ARGUMENT, "type: only clear_thinking_20251015 is supported");
    if (field_is(edit, "keep", "all") || field_is(edit, "keep.type", "all"))
        return 0;
    struct number keep = {.value = 1};
    int rc = field_whole(edit, "keep.value", 0, INT32_MAX, &keep, err);
    struct conversation *c = conversation;
    bool in_reply = false;
    for (size_t i = c->count, replies = 0; !rc && i--;) {
        struct turn *turn = &c->turns[i];
        replies += turn->role == ROLE_ASSISTANT && !in_reply;
        in_reply = turn->role == ROLE_ASSISTANT || (in_reply && turn->role != ROLE_USER);
        if ((double)replies > keep.value)
            content_free(&turn->reasoning);
    }
    return rc;
}

/* A client that has not asked for thinking takes the first block for the answer. The model still
 * thinks as it does by default. */
static int read_thinking(struct exchange *x, struct trit_error *err)
{
    struct api_request *r = &x->request;
    const struct turn *last = last_spoken_turn(&r->chat.conversation);
    r->hides_thought |= !r->asks_for_thought;
    if (field_is(x->body, "thinking.type", "between_tools") && (!last || last->role != ROLE_TOOL))
        r->chat.thinking = THINKING_OFF;
    json_t *management = NULL;
    int rc = field_object(x->body, "context_management", &management, err);
    return rc ? rc
              : error_within(field_each(management, "edits", read_edit, &r->chat.conversation, err),
                             "context_management", err);
}

int messages_read(struct exchange *x, struct trit_error *err)
{
    if (x->request.chat.logprobs)
        return fail(err, TRIT_E_ARGUMENT, "logprobs: /v1/messages has no place for them");
    int rc = request_expect_one_choice(&x->request, err);
    if (!rc)
        rc = chat_fields_begin(x, err);
    if (!rc)
        rc = field_each(x->body, "tools", read_tool, x, err);
    if (!rc)
        rc = read_conversation(x, err);
    if (!rc)
        rc = read_thinking(x, err);
    if (!rc)
        rc = chat_fields_end(x, err);
    return rc ? rc : claude_code_move_environment(&x->request.chat.conversation, err);
}
