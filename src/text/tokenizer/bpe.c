#include "text/tokenizer/bpe.h"

#include <stdlib.h>
#include <string.h>

#define NONE UINT32_MAX
#define INDEX_MASK (2U * BPE_LIMIT - 1)
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

enum { AHEAD = 16 }; /* filling a table is all cache misses: fetch slots this many entries early */

/* Lookups */

static bool table_init(struct index_table *table, size_t count)
{
    size_t size = 2;
    while (size < 2 * count)
        size *= 2;
    *table = (struct index_table){calloc(size, sizeof *table->slots), size - 1};
    return table->slots;
}

struct span bpe_text(const struct bpe *b, int32_t id)
{
    return (struct span){b->text.data + b->offsets[id], b->offsets[id + 1] - b->offsets[id]};
}

static bool has_text(const struct bpe *b, int32_t id, struct span text)
{
    struct span own = bpe_text(b, id);
    return own.size == text.size && !memcmp(own.data, text.data, text.size);
}

/* A search that has ended at the wanted entry, or at the empty slot where it belongs. */
struct probe {
    uint32_t *slot;
    uint32_t tag;
};

static int32_t index_in(uint32_t slot)
{
    return (int32_t)(slot & INDEX_MASK) - 1;
}

static void probe_store(struct probe p, size_t index)
{
    *p.slot = p.tag | (uint32_t)(index + 1);
}

static uint32_t *slot_at(const struct index_table *table, uint64_t hash, size_t step)
{
    return &table->slots[((hash >> 40) + step) & table->mask];
}

/* The next slot from *at on that is empty or has the hash's tag. */
static struct probe probe_next(const struct index_table *table, uint64_t hash, size_t *at)
{
    struct probe p = {.tag = (uint32_t)(hash >> 8) & ~INDEX_MASK};
    do
        p.slot = slot_at(table, hash, (*at)++);
    while (*p.slot && (*p.slot & ~INDEX_MASK) != p.tag);
    return p;
}

static uint64_t hash_text(struct span text)
{
    uint64_t hash = text.size;
    for (size_t i = 0; i < text.size; i++)
        hash = ((hash << 5 | hash >> 59) ^ (uint8_t)text.data[i]) * GOLDEN;
    return hash;
}

static uint64_t hash_pair(int32_t left, int32_t right)
{
    return ((uint64_t)left * GOLDEN >> 7 ^ (uint64_t)right) * GOLDEN;
}

static struct probe probe_text(const struct bpe *b, struct span text)
{
    uint64_t hash = hash_text(text);
    for (size_t at = 0;;) {
        struct probe p = probe_next(&b->by_text, hash, &at);
        if (!*p.slot || has_text(b, index_in(*p.slot), text))
            return p;
    }
}

static struct probe probe_pair(const struct bpe *b, int32_t left, int32_t right)
{
    uint64_t hash = hash_pair(left, right);
    for (size_t at = 0;;) {
        struct probe p = probe_next(&b->by_pair, hash, &at);
        int32_t rank = index_in(*p.slot);
        if (rank < 0 || (b->merges[rank].left == left && b->merges[rank].right == right))
            return p;
    }
}

int32_t bpe_find(const struct bpe *b, struct span text)
{
    return index_in(*probe_text(b, text).slot);
}

static int32_t find_normal(const struct bpe *b, struct span text)
{
    int32_t id = bpe_find(b, text);
    return id >= 0 && b->kinds[id] == TOKEN_NORMAL ? id : -1;
}

/* Building */

/* Visible bytes are spelled as themselves, and the other 68, in order, as U+0100 onward. */
static int spelled_byte(unsigned code)
{
    if (code < 256)
        return code > ' ' && (code < 127 || code > 160) && code != 173 ? (int)code : -1;
    int n = (int)code - 256;
    return n <= ' ' ? n : n < 67 ? n - 33 + 127 : n == 67 ? 173 : -1;
}

/* Appends the bytes that `spelling` stands for. If it is no spelling, appends it as it is and
 * returns false. */
static bool append_unspelled(struct bytes *out, struct span spelling)
{
    size_t start = out->size, end = start;
    bytes_append(out, spelling.data, spelling.size);
    if (out->failed)
        return false;
    const uint8_t *p = (const uint8_t *)spelling.data;
    for (size_t i = 0; i < spelling.size; i++) {
        int byte = p[i] < 0x80 ? spelled_byte(p[i]) : -1;
        if (p[i] >= 0xc2 && p[i] <= 0xc5 && i + 1 < spelling.size && p[i + 1] >> 6 == 2) {
            byte = spelled_byte((p[i] & 0x1fU) << 6 | (p[i + 1] & 0x3fU));
            i++;
        }
        if (byte < 0) {
            memcpy(out->data + start, spelling.data, spelling.size);
            return false;
        }
        out->data[end++] = (char)byte;
    }
    bytes_truncate(out, end);
    return true;
}

