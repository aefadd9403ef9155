#include "server/protocols/chat_fields.h"

#include "server/protocols/content_parts.h"
#include "server/protocols/format_fields.h"
#include "server/protocols/refusals.h"
#include "server/protocols/thinking_fields.h"
#include "server/protocols/tool_fields.h"

int message_role(const json_t *message, enum message_role *out, struct trit_error *err)
{
    static const struct {
        const char *name;
        enum message_role role;
    } roles[] = {
        {"system", ROLE_SYSTEM},       {"developer", ROLE_SYSTEM}, {"user", ROLE_USER},
        {"assistant", ROLE_ASSISTANT}, {"tool", ROLE_TOOL},        {"function", ROLE_TOOL},
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (field_is(message, "role", roles[i].name)) {
            *out = roles[i].role;
            return 0;
        }
    return fail(err, TRIT_E_ARGUMENT, "role: must be system, developer, user, assistant or tool");
}

/* The message in *err says what is wrong with the item. */
static int show_as_it_is(struct exchange *x, json_t *item, struct trit_error *err)
{
    enum message_role role = field_get(item, "call_id") ? ROLE_TOOL : ROLE_USER;
    message_role(item, &role, NULL);
    struct turn *turn;
    int rc = exchange_notice(x, "not_honoured", span_of(err->message), err);
    if (!rc)
        rc = conversation_add(&x->request.chat.conversation, role, &turn, err);
    if (!rc)
        rc = content_append_record(x, &turn->content, item, err);
    return rc == TRIT_E_ARGUMENT ? 0 : rc;
}

/* The other items set up the request, and have nothing to show. */
static bool is_spoken(const json_t *item)
{
    enum message_role role;
    if (!field_get(item, "type") || field_is(item, "type", "message"))
        return !message_role(item, &role, NULL);
    return !field_is_among(
        item, "type", "item_reference additional_tools configuration_update compaction_trigger");
}

int read_history(struct exchange *x, const char *key, item_reader *read, void *user,
                 struct trit_error *err)
{
    const json_t *items = field_get(x->body, key);
    size_t count = json_array_size(items), newest = count;
    if (!count)
        return fail(err, TRIT_E_ARGUMENT, "%s: must be an array that is not empty", key);
    while (--newest && field_is_among(json_array_get(items, newest), "role", "system developer"))
        continue;
    struct conversation *c = &x->request.chat.conversation;
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        json_t *item = json_array_get(items, i);
        size_t n_turns = c->count;
        if (!json_is_object(item))
            return fail(err, TRIT_E_ARGUMENT, "%s[%zu]: must be an object", key, i);
        rc = error_within_item(read(user, item, err), key, i, err);
        if (rc == TRIT_E_ARGUMENT && i < newest && is_spoken(item)) {
            conversation_cut(c, n_turns);
            x->request.unreadable_part = NULL;
            rc = show_as_it_is(x, item, err);
        }
    }
    return rc;
}

int add_turn(struct exchange *x, enum message_role role, const json_t *object, const char *key,
             struct turn **out, struct trit_error *err)
{
    struct turn *turn;
    int rc = conversation_add(&x->request.chat.conversation, role, &turn, err);
    if (!rc && out)
        *out = turn;
    return rc ? rc : content_append(x, &turn->content, object, key, err);
}

const struct turn *last_spoken_turn(const struct conversation *c)
{
    for (size_t i = c->count; i--;)
        if (c->turns[i].role != ROLE_SYSTEM)
            return &c->turns[i];
    return NULL;
}

/* The model is told the verbosity in a system message. */
static int parse_verbosity(struct exchange *x, const char *path, struct trit_error *err)
{
    if (!field_get(x->body, path) || field_is(x->body, path, "medium"))
        return 0;
    if (!field_is_among(x->body, path, "low high"))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be low, medium or high", path);
    const char *wish = field_is(x->body, path, "low") ? "Keep your answers short."
                                                      : "Give thorough and detailed answers.";
    struct turn *turn;
    int rc = conversation_add(&x->request.chat.conversation, ROLE_SYSTEM, &turn, err);
    return rc ? rc : content_add_text(&turn->content, span_of(wish), err);
}

int chat_fields_begin(struct exchange *x, struct trit_error *err)
{
    static const struct refusal refused[] = {
        {"add_special_tokens", "false", "the chat template adds them"},
        {"echo", "false", NULL},
    };
    x->request.chat.repair = true;
    int rc = refuse_fields(x->body, refused, COUNT_OF(refused), err);
    if (!rc)
        rc = request_parse_thinking(&x->request, x->body, err);
    if (!rc)
        rc = request_parse_format(&x->request, x->body, err);
    if (!rc)
        rc = parse_verbosity(x, "verbosity", err);
    return rc ? rc : parse_verbosity(x, "text.verbosity", err);
}

/* A user can take back what the newest message holds, and should learn that the model cannot read
 * it. In an earlier message, or among an agent's results, the note will do. */
static int refuse_unreadable(const struct api_request *r, struct trit_error *err)
{
    const struct conversation *c = &r->chat.conversation;
    const struct turn *last = last_spoken_turn(c);
    if (!r->unreadable_part || last != &c->turns[r->unreadable_turn] || last->role != ROLE_USER ||
        (last > c->turns && last[-1].role == ROLE_TOOL))
        return 0;
    return fail(err, TRIT_E_ARGUMENT,
                "content: the model cannot read the '%.64s' in the last message; send text, a "
                "text file or an image, in the request itself",
                r->unreadable_part);
}

/* An assistant's text at the end is continued, and anything else is answered. vLLM's clients say
 * which of the two they expect. */
static int parse_last_turn(struct api_request *r, const json_t *body, struct trit_error *err)
{
    const struct conversation *c = &r->chat.conversation;
    const struct turn *last = c->count ? &c->turns[c->count - 1] : NULL;
    bool continues = last && last->role == ROLE_ASSISTANT && !last->calls;
    bool expected = continues, header = true;
    int rc = field_bool(body, "continue_final_message", &expected, err);
    if (!rc)
        rc = field_bool(body, "add_generation_prompt", &header, err);
    if (!rc && expected != continues)
        return fail(err, TRIT_E_ARGUMENT,
                    "continue_final_message: the last message is continued if, and only if, it is "
                    "the assistant's text");
    if (rc || header || json_is_true(field_get(body, "continue_final_message")))
        return rc;
    if (r->count_only)
        r->chat.no_reply = true;
    else if (!continues)
        return fail(err, TRIT_E_ARGUMENT, "add_generation_prompt: a reply needs it");
    return 0;
}

int chat_fields_end(struct exchange *x, struct trit_error *err)
{
    int rc = refuse_unreadable(&x->request, err);
    if (!rc)
        rc = parse_last_turn(&x->request, x->body, err);
    return rc ? rc : request_parse_tool_choice(&x->request, x->body, err);
}
