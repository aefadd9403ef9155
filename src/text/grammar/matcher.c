/* Follows an answer token by token and masks the vocabulary, for a grammar of either kind. */
#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text/grammar/pushdown.h"
#include "text/grammar/rule_matcher.h"

/* This holds the opening of a call up to the name, and the token that completed it. */
enum { RECENT_SIZE = 1024 };

struct matcher {
    const struct token_index *index;
    struct rule_matcher *rules; /* Exactly one of these two is set. */
    struct pushdown *gbnf;

    uint8_t *allowed;
    bool mask_is_current;
    float *filtered;

    /* These are for matcher_follow. */
    bool in_call;
    bool call_was_whole;      /* If the reply ended, its reader would take the call to end there. */
    char recent[RECENT_SIZE]; /* The text since the last call ends with this. */
    size_t n_recent;
};

size_t matcher_bytes(const struct grammar *grammar, size_t n_logits)
{
    size_t n_padded = round_up(n_logits + 1, MASK_BLOCK);
    return sizeof(struct matcher) + n_padded * (1 + sizeof(float)) +
           (grammar->gbnf ? pushdown_bytes(grammar->gbnf) : rule_matcher_bytes(grammar, n_padded));
}

int matcher_new(struct matcher **out, const struct grammar *grammar,
                const struct token_index *index, struct trit_error *err)
{
    struct matcher *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->index = index;
    m->allowed = malloc(index->n_padded);
    m->filtered = calloc(index->n_padded, sizeof *m->filtered);
    int rc = !m->allowed || !m->filtered ? fail_nomem(err)
             : grammar->gbnf             ? pushdown_new(&m->gbnf, grammar->gbnf, err)
                                         : rule_matcher_new(&m->rules, grammar->start, index, err);
    if (rc)
        matcher_free(m);
    else
        *out = m;
    return rc;
}

void matcher_free(struct matcher *m)
{
    if (!m)
        return;
    rule_matcher_free(m->rules);
    pushdown_free(m->gbnf);
    free(m->allowed);
    free(m->filtered);
    free(m);
}

static int status(const struct matcher *m, struct trit_error *err)
{
    return m->gbnf ? pushdown_status(m->gbnf, err) : rule_matcher_status(m->rules, err);
}

/* Text */

bool matcher_allows_text(struct matcher *m, struct span text)
{
    return m->gbnf ? pushdown_allows(m->gbnf, text) : rule_matcher_allows(m->rules, text);
}

int matcher_accept_text(struct matcher *m, struct span text, struct trit_error *err)
{
    bool allowed = matcher_allows_text(m, text);
    int rc = status(m, err);
    if (rc)
        return rc;
    if (!allowed)
        return fail(err, TRIT_E_ARGUMENT, "the text does not fit the required format");
    if (m->gbnf ? pushdown_accept(m->gbnf, text) : rule_matcher_accept(m->rules, text))
        m->mask_is_current = false;
    return status(m, err);
}

bool matcher_may_end(const struct matcher *m)
{
    return m->call_was_whole ||
           (m->gbnf ? pushdown_may_end(m->gbnf) : rule_matcher_may_end(m->rules));
}

bool matcher_must_end(struct matcher *m)
{
    if (!matcher_may_end(m))
        return false;
    for (int byte = 0; byte < 256; byte++)
        if (matcher_allows_text(m, (struct span){&(char){(char)byte}, 1}))
            return false;
    return !status(m, NULL); /* After a failure the next mask reports it. */
}

/* Tokens */

bool matcher_allows(struct matcher *m, int32_t token)
{
    if (tokenizer_is_stop(m->index->tokenizer, token))
        return matcher_may_end(m);
    struct span text = token_index_text(m->index, token);
    return text.size && matcher_allows_text(m, text);
}

int matcher_accept(struct matcher *m, int32_t token, struct trit_error *err)
{
    struct span text = token_index_text(m->index, token);
    if (!text.size && !matcher_allows(m, token))
        return fail(err, TRIT_E_ARGUMENT, "token %d does not fit the required format", token);
    return matcher_accept_text(m, text, err);
}

/* Calls within free text */

bool matcher_in_call(const struct matcher *m)
{
    return m->in_call;
}

static void keep_recent(struct matcher *m, struct span text)
{
    size_t taken = min_size(text.size, RECENT_SIZE);
    size_t kept = min_size(m->n_recent, RECENT_SIZE - taken);
    memmove(m->recent, m->recent + m->n_recent - kept, kept);
    if (taken)
        memcpy(m->recent + kept, text.data + text.size - taken, taken);
    m->n_recent = kept + taken;
}

/* Takes text that the model wrote freely, as if it had laid it out as the grammar does. Returns
 * false if it differs by more than white space. */
