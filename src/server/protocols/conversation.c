#include "server/protocols/conversation.h"

#include <stdlib.h>
#include <string.h>

#include "server/protocols/exchange.h"

#define BILLING_HEADER "x-anthropic-billing-header:"
#define STAND_IN_QUERY "Continue."

void conversation_free(struct conversation *c)
{
    for (size_t i = 0; i < c->count; i++) {
        content_free(&c->turns[i].content);
        content_free(&c->turns[i].reasoning);
        json_decref(c->turns[i].calls);
    }
    free(c->turns);
    *c = (struct conversation){0};
}

int conversation_add(struct conversation *c, enum message_role role, struct turn **out,
                     struct trit_error *err)
{
    if (c->count == c->capacity) {
        size_t capacity = max_size(16, 2 * c->capacity);
        struct turn *turns = realloc(c->turns, capacity * sizeof *turns);
        if (!turns)
            return fail_nomem(err);
        c->turns = turns;
        c->capacity = capacity;
    }
    *out = &c->turns[c->count++];
    **out = (struct turn){.role = role};
    return 0;
}

int conversation_extend(struct conversation *c, enum message_role role, struct turn **out,
                        struct trit_error *err)
{
    if (!c->count || c->turns[c->count - 1].role != role)
        return conversation_add(c, role, out, err);
    *out = &c->turns[c->count - 1];
    return 0;
}

/* Text */

static struct span skip(struct span text, size_t size)
{
    return (struct span){text.data + size, text.size - size};
}

static struct span skip_newlines(struct span text)
{
    while (text.size && text.data[0] == '\n')
        text = skip(text, 1);
    return text;
}

static bool starts_with(struct span text, const char *prefix)
{
    return text.size >= strlen(prefix) && !memcmp(text.data, prefix, strlen(prefix));
}

/* The offset of `word`, or the size of the text. */
static size_t find(struct span text, const char *word)
{
    const char *at = memmem(text.data, text.size, word, strlen(word));
    return at ? (size_t)(at - text.data) : text.size;
}

/* Claude Code starts its system prompt with a line that differs in every request. */
static struct span system_text(const struct turn *t)
{
    struct span text = bytes_span(&t->content.text);
    return starts_with(text, BILLING_HEADER) ? skip_newlines(skip(text, find(text, "\n"))) : text;
}

/* Takes a think block off the front of an answer. Where the prompt opened the block, clients have
 * only its closing tag; elsewhere in an answer, tags are just text. */
static struct span take_thought(struct span *answer)
{
    struct span text = skip_newlines(*answer);
    bool opened = starts_with(text, THINK_OPEN);
    if (opened)
        text = skip(text, strlen(THINK_OPEN));
    const char *close = opened ? THINK_CLOSE : "\n" THINK_CLOSE "\n\n";
    struct span thought = {text.data, find(text, close)};
    if (thought.size == text.size || (!opened && find(thought, THINK_OPEN) < thought.size))
        return (struct span){"", 0};
    *answer = skip_newlines(skip(text, thought.size + strlen(close)));
    return text_trim(thought);
}

/* Messages. Each function gives a new value, or NULL if memory ran out. */

static json_t *plain_message(const char *role, struct span text)
{
    return json_pack("{ss so}", "role", role, "content", json_text(text.data, text.size));
}

static json_t *built_message(const char *role, struct bytes *text)
{
    json_t *message = text->failed ? NULL : plain_message(role, bytes_span(text));
    bytes_free(text);
    return message;
}

/* Templates search an answer for reasoning unless reasoning_content is there, so it always is. */
static json_t *assistant_message(const struct turn *t)
{
    struct span answer = bytes_span(&t->content.text), reasoning = bytes_span(&t->reasoning.text);
    if (!reasoning.size || starts_with(answer, THINK_OPEN)) {
        struct span thought = take_thought(&answer);
        reasoning = reasoning.size ? reasoning : thought;
    }
    json_t *message = json_put(plain_message("assistant", answer), "reasoning_content",
                               json_text(reasoning.data, reasoning.size));
    return t->calls ? json_put(message, "tool_calls", json_incref(t->calls)) : message;
}

/* The user's message or a tool's result: the two that templates show images in. A model that sees
 * none refuses the user's, but is left the note of a tool's, for an agent cannot take that back. */
static int push_input(const struct turn *t, struct api_request *r, struct trit_error *err)
{
    bool user = t->role == ROLE_USER;
    if (user && t->content.images && r->why_no_vision)
        return fail(err, TRIT_E_UNSUPPORTED, "%s", r->why_no_vision);
    json_t *content = NULL;
    int rc = content_to_json(&t->content, r->why_no_vision ? NULL : r->images, &content, err);
    if (!rc)
        r->messages =
            json_push(r->messages, json_pack("{ss so ss*}", "role", user ? "user" : "tool",
                                             "content", content, "tool_call_id", t->call_id));
    return rc;
}

