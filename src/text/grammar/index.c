#include "text/grammar/index.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

enum { FIELD_LIMIT = 1 << 24 }; /* A node's fields are below this. */

struct entry {
    struct span text;
    int32_t token;
};

struct span token_index_text(const struct token_index *index, int32_t token)
{
    const struct tokenizer *t = index->tokenizer;
    struct span text = tokenizer_text(t, token);
    if ((size_t)token >= index->n_tokens || text.size > TOKEN_MAX_SIZE ||
        tokenizer_is_control(t, token) || tokenizer_is_stop(t, token))
        text.size = 0;
    return text;
}

static uint8_t plain_length(struct span text)
{
    uint8_t length = 0;
    for (size_t i = 0; i < text.size; i++) {
        if ((uint8_t)text.data[i] < ' ' || strchr("\"\\<>=", text.data[i]))
            return NOT_PLAIN;
        length += !utf8_continues(text.data[i]);
    }
    return length && utf8_valid_prefix(text) == text.size ? length : NOT_PLAIN;
}

static int by_text(const void *a, const void *b)
{
    struct span x = ((const struct entry *)a)->text, y = ((const struct entry *)b)->text;
    int order = memcmp(x.data, y.data, min_size(x.size, y.size));
    return order ? order : (int)x.size - (int)y.size;
}

/* The nodes that an entry shares with the one before. Its last is its own, even for equal texts. */
static size_t shared_nodes(const struct entry *entries, size_t i)
{
    struct span text = entries[i].text, before = i ? entries[i - 1].text : (struct span){0};
    size_t size = 0;
    while (size + 1 < text.size && size < before.size && text.data[size] == before.data[size])
        size++;
    return size;
}

static void fill_trie(struct trie *trie, const struct entry *entries, size_t count, size_t no_token)
{
    size_t path[TOKEN_MAX_SIZE], depth = 0, n_nodes = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t shared = shared_nodes(entries, i); depth > shared;)
            trie->nodes[path[--depth]].after = n_nodes;
        for (struct span text = entries[i].text; depth < text.size; depth++) {
            path[depth] = n_nodes;
            trie->nodes[n_nodes++] =
                (struct trie_node){(uint8_t)text.data[depth], no_token, depth, trie->count};
        }
        trie->nodes[n_nodes - 1].token = (unsigned)entries[i].token;
    }
}

/* `entries` is scratch for one entry a token. */
static int build_trie(struct token_index *index, bool plain, struct entry *entries,
                      struct trit_error *err)
{
    struct trie *trie = plain ? &index->plain : &index->other;
    size_t count = 0;
    for (int32_t token = 0; (size_t)token < index->n_tokens; token++) {
        struct span text = token_index_text(index, token);
        if (text.size && (index->lengths[token] != NOT_PLAIN) == plain)
            entries[count++] = (struct entry){text, token};
    }
    qsort(entries, count, sizeof *entries, by_text);
    for (size_t i = 0; i < count; i++)
        trie->count += entries[i].text.size - shared_nodes(entries, i);
    if (trie->count >= FIELD_LIMIT || index->n_tokens >= FIELD_LIMIT)
        return fail(err, TRIT_E_UNSUPPORTED, "the vocabulary is too large to constrain");
    trie->nodes = calloc(trie->count + 1, sizeof *trie->nodes);
    if (!trie->nodes)
        return fail_nomem(err);
    fill_trie(trie, entries, count, index->n_tokens);
    return 0;
}

static int classify(struct token_index *index, struct trit_error *err)
{
    memset(index->lengths, NOT_PLAIN, index->n_padded);
    int rc = 0;
    for (int32_t token = 0; !rc && (size_t)token < index->n_tokens; token++) {
        index->lengths[token] = plain_length(token_index_text(index, token));
        if (tokenizer_is_stop(index->tokenizer, token))
            rc = token_list_push(&index->stops, token, err);
    }
    return rc;
}

int token_index_new(struct token_index **out, const struct tokenizer *tokenizer, size_t n_logits,
                    struct trit_error *err)
{
    struct token_index *index = calloc(1, sizeof *index);
    if (!index)
        return fail_nomem(err);
    index->tokenizer = tokenizer;
    index->n_tokens = n_logits;
    index->n_padded = round_up(n_logits + 1, MASK_BLOCK);
    index->lengths = malloc(index->n_padded);
    struct entry *entries = calloc(index->n_padded, sizeof *entries);

    int rc = index->lengths && entries ? classify(index, err) : fail_nomem(err);
    if (!rc)
        rc = build_trie(index, true, entries, err);
    if (!rc)
        rc = build_trie(index, false, entries, err);
    free(entries);
    if (rc) {
        token_index_free(index);
        return rc;
    }
    *out = index;
    return 0;
}

void token_index_free(struct token_index *index)
{
    if (!index)
        return;
    free(index->plain.nodes);
    free(index->other.nodes);
    free(index->lengths);
    free(index->stops.ids);
    free(index);
}
