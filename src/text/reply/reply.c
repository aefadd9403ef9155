/* Bytes pass three stages: their repair into whole characters, thought.c, and answer.c. */
#include "text/reply/reply.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "text/reply/thought.h"

enum state { UNDECIDED, BEFORE_REASONING, REASONING, BEFORE_ANSWER, ANSWER };

struct reply {
    enum state state;
    struct bytes input; /* Between two feeds, it holds the start of a character. */
    struct bytes text;  /* This is the repaired input that could not yet be decided. */
    struct thought thought;
    struct answer answer;
    struct parts parts;
};

int reply_new(struct reply **out, const struct reply_options *options, struct trit_error *err)
{
    struct reply *r = calloc(1, sizeof *r);
    if (!r)
        return fail_nomem(err);
    r->state = options->mode == REPLY_RAW    ? ANSWER
               : options->mode == REPLY_CHAT ? UNDECIDED
                                             : BEFORE_REASONING;
    r->thought = (struct thought){options->tools, options->strict_thought, .parts = &r->parts};
    r->answer = (struct answer){.tools = options->tools, .parts = &r->parts};
    int rc = stop_init(&r->answer.stop, options->stop_strings, options->n_stop_strings, err);
    if (rc) {
        reply_free(r);
        return rc;
    }
    *out = r;
    return 0;
}

void reply_free(struct reply *r)
{
    if (!r)
        return;
    bytes_free(&r->input);
    bytes_free(&r->text);
    thought_free(&r->thought);
    answer_free(&r->answer);
    parts_free(&r->parts);
    free(r);
}

/* The think block. Each step returns false if it needs more input. */

static bool decide(struct reply *r, struct scan *s)
{
    enum scan_match opens = scan_take(s, PATTERNS(" " THINK_OPEN), NULL);
    if (opens != MATCH_LATER)
        r->state = opens == MATCH_YES ? BEFORE_REASONING : ANSWER;
    return opens != MATCH_LATER;
}

static bool skip_newlines(struct reply *r, struct scan *s)
{
    while (s->at < s->end && *s->at == '\n')
        s->at++;
    if (s->at == s->end)
        return false;
    r->state = r->state == BEFORE_REASONING ? REASONING : ANSWER;
    return true;
}

static bool read_reasoning(struct reply *r, struct scan *s)
{
    bool ended = thought_read(&r->thought, s);
    if (ended)
        r->state = BEFORE_ANSWER;
    return ended;
}

static void read_text(struct reply *r, struct scan *s)
{
    for (bool moved = true; moved && r->state != ANSWER;)
        moved = r->state == UNDECIDED   ? decide(r, s)
                : r->state == REASONING ? read_reasoning(r, s)
                                        : skip_newlines(r, s);
    if (r->state == ANSWER)
        answer_read(&r->answer, s);
}

/* The stream */

static void drop_front(struct bytes *b, size_t size)
{
    if (!size)
        return;
    memmove(b->data, b->data + size, b->size - size);
    bytes_truncate(b, b->size - size);
}

static int release_parts(struct reply *r, struct reply_delta *out, struct trit_error *err)
{
    if (r->input.failed || r->text.failed || r->thought.failed || answer_failed(&r->answer) ||
        !parts_seal(&r->parts))
        return fail_nomem(err);
    *out = (struct reply_delta){r->parts.items, r->parts.count};
    return 0;
}

/* Passes the first `size` bytes of the input through the stages. */
static int take_input(struct reply *r, size_t size, enum stream_state state,
                      struct reply_delta *out, struct trit_error *err)
{
    parts_clear(&r->parts);
    utf8_append_repaired(&r->text, (struct span){bytes_span(&r->input).data, size});
    drop_front(&r->input, size);

    struct span text = bytes_span(&r->text);
    struct scan s = {text.data, text.data + text.size, state};
    read_text(r, &s);
    drop_front(&r->text, (size_t)(s.at - text.data));
    return release_parts(r, out, err);
}

int reply_feed(struct reply *r, struct span bytes, struct reply_delta *out, struct trit_error *err)
{
    bytes_append(&r->input, bytes.data, bytes.size);
    return take_input(r, utf8_whole_prefix(bytes_span(&r->input)), STREAM_OPEN, out, err);
}

int reply_feed_hidden(struct reply *r, struct span text, struct reply_delta *out,
                      struct trit_error *err)
{
    parts_clear(&r->parts);
    if (r->state != BEFORE_REASONING && r->state != REASONING && !reply_in_call(r)) {
        r->state = ANSWER;
        answer_take_hidden(&r->answer, bytes_span(&r->text), text);
        drop_front(&r->text, r->text.size);
    }
    return release_parts(r, out, err);
}

int reply_finish(struct reply *r, bool cut_off, struct reply_delta *out, struct trit_error *err)
{
    return take_input(r, r->input.size, cut_off ? STREAM_CUT : STREAM_ENDED, out, err);
}

bool reply_is_thinking(const struct reply *r)
{
    return r->state == BEFORE_REASONING || (r->state == REASONING && !r->thought.ends_in_calls);
}

bool reply_owes_answer(const struct reply *r)
{
    return r->state == BEFORE_ANSWER;
}

size_t reply_thought_ends_at(const struct reply *r, struct span bytes)
{
    const size_t size = strlen(THINK_CLOSE);
    if (!reply_is_thinking(r) || !bytes.size)
        return 0;
    for (size_t seen = r->input.size ? 0 : min_size(r->text.size, size - 1); seen; seen--)
        if (!memcmp(r->text.data + r->text.size - seen, THINK_CLOSE, seen) &&
            bytes.size >= size - seen && !memcmp(bytes.data, &THINK_CLOSE[seen], size - seen))
            return thought_would_end(&r->thought, span_of(""), span_of("")) ? size - seen : 0;
    const char *tag = memmem(bytes.data, bytes.size, THINK_CLOSE, size);
    const struct span before = {bytes.data, tag ? (size_t)(tag - bytes.data) : 0};
    return tag && thought_would_end(&r->thought, bytes_span(&r->text), before) ? before.size + size
                                                                               : 0;
}

bool reply_in_character(const struct reply *r)
{
    return r->input.size;
}

bool reply_in_call(const struct reply *r)
{
    return r->state == ANSWER && answer_in_call(&r->answer, bytes_span(&r->text));
}

struct span reply_calls_in_thought(const struct reply *r)
{
    return r->state == REASONING && r->thought.ends_in_calls ? bytes_span(&r->text) : span_of("");
}

bool reply_would_open_call(const struct reply *r, struct span next)
{
    if (r->state != ANSWER || !answer_ends_in_tag(&r->answer, bytes_span(&r->text)))
        return false;
    struct scan s = scan_of(span_trim(next));
    return scan_sees(&s, PATTERNS("{ \"", "{ '", "{$", "[ {", "<f", "<$")) == MATCH_YES;
}

bool reply_left_call_open(const struct reply *r)
{
    return r->answer.left_call_open;
}

const char *reply_stopped_by(const struct reply *r)
{
    return r->answer.stop.matched;
}

bool reply_made_its_call(const struct reply *r)
{
    return r->answer.made_its_call;
}