/* A system message in mid-conversation becomes the user's. Qwen's templates drop all reasoning
 * before the last user message that does not look like a tool's result, so once the assistant has
 * `answered` the last query, it has to look like one. */
static json_t *reminder_message(struct span text, bool answered)
{
    bool marked = text_is_wrapped(text, REMINDER_OPEN, REMINDER_CLOSE);
    struct bytes out = {0};
    bytes_puts(&out, answered ? RESULT_OPEN "\n" : "");
    bytes_puts(&out, marked ? "" : REMINDER_OPEN "\n");
    bytes_append(&out, text.data, text.size);
    bytes_puts(&out, marked ? "" : "\n" REMINDER_CLOSE);
    bytes_puts(&out, answered ? "\n" RESULT_CLOSE : "");
    return built_message("user", &out);
}

/* Order */

static int by_rank(const void *a, const void *b)
{
    size_t x = ((const struct turn *)a)->rank, y = ((const struct turn *)b)->rank;
    return (x > y) - (x < y);
}

/* Templates show results without ids. So in the turns that follow some calls, the results go first
 * and in the calls' order; otherwise the order stays. Returns false if memory ran out. */
static bool sort_results(const json_t *calls, struct turn *turns, size_t count)
{
    size_t n_calls = json_array_size(calls);
    json_t *places = json_object();
    for (size_t i = 0; i < n_calls; i++) {
        const char *id = json_string_value(json_object_get(json_array_get(calls, i), "id"));
        if (id)
            places = json_put(places, id, json_integer((json_int_t)i));
    }
    if (!places)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *known = turns[i].call_id ? json_object_get(places, turns[i].call_id) : NULL;
        size_t place =
            known ? (size_t)json_integer_value(known) : n_calls + (turns[i].role != ROLE_TOOL);
        turns[i].rank = place * count + i;
    }
    json_decref(places);
    qsort(turns, count, sizeof *turns, by_rank);
    return true;
}

static bool sort_all_results(struct conversation *c)
{
    for (size_t i = 0, end; i < c->count; i = end) {
        for (end = i + 1; end < c->count && c->turns[end].role != ROLE_ASSISTANT;)
            end++;
        if (c->turns[i].calls && !sort_results(c->turns[i].calls, c->turns + i + 1, end - i - 1))
            return false;
    }
    return true;
}

/* The whole */

static bool is_query(const struct turn *t)
{
    return t->role == ROLE_USER &&
           !text_is_wrapped(bytes_span(&t->content.text), RESULT_OPEN, RESULT_CLOSE);
}

/* The leading system messages as one, and a query if none comes next. Sets *next past them. */
static json_t *opening(const struct conversation *c, size_t *next)
{
    struct bytes system = {0};
    for (*next = 0; *next < c->count && c->turns[*next].role == ROLE_SYSTEM; ++*next) {
        struct span text = system_text(&c->turns[*next]);
        if (text.size && system.size)
            bytes_puts(&system, "\n\n");
        if (text.size)
            bytes_append(&system, text.data, text.size);
    }
    json_t *messages = json_array();
    if (system.size || system.failed)
        messages = json_push(messages, built_message("system", &system));
    if (*next == c->count || !is_query(&c->turns[*next]))
        messages =
            json_push(messages, json_pack("{ss ss}", "role", "user", "content", STAND_IN_QUERY));
    return messages;
}

static int set_messages(const struct conversation *c, struct api_request *r, struct trit_error *err)
{
    size_t first;
    r->messages = opening(c, &first);
    bool answered = false;
    int rc = 0;
    for (size_t i = first; !rc && i < c->count; i++) {
        const struct turn *t = &c->turns[i];
        answered = t->role == ROLE_ASSISTANT || (answered && !is_query(t));
        if (t->role == ROLE_USER || t->role == ROLE_TOOL)
            rc = push_input(t, r, err);
        else if (t->role == ROLE_ASSISTANT)
            r->messages = json_push(r->messages, assistant_message(t));
        else if (system_text(t).size)
            r->messages = json_push(r->messages, reminder_message(system_text(t), answered));
    }
    return rc || r->messages ? rc : fail_nomem(err);
}

int conversation_finish(struct conversation *c, struct api_request *r, struct trit_error *err)
{
    r->images = json_array();
    int rc = r->images && sort_all_results(c) ? set_messages(c, r, err) : fail_nomem(err);
    if (rc)
        return rc;
    size_t index = json_array_size(r->messages) - 1;
    const json_t *last = json_array_get(r->messages, index);
    if (!json_object_get(last, "reasoning_content") || json_object_get(last, "tool_calls"))
        return 0;
    /* An answer that has not begun is simply written afresh. */
    r->continue_final = json_string_length(json_object_get(last, "content")) > 0;
    if (!r->continue_final)
        json_array_remove(r->messages, index);
    return 0;
}
