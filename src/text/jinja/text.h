/* Strings that remember which of their bytes came from the user. They are valid UTF-8, and their
 * bytes never change, so a part of a string is a view of it. Offsets count bytes. */
#ifndef TRIT_TEXT_JINJA_TEXT_H
#define TRIT_TEXT_JINJA_TEXT_H

#include <string.h>

#include "text/jinja/vm.h"

#define TEXT_NOT_FOUND SIZE_MAX

struct text {
    const char *data;     /* never NULL */
    const uint8_t *marks; /* 1 for each of the user's bytes; NULL if there are none */
    size_t size;
    struct text_buffer *buffer; /* if not NULL, it may have room to grow into */
};

/* The template's own text, not copied. */
struct text text_of(const char *string);
struct text text_of_span(struct span span);
struct text text_part(struct text text, size_t start, size_t end);

static inline struct span text_span(struct text text)
{
    return (struct span){text.data, text.size};
}

static inline bool spans_equal(struct span a, struct span b)
{
    return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

static inline bool text_is_foreign_at(struct text text, size_t at)
{
    return text.marks && text.marks[at];
}

bool text_has_foreign(struct vm *vm, struct text text);

/* Other copies of *text stay as they are. Building a string piece by piece, from either end, takes
 * linear time and memory. */
void text_append(struct vm *vm, struct text *text, struct text tail);
/* These copy what they are given, and mark it if it is `foreign`. */
void text_put_span(struct vm *vm, struct text *text, struct span span, bool foreign);
void text_put(struct vm *vm, struct text *text, const char *string, bool foreign);
void text_put_char(struct vm *vm, struct text *text, int32_t c, bool foreign);
struct text text_repeat(struct vm *vm, struct text text, int64_t times);

/* The character at *at, which moves past it; the one before *at, which moves back to it. */
int32_t text_next(struct text text, size_t *at);
int32_t text_previous(struct text text, size_t *at);
/* In characters. */
size_t text_length(struct vm *vm, struct text text);
/* The offset of a character, or the size if there are not so many. */
size_t text_offset(struct vm *vm, struct text text, size_t index);
size_t text_find(struct vm *vm, struct text text, size_t from, struct text needle);
bool text_has_at(struct text text, size_t at, struct text part);

/* As Python's str.isspace, which is not quite Unicode's White_Space. */
bool char_is_space(int32_t c);

enum text_side { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 };
/* Removes any of `chars`, or white space if that is NULL. */
struct text text_strip(struct vm *vm, struct text text, const struct text *chars,
                       enum text_side side);
/* At most `count` times, unless that is negative. */
struct text text_replace(struct vm *vm, struct text text, struct text old, struct text new,
                         int64_t count);

enum text_case { CASE_LOWER, CASE_UPPER, CASE_CAPITALIZE, CASE_TITLE };
/* As the methods of Python's str. */
struct text text_change_case(struct vm *vm, struct text text, enum text_case how);

#endif
