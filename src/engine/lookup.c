#include "engine/lookup.h"

enum {
    MIN_MATCH = 2,
    MAX_CANDIDATES = 32, /* Only the latest places of a chain in the history are compared. */
    RESUME_WITHIN = 24,  /* An edit is expected to replace at most this many tokens. */
    RESUME_BONUS = 4,    /* A match there is as good as one that is so much longer elsewhere. */
};

struct text {
    const int32_t *tokens;
    size_t count;
};

static struct text text_of(const struct sources *s, bool in_history)
{
    if (!in_history)
        return (struct text){s->tokens, s->count};
    return s->history ? (struct text){s->history->tokens, s->history->count} : (struct text){0};
}

static size_t match_at(const struct sources *s, struct text text, size_t place)
{
    const size_t most = min_size(min_size(place, s->count), LOOKUP_MAX_MATCH);
    size_t n = 0;
    while (n < most && text.tokens[place - 1 - n] == s->tokens[s->count - 1 - n])
        n++;
    return n;
}

/* The place that is considered first wins a tie. */
static void consider(struct quote *best, const struct sources *s, bool in_history, size_t place)
{
    const size_t matched = match_at(s, text_of(s, in_history), place);
    if (matched > best->matched)
        *best = (struct quote){.in_history = in_history, .place = place, .matched = matched};
}

static struct quote find_near(const struct sources *s, struct quote left)
{
    const size_t end = min_size(left.place + RESUME_WITHIN, text_of(s, left.in_history).count);
    struct quote best = {0};
    for (size_t place = left.place; left.place && place < end; place++)
        consider(&best, s, left.in_history, place);
    best.resumes = true;
    return best;
}

static struct quote find_anywhere(const struct sources *s)
{
    const int32_t last = s->tokens[s->count - 1];
    struct quote best = {.matched = MIN_MATCH - 1};
    for (size_t place = s->count - 1; place && best.matched < LOOKUP_MAX_MATCH; place--)
        if (s->tokens[place - 1] == last)
            consider(&best, s, false, place);
    size_t place = s->history && s->count >= HISTORY_GRAM
                       ? history_latest(s->history, s->tokens + s->count - HISTORY_GRAM)
                       : 0;
    for (size_t i = 0; place && i < MAX_CANDIDATES; i++, place = s->history->earlier[place])
        consider(&best, s, true, place);
    return best.place ? best : (struct quote){0};
}

struct quote lookup_find(const struct sources *s, struct quote left)
{
    const struct quote nearby = find_near(s, left);
    if (nearby.matched + RESUME_BONUS >= LOOKUP_MAX_MATCH)
        return nearby;
    const struct quote other = find_anywhere(s);
    return nearby.place && nearby.matched + RESUME_BONUS >= other.matched ? nearby : other;
}

/* A run that reaches the end of the sequence is repeated. */
size_t lookup_copy(const struct sources *s, struct quote q, int32_t *drafts, size_t most)
{
    const struct text text = text_of(s, q.in_history);
    size_t n = 0;
    for (; q.place && q.place < text.count && n < most; n++) {
        drafts[n] = text.tokens[q.place + n % (text.count - q.place)];
        if (drafts[n] == HISTORY_SEPARATOR)
            break;
    }
    return n;
}
