#include "text/turns.h"

#include "base/json.h"
#include "text/preamble.h"

/* Text */

bool text_is_wrapped(struct span text, const char *open, const char *close)
{
    size_t head = strlen(open), tail = strlen(close);
    text = span_trim(text);
    return text.size >= max_size(head, tail) && !memcmp(text.data, open, head) &&
           !memcmp(text.data + text.size - tail, close, tail);
}

/* Messages */

static bool has_role(const json_t *message, const char *role)
{
    const char *own = json_string_value(json_object_get(message, "role"));
    return own && !strcmp(own, role);
}

/* As Qwen's templates have it: a user's message that does not look like a tool's result. */
static bool is_query(const json_t *message)
{
    const json_t *content = json_object_get(message, "content");
    struct span text = json_span(content);
    return has_role(message, "user") &&
           !(text.size && text_is_wrapped(text, RESULT_OPEN, RESULT_CLOSE));
}

/* The end of a conversation: queries in a row, and the replies of the tool loop that follows. */
struct last_round {
    size_t queries, replies;
};

static struct last_round last_round(const json_t *messages)
{
    struct last_round round = {0};
    size_t i = json_array_size(messages);
    for (; i && !is_query(json_array_get(messages, i - 1)); i--)
        round.replies += has_role(json_array_get(messages, i - 1), "assistant");
    for (; i && is_query(json_array_get(messages, i - 1)); i--)
        round.queries++;
    return round;
}

/* Tokens. Only the template can have written the stop token that ends a turn. */

/* Where the turn starts that follows the stop token at `stop`. */
static size_t turn_after(const struct tokenizer *t, const struct token_list *tokens, size_t stop)
{
    bool gap = stop + 2 < tokens->count &&
               !span_trim(tokenizer_text(t, tokens->ids[stop + 1])).size &&
               tokenizer_is_control(t, tokens->ids[stop + 2]);
    return stop + 1 + gap;
}

static size_t opening_of(const struct tokenizer *t, const struct template_input *request,
                         const struct token_list *tokens)
{
    if (!json_array_size(request->tools) &&
        !has_role(json_array_get(request->messages, 0), "system"))
        return 0;
    for (size_t i = 0; i < tokens->count; i++)
        if (tokenizer_is_stop(t, tokens->ids[i]))
            return turn_after(t, tokens, i);
    return 0;
}

size_t turns_back(const struct tokenizer *t, const struct token_list *tokens, size_t end,
                  size_t count)
{
    while (end--)
        if (tokenizer_is_stop(t, tokens->ids[end]) && !count--)
            return turn_after(t, tokens, end);
    return 0;
}

/* The end of the header that is `count` before the one that ends at `end`; 0 if there is none. */
static size_t headers_back(const struct token_list *header, const struct token_list *tokens,
                           size_t end, size_t count)
{
    for (; header->count && end >= header->count; end--)
        if (!memcmp(tokens->ids + end - header->count, header->ids,
                    header->count * sizeof *header->ids) &&
            !count--)
            return end;
    return 0;
}

/* The end of the header that has `count` others before it; 0 if there is none. */
static size_t headers_on(const struct token_list *header, const struct token_list *tokens,
                         size_t count)
{
    for (size_t at = 0; header->count && at + header->count <= tokens->count; at++)
        if (!memcmp(tokens->ids + at, header->ids, header->count * sizeof *header->ids) && !count--)
            return at + header->count;
    return 0;
}

static void add_mark(struct chat_prompt *prompt, size_t position)
{
    for (size_t i = 0; i < prompt->n_marks; i++)
        if (prompt->marks[i] == position)
            return;
    prompt->marks[prompt->n_marks++] = position;
}

/* A client may rewrite its last query, or take back a reminder that stood beside it: one mark
 * serves all the queries in a row. And a new query makes a template drop the reasoning of the whole
 * tool loop, which changes everything after the loop's first header. */
void turns_mark(const struct tokenizer *t, const struct token_list *header,
                const struct template_input *request, struct chat_prompt *prompt)
{
    const struct token_list *tokens = &prompt->tokens;
    prompt->opening = opening_of(t, request, tokens);
    struct last_round round = last_round(request->messages);
    if (!request->add_generation_prompt || !round.queries)
        return;
    const size_t first_reply = headers_on(header, tokens, preamble_replies(request->messages));
    prompt->n_marks = preamble_mark(t, prompt, turns_back(t, tokens, first_reply, 1), first_reply,
                                    CHAT_MAX_MARKS - 2);
    size_t reply = headers_back(header, tokens, prompt->stable, round.replies);
    size_t query = turns_back(t, tokens, reply, round.queries);
    if (query > prompt->opening)
        add_mark(prompt, query);
    if (reply && reply < prompt->stable)
        add_mark(prompt, reply);
}
