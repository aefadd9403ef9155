/* A small vocabulary for constrained decoding, to be read by tokenizer_build. */
#ifndef TRIT_TESTS_VOCABULARY_H
#define TRIT_TESTS_VOCABULARY_H

#include "text/tokenizer/tokenizer_parts.h"

/* Every byte, two control tokens, a filler, and then these. */
enum { STOP = 256, CONTROL, FILLER, FIRST_PIECE };
static const char *const PIECES[] = {
    "<tool_call>",
    "</tool_call>",
    "{\"",
    "\":",
    "\": \"",
    "\",",
    "\"}",
    "\"]",
    "\"\"",
    "\\n",
    "\\u",
    "\\ud83d",
    "\\u00",
    "\n\n",
    "\n  ",
    "  ",
    "},",
    "}}",
    "]]",
    "[[",
    "[]",
    "true",
    "null",
    "ab",
    "ab",
    "abc",
    "abab",
    "a\"",
    "12",
    "00",
    "-1",
    ".5",
    "e-",
    "é",
    "я",
    "яя",
    "一",
    "😀",
    "😁",
    "\xf0\x9f",
    "\x98\x80",
    "\xe4\xb8",
    "a\xc3",
    "\xa9\"",
    "</",
    "parameter",
    "parameter>",
    ">\n",
    "<parameter=",
    "\n</parameter>\n",
    "</function>",
    "=a",
    "a longer run of text",
};
enum { N_TOKENS = FIRST_PIECE + COUNT_OF(PIECES) };

static inline int read_vocabulary(struct tokenizer *t, const void *source, struct trit_error *error)
{
    (void)source;
    int rc = bpe_init(&t->bpe, N_TOKENS, 0, error);
    for (int byte = 0; byte < 256; byte++)
        rc |= bpe_add_token(&t->bpe, (struct span){&(char){(char)byte}, 1}, TOKEN_ADDED, error);
    rc |= bpe_add_token(&t->bpe, span_of("<|im_end|>"), TOKEN_CONTROL, error);
    rc |= bpe_add_token(&t->bpe, span_of("<|im_start|>"), TOKEN_CONTROL, error);
    rc |= bpe_add_token(&t->bpe, span_of(""), TOKEN_FILLER, error);
    for (size_t i = 0; i < COUNT_OF(PIECES); i++)
        rc |= bpe_add_token(&t->bpe, span_of(PIECES[i]), TOKEN_ADDED, error);
    bpe_index_tokens(&t->bpe);
    t->eos = STOP;
    return rc;
}

#endif
