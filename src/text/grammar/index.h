/* A vocabulary, arranged for masking.
 *
 * Most tokens are plain: whole characters, none of which is a control character, a quote, a
 * backslash, '<', '>' or '='. Such a token cannot end a string or a tag, so in free text only its
 * length matters, and just the few other tokens need to be run through the grammar. */
#ifndef TRIT_TEXT_GRAMMAR_INDEX_H
#define TRIT_TEXT_GRAMMAR_INDEX_H

#include "text/grammar/grammar.h"

enum {
    TOKEN_MAX_SIZE = 254, /* A longer token is never allowed. */
    NOT_PLAIN = 255,
    MASK_BLOCK = 64, /* Arrays by token have whole blocks, and room past the last token. */
};

struct trie_node {
    unsigned byte : 8;
    unsigned token : 24; /* This token ends here. If none does, it is the one past the last. */
    unsigned depth : 8;  /* This many bytes precede this one. */
    unsigned after : 24; /* This is the first node that is not below this one. */
};

/* In depth-first order. */
struct trie {
    struct trie_node *nodes;
    size_t count;
};

struct token_index {
    const struct tokenizer *tokenizer;
    size_t n_tokens, n_padded;
    struct trie plain, other;
    uint8_t *lengths; /* Each token has its number of characters here, or NOT_PLAIN. */
    struct token_list stops;
};

/* The bytes of a token that may be part of an answer; empty for any other. */
struct span token_index_text(const struct token_index *index, int32_t token);

#endif