int bpe_init(struct bpe *b, size_t n_tokens, size_t n_merges, struct trit_error *err)
{
    if (!n_tokens)
        return fail(err, TRIT_E_FORMAT, "damaged tokenizer: it has no tokens");
    if (n_tokens > BPE_LIMIT || n_merges > BPE_LIMIT)
        return fail(err, TRIT_E_UNSUPPORTED, "the tokenizer has more than %d tokens or merges",
                    BPE_LIMIT);
    b->offsets = calloc(n_tokens + 1, sizeof *b->offsets);
    b->kinds = malloc(n_tokens);
    b->merges = calloc(n_merges + 1, sizeof *b->merges);
    bytes_puts(&b->text, "");
    if (!b->offsets || !b->kinds || !b->merges || b->text.failed ||
        !table_init(&b->by_text, n_tokens) || !table_init(&b->by_pair, n_merges))
        return fail_nomem(err);
    return 0;
}

int bpe_add_token(struct bpe *b, struct span text, enum token_kind kind, struct trit_error *err)
{
    if (!text.size)
        kind = TOKEN_FILLER;
    else if (kind == TOKEN_ADDED || kind == TOKEN_CONTROL)
        bytes_append(&b->text, text.data, text.size);
    else if (kind == TOKEN_NORMAL && !append_unspelled(&b->text, text))
        kind = TOKEN_ADDED; /* it can be printed, but no text leads to it */
    if (b->text.failed)
        return fail_nomem(err);

    size_t id = b->n_tokens++;
    b->kinds[id] = (uint8_t)kind;
    b->offsets[id + 1] = (uint32_t)b->text.size;
    return 0;
}

bool bpe_index_tokens(struct bpe *b)
{
    for (int32_t id = 0; (size_t)id < b->n_tokens; id++) {
        if ((size_t)id + AHEAD < b->n_tokens)
            __builtin_prefetch(slot_at(&b->by_text, hash_text(bpe_text(b, id + AHEAD)), 0));
        if (b->kinds[id] == TOKEN_FILLER)
            continue;
        struct probe p = probe_text(b, bpe_text(b, id));
        if (!*p.slot ||
            (b->kinds[id] == TOKEN_NORMAL && b->kinds[index_in(*p.slot)] != TOKEN_NORMAL))
            probe_store(p, (size_t)id);
    }
    bool complete = true;
    for (size_t i = 0; i < COUNT_OF(b->byte_ids); i++) {
        char byte = (char)i;
        b->byte_ids[i] = find_normal(b, (struct span){&byte, 1});
        complete &= b->byte_ids[i] >= 0;
    }
    return complete;
}

/* Training numbers the tokens in the order of the merges that make them, so try that first. */
static int32_t find_result(const struct bpe *b, struct span text)
{
    int32_t last = b->n_merges ? b->merges[b->n_merges - 1].result : 0;
    for (int32_t id = last; id <= last + 1 && (size_t)id < b->n_tokens; id++)
        if (b->kinds[id] == TOKEN_NORMAL && has_text(b, id, text))
            return id;
    return bpe_find(b, text);
}

static int quoted_size(struct span text)
{
    return (int)min_size(text.size, 64);
}

int bpe_add_merge(struct bpe *b, struct span left, struct span right, struct trit_error *err)
{
    /* The space after the last token serves as scratch. */
    size_t start = b->text.size;
    append_unspelled(&b->text, left);
    size_t middle = b->text.size;
    append_unspelled(&b->text, right);
    if (b->text.failed)
        return fail_nomem(err);
    struct merge m = {
        bpe_find(b, (struct span){b->text.data + start, middle - start}),
        bpe_find(b, (struct span){b->text.data + middle, b->text.size - middle}),
        find_result(b, (struct span){b->text.data + start, b->text.size - start}),
    };
    bytes_truncate(&b->text, start);
    if (m.left < 0 || m.right < 0 || m.result < 0)
        return fail(err, TRIT_E_FORMAT,
                    "damaged tokenizer: the merge \"%.*s %.*s\" needs a token that it lacks",
                    quoted_size(left), left.data, quoted_size(right), right.data);
    if (b->kinds[m.result] == TOKEN_NORMAL)
        b->merges[b->n_merges++] = m;
    return 0;
}

int bpe_add_merge_line(struct bpe *b, struct span line, struct trit_error *err)
{
    const char *space = memchr(line.data, ' ', line.size);
    if (!space)
        return fail(err, TRIT_E_FORMAT, "damaged tokenizer: the merge \"%.*s\" is not a pair",
                    quoted_size(line), line.data);
    size_t size = (size_t)(space - line.data);
    return bpe_add_merge(b, (struct span){line.data, size},
                         (struct span){space + 1, line.size - size - 1}, err);
}

