/* A tokenizer of every byte, ChatML's tokens and a few pieces of JSON and of tool calls. */
#ifndef TRIT_TESTS_FUZZ_VOCABULARY_H
#define TRIT_TESTS_FUZZ_VOCABULARY_H

#include "fuzz.h"

#include "text/tokenizer_parts.h"

/* A byte's id is its value. */
enum { VOCABULARY_STOP = 256 };

static inline int vocabulary_read(struct tokenizer *t, const void *source, struct trit_error *err)
{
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
        "},",
        "}}",
        "]]",
        "[[",
        "true",
        "null",
        "ab",
        "abab",
        "a\"",
        "12",
        "00",
        "-1",
        ".5",
        "e-",
        "é",
        "яя",
        "一",
        "😀",
        "\xf0\x9f",
        "\x98\x80",
        "a\xc3",
        "\xa9\"",
        "</",
        ">\n",
        "<parameter=",
        "\n</parameter>\n",
        "</function>",
        "a longer run of text",
    };
    (void)source;
    int rc = bpe_init(&t->bpe, VOCABULARY_STOP + 2 + COUNT_OF(PIECES), 0, err);
    for (int byte = 0; byte < 256; byte++)
        rc |= bpe_add_token(&t->bpe, (struct span){&(char){(char)byte}, 1}, TOKEN_ADDED, err);
    rc |= bpe_add_token(&t->bpe, span_of("<|im_end|>"), TOKEN_CONTROL, err);
    rc |= bpe_add_token(&t->bpe, span_of("<|im_start|>"), TOKEN_CONTROL, err);
    for (size_t i = 0; i < COUNT_OF(PIECES); i++)
        rc |= bpe_add_token(&t->bpe, span_of(PIECES[i]), TOKEN_ADDED, err);
    bpe_index_tokens(&t->bpe);
    t->eos = VOCABULARY_STOP;
    return rc;
}

#endif
