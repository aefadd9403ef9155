/* A byte-level vocabulary, its merges, and the merging of one piece of text. */
#ifndef TRIT_TEXT_TOKENIZER_BPE_H
#define TRIT_TEXT_TOKENIZER_BPE_H

#include "text/tokenizer/tokenizer.h"

enum { BPE_LIMIT = 1 << 22 }; /* of tokens, and of merges */

enum token_kind {
    TOKEN_FILLER,  /* has no text */
    TOKEN_NORMAL,  /* the only kind that merging yields */
    TOKEN_ADDED,   /* matched whole, if at all */
    TOKEN_CONTROL, /* the same, but never in users' text */
};

struct merge {
    int32_t left, right, result;
};

/* Open addressing. A slot is 0, or an index plus one under a tag: a few bits of the hash, which
 * save most of the cache misses of comparing keys. */
struct index_table {
    uint32_t *slots;
    size_t mask;
};

/* Starts zeroed. Built by the calls below, in their order: tokens by id, merges by rank. */
struct bpe {
    struct bytes text; /* of all tokens, end to end */
    uint32_t *offsets; /* into it: n_tokens + 1 */
    uint8_t *kinds;
    struct merge *merges;
    size_t n_tokens, n_merges;
    struct index_table by_text, by_pair;
    int32_t byte_ids[256]; /* -1 for a byte that has no token */
    bool ignore_merges;    /* a piece that is itself a token is not merged */
};

int bpe_init(struct bpe *b, size_t n_tokens, size_t n_merges, struct trit_error *err);
/* Normal tokens and merges come as files spell them, with one code point for each byte. */
int bpe_add_token(struct bpe *b, struct span text, enum token_kind kind, struct trit_error *err);
/* Tells whether every byte has a token. */
bool bpe_index_tokens(struct bpe *b);
int bpe_add_merge(struct bpe *b, struct span left, struct span right, struct trit_error *err);
/* The same, from "left right". */
int bpe_add_merge_line(struct bpe *b, struct span line, struct trit_error *err);
void bpe_index_merges(struct bpe *b);
void bpe_free(struct bpe *b);

struct span bpe_text(const struct bpe *b, int32_t id);
/* The token with these bytes, a normal one if there are several, or -1. */
int32_t bpe_find(const struct bpe *b, struct span text);

/* Working memory that one piece leaves for the next. Starts zeroed. */
struct bpe_scratch {
    struct symbol *symbols;
    uint64_t *heap;
    size_t capacity, heap_size;
};

/* Appends the ids of a piece shorter than 4 GiB, in n log n time. Bytes that have no token are
 * dropped, as Hugging Face's tokenizers drops them. */
int bpe_encode(const struct bpe *b, struct span piece, struct bpe_scratch *scratch,
               struct token_list *out, struct trit_error *err);
void bpe_scratch_free(struct bpe_scratch *scratch);

#endif
