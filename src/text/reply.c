/* Bytes pass three stages: repair into whole characters, the think tags, the stop strings. */
#include "text/reply.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "text/stop.h"

enum state { UNDECIDED, BEFORE_REASONING, REASONING, BEFORE_ANSWER, ANSWER };

struct reply {
    enum state state;
    struct bytes input; /* between calls, the start of a character */
    struct bytes text;  /* the input, repaired */
    struct bytes held;  /* white space that may precede a tag, then the start of that tag */
    size_t tag_seen;    /* bytes of the tag in `held` */
    struct stop stop;
    struct bytes reasoning, answer;
};

static bool is_space(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

int reply_new(struct reply **out, const struct reply_options *options, struct trit_error *err)
{
    struct reply *r = calloc(1, sizeof *r);
    if (!r)
        return fail_nomem(err);
    r->state = options->mode == REPLY_RAW    ? ANSWER
               : options->mode == REPLY_CHAT ? UNDECIDED
                                             : BEFORE_REASONING;
    /* So that no delta is a null pointer. */
    bytes_puts(&r->reasoning, "");
    bytes_puts(&r->answer, "");
    int rc = stop_init(&r->stop, options->stop_strings, options->n_stop_strings, err);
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
    bytes_free(&r->held);
    stop_free(&r->stop);
    bytes_free(&r->reasoning);
    bytes_free(&r->answer);
    free(r);
}

static void emit(struct reply *r, struct span text)
{
    if (reply_is_thinking(r))
        bytes_append(&r->reasoning, text.data, text.size);
    else
        stop_feed(&r->stop, text, &r->answer);
}

static void drop_held(struct reply *r)
{
    bytes_truncate(&r->held, 0);
    r->tag_seen = 0;
}

static void release_held(struct reply *r)
{
    emit(r, (struct span){r->held.data, r->held.size});
    drop_held(r);
}

/* Holds a byte that may lead up to the awaited tag, and moves on when the tag is complete. */
static bool hold(struct reply *r, char c)
{
    bool opening = r->state == UNDECIDED;
    const char *tag = opening ? THINK_OPEN : THINK_CLOSE;
    if (c == tag[r->tag_seen])
        r->tag_seen++;
    else if (r->tag_seen || !(opening ? is_space(c) : c == '\n'))
        return false;
    bytes_append(&r->held, &c, 1);
    if (!tag[r->tag_seen]) {
        drop_held(r);
        r->state = opening ? BEFORE_REASONING : BEFORE_ANSWER;
    }
    return true;
}

static void take_byte(struct reply *r, char c)
{
    if (r->state == BEFORE_REASONING || r->state == BEFORE_ANSWER) {
        if (c == '\n')
            return;
        r->state = r->state == BEFORE_REASONING ? REASONING : ANSWER;
    }
    if (r->state != ANSWER) {
        if (hold(r, c))
            return;
        release_held(r);
        if (r->state == UNDECIDED)
            r->state = ANSWER;
        else if (hold(r, c)) /* the byte that broke one match may start the next */
            return;
    }
    emit(r, (struct span){&c, 1});
}

/* Passes the first `size` bytes of the input through the stages. */
static void take_input(struct reply *r, size_t size)
{
    bytes_truncate(&r->reasoning, 0);
    bytes_truncate(&r->answer, 0);
    if (!size)
        return;
    bytes_truncate(&r->text, 0);
    utf8_append_repaired(&r->text, (struct span){r->input.data, size});
    memmove(r->input.data, r->input.data + size, r->input.size - size);
    bytes_truncate(&r->input, r->input.size - size);
    for (size_t i = 0; i < r->text.size; i++)
        take_byte(r, r->text.data[i]);
}

static int deliver(const struct reply *r, struct reply_delta *out, struct trit_error *err)
{
    if (r->input.failed || r->text.failed || r->held.failed || r->reasoning.failed ||
        r->answer.failed)
        return fail_nomem(err);
    out->reasoning = (struct span){r->reasoning.data, r->reasoning.size};
    out->answer = (struct span){r->answer.data, r->answer.size};
    return 0;
}

int reply_feed(struct reply *r, struct span bytes, struct reply_delta *out, struct trit_error *err)
{
    bytes_append(&r->input, bytes.data, bytes.size);
    take_input(r, utf8_whole_prefix((struct span){r->input.data, r->input.size}));
    return deliver(r, out, err);
}

int reply_finish(struct reply *r, struct reply_delta *out, struct trit_error *err)
{
    take_input(r, r->input.size);
    release_held(r);
    stop_finish(&r->stop, &r->answer);
    return deliver(r, out, err);
}

bool reply_is_thinking(const struct reply *r)
{
    return r->state == BEFORE_REASONING || r->state == REASONING;
}

bool reply_in_character(const struct reply *r)
{
    return r->input.size;
}

const char *reply_stopped_by(const struct reply *r)
{
    return r->stop.matched;
}
