/* What a grammar is made of. A shape is a choice among rules, and a rule may hold further shapes,
 * its own included. */
#ifndef TRIT_TEXT_GRAMMAR_RULES_H
#define TRIT_TEXT_GRAMMAR_RULES_H

#include "text/grammar/automaton.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/range.h"
#include "text/tags.h"

enum {
    GRAMMAR_MAX_DEPTH = 64, /* An answer's arrays and objects nest at most this deep. */
    /* It bounds a shape's rules, and the ways to read the text so far. */
    GRAMMAR_MAX_READINGS = 256,
    HEIGHT_NEVER = GRAMMAR_MAX_DEPTH + 1,
};
#define UNBOUNDED (UINT32_MAX - 1) /* As a maximum count, it means that there is none. */

#define XML_KEY_CLOSE ">\n"
#define XML_VALUE_CLOSE "\n</parameter>\n"

/* A height is the least nesting that a value needs, or HEIGHT_NEVER if there is no such value. */
struct shape {
    struct rule *rules;
    unsigned height;
};

/* A fixed text: a constant, a key with its delimiters, or a piece of a call. */
struct word {
    struct span text;
    const struct shape *then; /* This follows the word. Only a key must have one. */

    uint64_t hash; /* A key has the hash of its code points here. */
    bool required;
    uint32_t rank; /* A required key has its place among those here. */
};

struct words {
    struct word *items; /* They are sorted by text, once finished. */
    size_t count;
};

struct string_rule {
    uint32_t min, max;                 /* These count code points. */
    const struct automaton *automaton; /* It may be NULL. It enforces `min` too, unless `open`. */
    bool open;                         /* Only its length can keep out a plain token (index.h). */
    bool raw;                          /* The string has no quotes and no escapes. */
};

struct array_rule {
    const struct shape **items; /* The last stands for all further items. */
    size_t n_items;
    uint32_t min, max;
    bool unique; /* No two items are equal. There are at least `min` that differ. */
};

/* Keys that are not listed, but must be strings of a shape. */
struct named_keys {
    const struct shape *names, *values;
    size_t n_names; /* There are at least so many that are not listed. */
};

struct object_rule {
    struct words keys;
    const struct shape *extra; /* Other keys have such values, if those keys may have any name. */
    struct named_keys *named;  /* There are none beside `extra`, and no name is in two of them. */
    uint32_t n_named, n_required;
    uint32_t min, max; /* These count all keys together. */
    bool ordered;      /* The required keys come in order of rank. */
};

/* It may end before its last item only if it repeats: that item is then the separator. */
struct sequence_rule {
    const struct shape *items[3];
    size_t count;
    bool repeats;
};

enum rule_kind {
    RULE_WORDS,
    RULE_STRING,
    RULE_NUMBER,
    RULE_ARRAY,
    RULE_OBJECT,
    RULE_PARAMETERS, /* It is an object in the XML-parameter format. */
    RULE_SEQUENCE,
};

struct rule {
    enum rule_kind kind;
    unsigned height;
    struct rule *next; /* This is the next rule of its shape. */
    union {
        struct words words;
        struct string_rule string;
        struct range number;
        struct array_rule array;
        struct object_rule object;
        struct sequence_rule sequence;
    };
};

/* Exactly one of `start` and `gbnf` is set. */
struct grammar {
    struct arena arena; /* It holds all that the two lead to. */
    const struct rule *start;
    const struct gbnf *gbnf;
    bool has_patterns;
    struct bytes warning;
};

static inline const struct shape *array_item(const struct array_rule *array, size_t index)
{
    return array->items[min_size(index, array->n_items - 1)];
}

/* Adds a rule of height 0 to a shape. */
struct rule *shape_add(struct builder *b, struct shape *shape, enum rule_kind kind);
/* Lowers the heights of a shape and its rules to what the shapes within now allow. Returns whether
 * any changed. */
bool shape_measure(struct builder *b, struct shape *shape);

/* The text must outlive the grammar. The result is valid until the next word is added. */
struct word *words_add(struct builder *b, struct words *words, struct span text);
/* Sorts the words, drops repeats, and moves them out of scratch memory. */
void words_finish(struct builder *b, struct words *words);
/* Returns the finished word with this text, or NULL. */
struct word *words_find(const struct words *words, struct span text);

#endif
