/* Each function here that gives a value gives a new one, or NULL if memory ran out. */
#include "chat/messages.h"

#include <stdlib.h>

#include "chat/instructions.h"
#include "chat/repair.h"
#include "text/turns.h"

#define STAND_IN_QUERY "Continue."

struct builder {
    const struct chat_request *request;
    const char *system;
    const struct template_habits *habits;
    struct prompt_images *images;
    struct listed_turn *turns;
    size_t count;
    json_t *messages;
    struct span_list *own;
};

static void append(struct bytes *out, struct span text)
{
    if (text.size)
        bytes_append(out, text.data, text.size);
}

/* Empties `text`. */
static json_t *take_string(struct bytes *text)
{
    json_t *string = text->failed ? NULL : json_text(text->data, text->size);
    bytes_free(text);
    return string;
}

/* Few templates show who spoke, so for the others the name goes before the text. A result with an
 * id needs none, since the name is its call's. */
static void write_speaker(struct bytes *out, const struct builder *b, const struct turn *t)
{
    if (t->name && *t->name && b->habits->hides_names && !t->call_id)
        bytes_printf(out, "%s: ", t->name);
}

static json_t *message_of(const char *role, json_t *content)
{
    return json_put(json_pack("{ss}", "role", role), "content", content);
}

static json_t *with_name(json_t *message, const struct builder *b, const struct turn *t)
{
    bool shown = t->name && *t->name && !b->habits->hides_names;
    return shown ? json_put(message, "name", json_text(t->name, strlen(t->name))) : message;
}

/* Notes that the tags around a message's content are not the client's. */
static json_t *with_own_wrapping(json_t *message, const struct builder *b)
{
    const json_t *first = json_object_get(message, "content"), *last = first;
    if (json_is_array(first)) {
        last = json_object_get(json_array_get(first, json_array_size(first) - 1), "text");
        first = json_object_get(json_array_get(first, 0), "text");
    }
    if (!first || !last)
        return message;
    const char *end = json_string_value(last) + json_string_length(last);
    span_list_add(b->own, (struct span){json_string_value(first), strlen(RESULT_OPEN)});
    span_list_add(b->own, (struct span){end - strlen(RESULT_CLOSE), strlen(RESULT_CLOSE)});
    return message;
}

/* The user's messages and tools' results */

static json_t *push_text_part(json_t *parts, struct bytes *text)
{
    if (!text->size && !text->failed)
        return parts;
    return json_push(parts, json_put(json_pack("{ss}", "type", "text"), "text", take_string(text)));
}

/* The content, after what `text` holds and before `suffix`. It is a string unless it shows images,
 * each of which takes the place of its note and of the line breaks around that. */
static json_t *content_of(struct builder *b, const struct listed_turn *listed, struct bytes *text,
                          const char *suffix)
{
    const struct content *c = &listed->turn->content;
    json_t *parts = NULL;
    size_t start = 0;
    for (size_t i = 0; i < c->n_images; i++) {
        if (!prompt_images_show(b->images, listed->first_image + i))
            continue;
        size_t offset = c->images[i].offset;
        if (offset > start + 1)
            bytes_append(text, c->text.data + start, offset - 1 - start);
        parts = push_text_part(start ? parts : json_array(), text);
        parts = json_push(parts, json_pack("{ss}", "type", "image"));
        start = offset + strlen(IMAGE_NOTE) + 1;
    }
    if (start < c->text.size)
        bytes_append(text, c->text.data + start, c->text.size - start);
    bytes_puts(text, suffix);
    json_t *content = start ? push_text_part(parts, text) : take_string(text);
    bytes_free(text);
    return content;
}

/* A template that knows no calls gets a result as the user's message, within its tags. */
static json_t *input_message(struct builder *b, const struct listed_turn *listed)
{
    const struct turn *t = listed->turn;
    bool wrapped = t->role == ROLE_TOOL && b->habits->hides_calls;
    struct bytes text = {0};
    bytes_puts(&text, wrapped ? RESULT_OPEN "\n" : "");
    write_speaker(&text, b, t);
    json_t *message = message_of(t->role == ROLE_USER || wrapped ? "user" : "tool",
                                 content_of(b, listed, &text, wrapped ? "\n" RESULT_CLOSE : ""));
    if (t->call_id)
        message = json_put(message, "tool_call_id", json_string(t->call_id));
    message = with_name(message, b, t);
    return wrapped ? with_own_wrapping(message, b) : message;
}

/* The assistant's messages */

static struct span answer_of(const struct builder *b, const struct turn *t, struct span *reasoning)
{
    struct span answer = bytes_span(&t->content.text);
    *reasoning = bytes_span(&t->reasoning.text);
    if (b->request->repair)
        repair_thought(t, &answer, reasoning);
    return answer;
}

/* Where the template would drop all before the tag, the tag is spelled as in HTML. */
static void write_answer(struct bytes *out, const struct builder *b, struct span answer)
{
    const char *tag;
    while (b->habits->cuts_answers &&
           (tag = memmem(answer.data, answer.size, THINK_CLOSE, strlen(THINK_CLOSE)))) {
        size_t before = (size_t)(tag - answer.data);
        append(out, (struct span){answer.data, before});
        bytes_puts(out, "&lt;");
        answer = (struct span){tag + 1, answer.size - before - 1};
    }
    append(out, answer);
}

