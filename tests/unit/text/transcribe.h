/* Writes a reply down as «reasoning»answer@name{arguments}; with the semicolon for PART_CALL_END,
 * and checks the promises of parts.h on the way. */
#ifndef TRIT_TESTS_TRANSCRIBE_H
#define TRIT_TESTS_TRANSCRIBE_H

#include "unit.h"

#include "base/utf8.h"
#include "text/reply/reply.h"

struct record {
    struct bytes text, arguments;
    enum part_kind last;
    size_t calls;
};

static inline void check_object(const struct bytes *text)
{
    json_t *object =
        json_loadb(text->data, text->size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    if (!json_is_object(object))
        fail_msg("not an object: %s", text->data);
    json_decref(object);
}

static inline void record_part(struct record *r, const struct reply_part *part)
{
    assert_int_equal(utf8_valid_prefix(part->text), part->text.size);
    assert_int_equal(!part->text.size, part->kind == PART_CALL_END);
    bool in_call = r->last == PART_CALL_START || r->last == PART_CALL_ARGUMENTS;
    if (part->kind == PART_REASONING && r->last != PART_REASONING) {
        assert_int_equal(r->text.size, 0);
        bytes_puts(&r->text, "«");
    } else if (part->kind != PART_REASONING && r->last == PART_REASONING) {
        bytes_puts(&r->text, "»");
    }
    if (part->kind == PART_CALL_START) {
        assert_false(in_call);
        assert_int_equal(part->call, r->calls++);
        bytes_puts(&r->text, "@");
        bytes_truncate(&r->arguments, 0);
    } else if (part->kind == PART_CALL_ARGUMENTS || part->kind == PART_CALL_END) {
        assert_true(in_call);
        assert_int_equal(part->call, r->calls - 1);
        bytes_append(&r->arguments, part->text.data, part->text.size);
    }
    bytes_append(&r->text, part->text.data, part->text.size);
    if (part->kind == PART_CALL_END) {
        check_object(&r->arguments);
        bytes_puts(&r->text, ";");
    }
    r->last = part->kind;
}

enum ending { ENDED, CUT_OFF, STILL_OPEN };

struct trial {
    struct reply_options options;
    enum ending ending;
};

/* Feeds `first` bytes, and then `step` at a time. The caller frees the result. */
static inline char *transcribe(const struct trial *t, struct span stream, size_t first, size_t step)
{
    struct record record = {.last = PART_ANSWER};
    struct reply *r;
    struct reply_delta delta;
    assert_int_equal(reply_new(&r, &t->options, NULL), 0);
    bytes_puts(&record.text, "");
    for (size_t at = 0, size = first; at < stream.size; at += size, size = step) {
        struct span piece = {stream.data + at, min_size(size, stream.size - at)};
        assert_int_equal(reply_feed(r, piece, &delta, NULL), 0);
        for (size_t i = 0; i < delta.count; i++)
            record_part(&record, &delta.parts[i]);
    }
    if (t->ending != STILL_OPEN) {
        assert_int_equal(reply_finish(r, t->ending == CUT_OFF, &delta, NULL), 0);
        for (size_t i = 0; i < delta.count; i++)
            record_part(&record, &delta.parts[i]);
    }
    bool open = record.last == PART_CALL_START || record.last == PART_CALL_ARGUMENTS;
    assert_true(t->ending == STILL_OPEN || reply_left_call_open(r) == open);
    reply_free(r);
    bytes_free(&record.arguments);
    return record.text.data;
}

static inline uint32_t next_random(uint32_t *state)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 12;
}

#endif