void bpe_index_merges(struct bpe *b)
{
    for (size_t rank = 0; rank < b->n_merges; rank++) {
        const struct merge *later = &b->merges[min_size(rank + AHEAD, b->n_merges)];
        __builtin_prefetch(slot_at(&b->by_pair, hash_pair(later->left, later->right), 0));
        probe_store(probe_pair(b, b->merges[rank].left, b->merges[rank].right), rank);
    }
}

void bpe_free(struct bpe *b)
{
    bytes_free(&b->text);
    free(b->offsets);
    free(b->kinds);
    free(b->merges);
    free(b->by_text.slots);
    free(b->by_pair.slots);
    *b = (struct bpe){0};
}

/* Merging. The piece is a linked list of symbols, and a heap holds the merges that were possible
 * at some time, as (rank, left symbol): so the lowest rank comes first, and leftmost on a tie. */

struct symbol {
    int32_t id;
    uint32_t rank; /* of merging with the next symbol */
    uint32_t previous, next;
};

static void heap_push(struct bpe_scratch *s, uint64_t key)
{
    size_t at = s->heap_size++;
    for (; at && s->heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        s->heap[at] = s->heap[(at - 1) / 2];
    s->heap[at] = key;
}

static uint64_t heap_pop(struct bpe_scratch *s)
{
    uint64_t first = s->heap[0], last = s->heap[--s->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < s->heap_size; at = child, child = 2 * at + 1) {
        child += child + 1 < s->heap_size && s->heap[child + 1] < s->heap[child];
        if (last <= s->heap[child])
            break;
        s->heap[at] = s->heap[child];
    }
    s->heap[at] = last;
    return first;
}

static void offer_merge(const struct bpe *b, struct bpe_scratch *s, uint32_t at)
{
    struct symbol *left = &s->symbols[at];
    left->rank = NONE;
    if (left->next != NONE)
        left->rank = (uint32_t)index_in(*probe_pair(b, left->id, s->symbols[left->next].id).slot);
    if (left->rank != NONE)
        heap_push(s, (uint64_t)left->rank << 32 | at);
}

static void merge_all(const struct bpe *b, struct bpe_scratch *s)
{
    while (s->heap_size) {
        uint64_t key = heap_pop(s);
        uint32_t at = (uint32_t)key;
        struct symbol *left = &s->symbols[at];
        if (left->rank != key >> 32)
            continue; /* one of the two has merged with something else since */
        struct symbol *right = &s->symbols[left->next];
        left->id = b->merges[left->rank].result;
        left->next = right->next;
        right->rank = NONE;
        if (left->next != NONE)
            s->symbols[left->next].previous = at;
        offer_merge(b, s, at);
        if (left->previous != NONE)
            offer_merge(b, s, left->previous);
    }
}

static bool scratch_reserve(struct bpe_scratch *s, size_t size)
{
    if (size <= s->capacity)
        return true;
    size = max_size(size, 2 * s->capacity);
    bpe_scratch_free(s);
    s->symbols = calloc(size, sizeof *s->symbols);
    s->heap = calloc(size, 2 * sizeof *s->heap); /* a merge pops one entry and pushes two */
    s->capacity = s->symbols && s->heap ? size : 0;
    return s->capacity;
}

int bpe_encode(const struct bpe *b, struct span piece, struct bpe_scratch *scratch,
               struct token_list *out, struct trit_error *err)
{
    int32_t whole = b->ignore_merges ? find_normal(b, piece) : -1;
    if (whole >= 0)
        return token_list_push(out, whole, err);
    if (!scratch_reserve(scratch, piece.size))
        return fail_nomem(err);

    uint32_t count = 0;
    for (size_t i = 0; i < piece.size; i++) {
        int32_t id = b->byte_ids[(uint8_t)piece.data[i]];
        if (id >= 0) {
            scratch->symbols[count] =
                (struct symbol){id, NONE, count ? count - 1 : NONE, count + 1};
            count++;
        }
    }
    if (!count)
        return 0;
    scratch->symbols[count - 1].next = NONE;
    for (uint32_t at = 0; at < count; at++)
        offer_merge(b, scratch, at);
    merge_all(b, scratch);

    int rc = 0;
    for (uint32_t at = 0; !rc && at != NONE; at = scratch->symbols[at].next)
        rc = token_list_push(out, scratch->symbols[at].id, err);
    return rc;
}

void bpe_scratch_free(struct bpe_scratch *scratch)
{
    free(scratch->symbols);
    free(scratch->heap);
    *scratch = (struct bpe_scratch){0};
}