static bool take_in_any_layout(struct matcher *m, struct span text)
{
    for (const char *at = text.data; at < text.data + text.size; at++) {
        const char spaced[] = {' ', *at}, broken[] = {'\n', *at};
        const struct span ways[] = {{at, 1}, {spaced, 2}, {broken, 2}};
        const bool is_gap = isspace((unsigned char)*at);
        const size_t n_ways = is_gap ? 1 : COUNT_OF(ways);
        size_t way = 0;
        while (way < n_ways && !matcher_allows_text(m, ways[way]))
            way++;
        if (way < n_ways ? matcher_accept_text(m, ways[way], NULL) != 0 : !is_gap)
            return false;
    }
    return true;
}

/* Starts the grammar at the first opening in the recent text whose sequel fits it. If there is no
 * opening, the reader has only not yet seen the end of the call before. */
static int open_call(struct matcher *m, struct trit_error *err)
{
    bool has_opening = false;
    for (struct span rest = {m->recent, m->n_recent}; rest.size; rest.data++, rest.size--) {
        if (!span_starts_with(rest, CALL_OPEN) && !span_starts_with(rest, FUNCTION_OPEN))
            continue;
        has_opening = true;
        rule_matcher_restart(m->rules);
        m->mask_is_current = false;
        m->in_call = take_in_any_layout(m, rest);
        if (m->in_call) {
            m->n_recent = 0;
            return status(m, err);
        }
    }
    int rc = status(m, err);
    if (rc || !has_opening)
        return rc;
    return fail(err, TRIT_E_FORMAT,
                "the model began a tool call in a form that cannot be held to the strict tools");
}

int matcher_follow(struct matcher *m, struct span text, bool in_call, struct trit_error *err)
{
    assert(m->rules);
    int rc = 0;
    if (m->in_call && in_call) {
        rc = matcher_accept_text(m, text, err);
    } else {
        m->in_call = m->call_was_whole = false;
        keep_recent(m, text);
        rc = in_call ? open_call(m, err) : 0;
    }
    m->call_was_whole = m->in_call && matcher_may_end(m);
    if (m->in_call && matcher_must_end(m))
        m->in_call = m->call_was_whole = false;
    return rc;
}

/* Moves *text past one call. Returns false if it does not start with a whole one. */
static bool take_call(struct matcher *m, struct span *text)
{
    rule_matcher_restart(m->rules);
    m->mask_is_current = false;
    for (; text->size && !matcher_must_end(m); text->data++, text->size--)
        if (matcher_accept_text(m, (struct span){text->data, 1}, NULL))
            return false;
    return matcher_may_end(m);
}

int matcher_check_calls(struct matcher *m, struct span text, bool *valid, struct trit_error *err)
{
    assert(m->rules && !m->in_call);
    *valid = true;
    while (*valid && (text = span_trim(text)).size)
        *valid = take_call(m, &text);
    return status(m, err);
}

/* The mask */

int matcher_mask(struct matcher *m, const uint8_t **allowed, struct trit_error *err)
{
    const struct token_index *index = m->index;
    if (!m->mask_is_current) {
        memset(m->allowed, 0, index->n_padded);
        if (m->gbnf) {
            pushdown_allow_tokens(m->gbnf, &index->plain, m->allowed);
            pushdown_allow_tokens(m->gbnf, &index->other, m->allowed);
        } else {
            rule_matcher_allow_tokens(m->rules, m->allowed);
        }
        for (size_t i = 0; i < index->stops.count; i++)
            m->allowed[index->stops.ids[i]] = matcher_may_end(m);
        m->mask_is_current = true;
    }
    *allowed = m->allowed;
    return status(m, err);
}

/* This has no branch, so that it compiles to vector instructions. */
static inline float keep_if(float logit, uint8_t allowed)
{
    union {
        float value;
        uint32_t bits;
    } kept = {logit}, dropped = {-INFINITY};
    uint32_t mask = -(uint32_t)allowed;
    kept.bits = (kept.bits & mask) | (dropped.bits & ~mask);
    return kept.value;
}

static void apply_mask(float *restrict out, const float *restrict logits,
                       const uint8_t *restrict allowed, size_t count)
{
    size_t at = 0;
    for (; at + MASK_BLOCK <= count; at += MASK_BLOCK)
        for (size_t i = 0; i < MASK_BLOCK; i++)
            out[at + i] = keep_if(logits[at + i], allowed[at + i]);
    for (; at < count; at++)
        out[at] = keep_if(logits[at], allowed[at]);
}

int matcher_filter(struct matcher *m, const float *logits, float **filtered, struct trit_error *err)
{
    const uint8_t *allowed;
    int rc = matcher_mask(m, &allowed, err);
    if (rc)
        return rc;
    apply_mask(m->filtered, logits, allowed, m->index->n_tokens);
    *filtered = m->filtered;
    return 0;
}
