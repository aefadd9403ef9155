#include "chat/repair.h"

#include <stdlib.h>

#include "text/turns.h"

#define BILLING_HEADER "x-anthropic-billing-header:"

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

/* The offset of `word`, or the size of the text. */
static size_t find(struct span text, const char *word)
{
    const char *at = memmem(text.data, text.size, word, strlen(word));
    return at ? (size_t)(at - text.data) : text.size;
}

bool turn_is_query(const struct turn *t)
{
    return t->role == ROLE_USER &&
           !text_is_wrapped(bytes_span(&t->content.text), RESULT_OPEN, RESULT_CLOSE);
}

/* Claude Code starts its system prompt with a line that differs in every request. */
struct span repair_system_text(const struct turn *t)
{
    struct span text = bytes_span(&t->content.text);
    return span_starts_with(text, BILLING_HEADER) ? skip_newlines(skip(text, find(text, "\n")))
                                                  : text;
}

void repair_reminder(struct bytes *out, struct span text, bool answered)
{
    bool marked = text_is_wrapped(text, REMINDER_OPEN, REMINDER_CLOSE);
    bytes_puts(out, answered ? RESULT_OPEN "\n" : "");
    bytes_puts(out, marked ? "" : REMINDER_OPEN "\n");
    bytes_append(out, text.data, text.size);
    bytes_puts(out, marked ? "" : "\n" REMINDER_CLOSE);
    bytes_puts(out, answered ? "\n" RESULT_CLOSE : "");
}

/* Where the prompt opened the block, other servers give their clients only its closing tag. That
 * form is read only before calls, where the template keeps the reasoning. Anywhere else the tag is
 * text, since the template would drop all that precedes it. */
void repair_thought(const struct turn *t, struct span *answer, struct span *reasoning)
{
    struct span text = skip_newlines(*answer);
    bool opened = span_starts_with(text, THINK_OPEN);
    if (opened)
        text = skip(text, strlen(THINK_OPEN));
    const char *close = opened ? THINK_CLOSE : "\n" THINK_CLOSE "\n\n";
    struct span block = {text.data, find(text, close)};
    if (block.size == text.size || (!opened && (!t->calls || find(block, THINK_OPEN) < block.size)))
        return;
    struct span thought = span_trim(block), given = span_trim(*reasoning);
    if (given.size &&
        (given.size != thought.size || memcmp(given.data, thought.data, given.size) != 0))
        return;
    *answer = skip_newlines(skip(text, block.size + strlen(close)));
    if (!given.size)
        *reasoning = thought;
}

/* Order */

static int by_rank(const void *a, const void *b)
{
    size_t x = ((const struct listed_turn *)a)->rank, y = ((const struct listed_turn *)b)->rank;
    return (x > y) - (x < y);
}

static bool sort_results(const json_t *calls, struct listed_turn *turns, size_t count)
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
        const struct turn *t = turns[i].turn;
        const json_t *known = t->call_id ? json_object_get(places, t->call_id) : NULL;
        size_t place = known ? (size_t)json_integer_value(known) : n_calls + (t->role != ROLE_TOOL);
        turns[i].rank = place * count + i;
    }
    json_decref(places);
    qsort(turns, count, sizeof *turns, by_rank);
    return true;
}

bool repair_order(struct listed_turn *turns, size_t count)
{
    for (size_t i = 0, end; i < count; i = end) {
        for (end = i + 1; end < count && turns[end].turn->role != ROLE_ASSISTANT;)
            end++;
        const json_t *calls = turns[i].turn->calls;
        if (calls && !sort_results(calls, turns + i + 1, end - i - 1))
            return false;
    }
    return true;
}