/* Most templates cut an answer at </think> only if reasoning_content is absent, so it never is. */
static json_t *assistant_message(const struct builder *b, const struct turn *t)
{
    struct span reasoning;
    struct bytes text = {0};
    write_speaker(&text, b, t);
    write_answer(&text, b, answer_of(b, t, &reasoning));
    if (b->habits->hides_calls)
        instructions_write_calls(&text, t->calls);
    json_t *message = json_put(message_of("assistant", take_string(&text)), "reasoning_content",
                               json_text(reasoning.data, reasoning.size));
    if (t->calls && !b->habits->hides_calls)
        message = json_put(message, "tool_calls", json_incref(t->calls));
    return with_name(message, b, t);
}

/* Takes the start of a reply off the list. An answer that has not begun is written afresh. */
static void take_continued(struct builder *b, struct bytes *continued, struct span *thought)
{
    const struct turn *last = b->count ? b->turns[b->count - 1].turn : NULL;
    if (!last || last->role != ROLE_ASSISTANT || last->calls)
        return;
    struct span reasoning, answer = answer_of(b, last, &reasoning);
    if (answer.size && b->request->no_reply)
        return;
    b->count--;
    if (!answer.size)
        return;
    write_speaker(continued, b, last);
    append(continued, answer);
    *thought = span_trim(reasoning);
}

/* System messages */

static struct span system_text(const struct builder *b, const struct turn *t)
{
    return b->request->repair ? repair_system_text(t) : bytes_span(&t->content.text);
}

static json_t *later_system_message(const struct builder *b, const struct turn *t, bool answered)
{
    struct bytes said = {0}, text = {0};
    write_speaker(&said, b, t);
    append(&said, system_text(b, t));
    if (!b->request->repair)
        return with_name(message_of("system", take_string(&said)), b, t);
    repair_reminder(&text, bytes_span(&said), answered);
    text.failed |= said.failed;
    bytes_free(&said);
    json_t *message = with_name(message_of("user", take_string(&text)), b, t);
    return answered ? with_own_wrapping(message, b) : message;
}

/* Adds the system message with the instructions, and returns how many turns it took. Repair makes
 * one message of all that lead, and adds a query if none comes next. */
static size_t add_opening(struct builder *b)
{
    const bool repair = b->request->repair;
    struct bytes text = {0};
    size_t taken = 0;
    for (; taken < b->count && b->turns[taken].turn->role == ROLE_SYSTEM && (repair || !taken);
         taken++) {
        const struct turn *t = b->turns[taken].turn;
        if (!system_text(b, t).size)
            continue;
        bytes_puts(&text, text.size ? "\n\n" : "");
        write_speaker(&text, b, t);
        append(&text, system_text(b, t));
    }
    if (!taken && b->system)
        bytes_puts(&text, b->system);
    const struct byte_range own = instructions_write(&text, b->request, b->habits);
    if (text.size || text.failed || (taken && !repair)) {
        json_t *message =
            message_of(b->habits->hides_system ? "user" : "system", take_string(&text));
        const struct span content = json_span(json_object_get(message, "content"));
        if (own.end <= content.size)
            span_list_add(b->own, (struct span){content.data + own.start, own.end - own.start});
        b->messages =
            json_push(b->messages, taken ? with_name(message, b, b->turns[0].turn) : message);
    }
    bytes_free(&text);
    if (repair && (taken == b->count || !turn_is_query(b->turns[taken].turn)))
        b->messages = json_push(b->messages, message_of("user", json_string(STAND_IN_QUERY)));
    return taken;
}

/* The whole */

static void add_turns(struct builder *b)
{
    bool answered = false;
    for (size_t i = add_opening(b); b->messages && i < b->count; i++) {
        const struct turn *t = b->turns[i].turn;
        answered = t->role == ROLE_ASSISTANT || (answered && !turn_is_query(t));
        if (t->role == ROLE_USER || t->role == ROLE_TOOL)
            b->messages = json_push(b->messages, input_message(b, &b->turns[i]));
        else if (t->role == ROLE_ASSISTANT)
            b->messages = json_push(b->messages, assistant_message(b, t));
        else if (system_text(b, t).size || !b->request->repair)
            b->messages = json_push(b->messages, later_system_message(b, t, answered));
    }
}

void messages_for_template(struct template_input *input, const struct chat_request *r,
                           const char *system, const struct template_habits *habits,
                           struct prompt_images *images, struct bytes *continued,
                           struct span *thought)
{
    const struct conversation *c = &r->conversation;
    struct builder b = {
        .request = r,
        .system = system,
        .habits = habits,
        .images = images,
        .turns = calloc(c->count + 1, sizeof *b.turns),
        .count = c->count,
        .own = &input->own,
    };
    if (!b.turns)
        return;
    for (size_t i = 0, n_images = 0; i < c->count; n_images += c->turns[i++].content.n_images)
        b.turns[i] = (struct listed_turn){.turn = &c->turns[i], .first_image = n_images};
    if (r->repair)
        take_continued(&b, continued, thought);
    if (!continued->failed && (!r->repair || repair_order(b.turns, b.count))) {
        b.messages = json_array();
        add_turns(&b);
    }
    free(b.turns);
    input->messages = b.messages;
}
