/* From source to tokens. Comments and white space control end here. */
#ifndef TRIT_TEXT_JINJA_LEXER_H
#define TRIT_TEXT_JINJA_LEXER_H

#include "text/jinja/value.h"

enum lexeme_kind {
    LEXEME_END,
    LEXEME_TEXT,
    LEXEME_OUTPUT_OPEN, /* {{ */
    LEXEME_OUTPUT_CLOSE,
    LEXEME_TAG_OPEN, /* {% */
    LEXEME_TAG_CLOSE,
    LEXEME_NAME,
    LEXEME_SYMBOL,
    LEXEME_LITERAL,
};

struct lexeme {
    enum lexeme_kind kind;
    size_t line;
    struct span spelling;
    struct value value;  /* of a literal */
    struct lexeme *next; /* the end is its own successor */
};

/* The result does not point into `source`. */
const struct lexeme *jinja_lex(struct vm *vm, struct span source);

/* Each reads the literal that starts at *at, and moves past it. */
struct value literal_string(struct vm *vm, struct text source, size_t *at);
struct value literal_number(struct vm *vm, struct text source, size_t *at);

#endif
