#include "text/grammar/json_text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text/grammar/char_reader.h"

/* Both texts are known to be valid, so the marks between values need no checking. */
struct cursor {
    const char *at, *end;
};

static bool next_is(const struct cursor *c, const char *any_of)
{
    return c->at < c->end && *c->at && strchr(any_of, *c->at);
}

/* Moves to the next value or closing bracket, and returns whether there is one. */
static bool skip_marks(struct cursor *c)
{
    while (next_is(c, " \t\n,:"))
        c->at++;
    return c->at < c->end;
}

/* Strings */

enum { END_OF_STRING = -1, END_OF_TEXT = -2 };

static int32_t take_character(struct cursor *c)
{
    struct char_reader reader = {0};
    if (next_is(c, "\"")) {
        c->at++;
        return END_OF_STRING;
    }
    while (c->at < c->end) {
        uint32_t code = 0; /* Only \u0000 is invalid, which a constant may hold. */
        if (char_reader_feed(&reader, (uint8_t)*c->at++, false, &code) != CHAR_READ_PARTIAL)
            return (int32_t)code;
    }
    return END_OF_TEXT;
}

static enum likeness compare_strings(struct cursor *a, struct cursor *b)
{
    a->at++;
    b->at++;
    for (;;) {
        int32_t code = take_character(a);
        if (code == END_OF_TEXT)
            return LIKENESS_UNDECIDED;
        if (code != take_character(b))
            return LIKENESS_DIFFERENT;
        if (code == END_OF_STRING)
            return LIKENESS_SAME;
    }
}

/* Numbers and literals */

static struct span take_word(struct cursor *c)
{
    const char *start = c->at;
    while (c->at < c->end && !strchr(" \t\n,]}", *c->at))
        c->at++;
    return (struct span){start, (size_t)(c->at - start)};
}

/* strtod would depend on the locale. */
static double approximate(struct span number, bool *is_integer)
{
    double digits[2] = {0}, signs[2] = {1, 1}, places = 0; /* The second are the exponent's. */
    bool after_point = false, in_exponent = false;
    for (const char *c = number.data; c < number.data + number.size; c++) {
        after_point |= *c == '.';
        in_exponent |= *c == 'e' || *c == 'E';
        if (*c == '-')
            signs[in_exponent] = -1;
        if (*c >= '0' && *c <= '9') {
            digits[in_exponent] = digits[in_exponent] * 10 + (*c - '0');
            places += after_point && !in_exponent;
        }
    }
    *is_integer = !after_point && !in_exponent;
    return signs[0] * digits[0] * pow(10, signs[1] * digits[1] - places);
}

static enum likeness compare_numbers(struct cursor *a, struct cursor *b)
{
    struct span first = take_word(a), second = take_word(b);
    if (a->at == a->end)
        return LIKENESS_UNDECIDED;
    bool integers[2];
    double x = approximate(first, &integers[0]), y = approximate(second, &integers[1]);
    bool same = integers[0] && integers[1]
                    ? first.size == second.size && !memcmp(first.data, second.data, first.size)
                    : fabs(x - y) <= 4e-15 * fabs(x);
    return same ? LIKENESS_SAME : LIKENESS_DIFFERENT;
}

/* Arrays and objects */

static enum likeness compare(struct cursor *a, struct cursor *b);

static void skip_value(struct cursor *c)
{
    for (size_t depth = 0; skip_marks(c);) {
        if (next_is(c, "[{]}")) {
            depth = next_is(c, "[{") ? depth + 1 : depth - 1;
            c->at++;
        } else if (next_is(c, "\"")) {
            for (c->at++; take_character(c) >= 0;) {
            }
        } else {
            take_word(c);
        }
        if (!depth)
            return;
    }
}

static enum likeness compare_arrays(struct cursor *a, struct cursor *b)
{
    for (a->at++, b->at++; skip_marks(a) && skip_marks(b);) {
        if (*a->at == ']' || *b->at == ']')
            return *a->at++ == *b->at++ ? LIKENESS_SAME : LIKENESS_DIFFERENT;
        enum likeness likeness = compare(a, b);
        if (likeness != LIKENESS_SAME)
            return likeness;
    }
    return LIKENESS_UNDECIDED;
}

/* Compares the member at `a` with the one of that key among those from `members` on. */
static enum likeness compare_member(struct cursor *a, struct cursor members)
{
    while (skip_marks(&members) && *members.at != '}') {
        struct cursor key = *a, other = members;
        enum likeness likeness = compare(&key, &other);
        if (likeness != LIKENESS_DIFFERENT) {
            *a = key;
            return likeness == LIKENESS_SAME ? compare(a, &other) : likeness;
        }
        skip_value(&members);
        skip_value(&members);
    }
    return LIKENESS_DIFFERENT;
}

/* No key comes twice, so the objects are the same if each member is found and none is left. */
static enum likeness compare_objects(struct cursor *a, struct cursor *b)
{
    a->at++;
    b->at++;
    for (struct cursor members = *b; skip_marks(a) && skip_marks(b);) {
        if (*a->at == '}' || *b->at == '}')
            return *a->at++ == *b->at++ ? LIKENESS_SAME : LIKENESS_DIFFERENT;
        enum likeness likeness = compare_member(a, members);
        if (likeness != LIKENESS_SAME)
            return likeness;
        skip_value(b);
        skip_value(b);
    }
    return LIKENESS_UNDECIDED;
}

/* If the values are the same, both cursors are left after them. */
static enum likeness compare(struct cursor *a, struct cursor *b)
{
    if (!skip_marks(a) || !skip_marks(b))
        return LIKENESS_UNDECIDED;
    if (next_is(a, "-0123456789") && next_is(b, "-0123456789"))
        return compare_numbers(a, b);
    if (*a->at != *b->at)
        return LIKENESS_DIFFERENT;
    if (*a->at == '"')
        return compare_strings(a, b);
    if (*a->at == '[')
        return compare_arrays(a, b);
    if (*a->at == '{')
        return compare_objects(a, b);
    take_word(a); /* The first letter tells true, false and null apart. */
    take_word(b);
    return LIKENESS_SAME;
}

enum likeness json_text_compare(struct span start, struct span whole)
{
    return compare(&(struct cursor){start.data, start.data + start.size},
                   &(struct cursor){whole.data, whole.data + whole.size});
}
