/* Encoding, from added tokens down to pieces, and what both file formats share. */
#include "text/tokenizer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "text/tokenizer/tokenizer_parts.h"

enum {
    ADDED_SIZE_LIMIT = 1024, /* bounds the work at each byte of the text */
    TEXT_LIMIT = 1 << 30,    /* NFC at most triples a text, and merging counts in 32 bits */
};

/* These end a reply whatever the file says: many name only one of their two. */
static const char *const STOP_TOKENS[] = {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>",
                                          "<|eot_id|>", "<|eom_id|>"};

/* Added tokens */

int added_set_insert(struct added_set *set, struct span text, int32_t id, struct trit_error *err)
{
    if (!text.size)
        return 0;
    if (text.size > ADDED_SIZE_LIMIT)
        return fail(err, TRIT_E_UNSUPPORTED, "added token %d is longer than %d bytes", id,
                    ADDED_SIZE_LIMIT);
    if (utf8_valid_prefix(text) < text.size)
        return fail(err, TRIT_E_FORMAT, "damaged tokenizer: added token %d is not UTF-8", id);
    if (set->count == set->capacity) {
        size_t capacity = max_size(2 * set->capacity, 32);
        struct added_token *items = realloc(set->items, capacity * sizeof *items);
        if (!items)
            return fail_nomem(err);
        set->items = items;
        set->capacity = capacity;
    }
    char *copy = malloc(text.size);
    if (!copy)
        return fail_nomem(err);
    set->items[set->count++] =
        (struct added_token){memcpy(copy, text.data, text.size), text.size, id};
    set->starts[(uint8_t)text.data[0]] = true;
    return 0;
}

static int by_text(const void *a, const void *b)
{
    const struct added_token *x = a, *y = b;
    int order = memcmp(x->text, y->text, min_size(x->size, y->size));
    return order ? order : x->size != y->size ? (int)x->size - (int)y->size : x->id - y->id;
}

static void added_set_sort(struct added_set *set)
{
    if (set->count)
        qsort(set->items, set->count, sizeof *set->items, by_text);
}

static void added_set_free(struct added_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->items[i].text);
    free(set->items);
}

/* The first of items [low, high), which agree up to `depth`, whose next byte is at least `byte`. */
static size_t lower_bound(const struct added_set *set, size_t low, size_t high, size_t depth,
                          int byte)
{
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct added_token *item = &set->items[middle];
        if (item->size <= depth || (uint8_t)item->text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool tokenizer_is_tag(struct span text)
{
    return text.size > 2 && text.data[0] == '<' && text.data[text.size - 1] == '>';
}

/* Which added tokens a text may not yield. */
struct restriction {
    const uint8_t *literal; /* It is as in tokenizer_encode(). */
    bool no_control;
};

/* The longest token of the set that starts at text[at] and is allowed there, or NULL. */
static const struct added_token *match_added(const struct tokenizer *t, const struct added_set *set,
                                             struct span text, struct restriction rule, size_t at)
{
    const struct added_token *best = NULL;
    bool marked = false;
    for (size_t depth = 0, low = 0, high = set->count; at + depth < text.size; depth++) {
        int byte = (uint8_t)text.data[at + depth];
        low = lower_bound(set, low, high, depth, byte);
        high = lower_bound(set, low, high, depth, byte + 1);
        if (low == high)
            break;
        marked |= rule.literal && rule.literal[at + depth];
        const struct added_token *item = &set->items[low];
        bool barred = tokenizer_is_control(t, item->id)
                          ? marked || rule.no_control
                          : marked && tokenizer_is_tag((struct span){item->text, item->size});
        if (item->size == depth + 1 && !barred)
            best = item;
    }
    return best;
}

/* Encoding */

struct encoder {
    const struct tokenizer *tokenizer;
    struct token_list *out;
    struct bpe_scratch scratch;
    struct bytes normalized;
};

/* Emits the tokens of the set that the text holds, and passes what lies between them to `rest`. */
static int cut_added(struct encoder *e, const struct added_set *set, struct span text,
                     struct restriction rule, piece_fn *rest, struct trit_error *err)
{
    size_t done = 0;
    for (size_t at = 0; at < text.size; at++) {
        if (!set->starts[(uint8_t)text.data[at]])
            continue;
        const struct added_token *token = match_added(e->tokenizer, set, text, rule, at);
        if (!token)
            continue;
        int rc = at > done ? rest(e, (struct span){text.data + done, at - done}, err) : 0;
        if (!rc)
            rc = token_list_push(e->out, token->id, err);
        if (rc)
            return rc;
        done = at + token->size;
        at = done - 1;
    }
    return text.size > done ? rest(e, (struct span){text.data + done, text.size - done}, err) : 0;
}

static int encode_piece(void *encoder, struct span piece, struct trit_error *err)
{
    struct encoder *e = encoder;
    return bpe_encode(&e->tokenizer->bpe, piece, &e->scratch, e->out, err);
}

static int encode_plain(void *encoder, struct span text, struct trit_error *err)
{
    struct encoder *e = encoder;
    return pretok_split(&e->tokenizer->pretok, text, encode_piece, e, err);
}

static int encode_normalized(void *encoder, struct span text, struct trit_error *err)
{
    struct encoder *e = encoder;
    int rc = e->tokenizer->nfc ? pretok_nfc(&text, &e->normalized, err) : 0;
    /* Marks do not survive normalisation, and a file may list a control token in both sets. */
    const struct restriction rule = {.no_control = true};
    return rc ? rc : cut_added(e, &e->tokenizer->normalized, text, rule, encode_plain, err);
}

static int encode(const struct tokenizer *t, struct span text, struct restriction rule,
                  struct token_list *out, struct trit_error *err)
{
    if (text.size > TEXT_LIMIT)
        return fail(err, TRIT_E_ARGUMENT, "text: longer than the tokenizer's limit of 1 GiB");
    struct encoder e = {.tokenizer = t, .out = out};
    size_t count = out->count;
    int rc = utf8_check(text, "text", err);
    if (!rc)
        rc = cut_added(&e, &t->added, text, rule, encode_normalized, err);
    if (rc)
        out->count = count;
    bpe_scratch_free(&e.scratch);
    bytes_free(&e.normalized);
    return rc;
}

int tokenizer_encode(const struct tokenizer *t, struct span text, const uint8_t *literal,
                     struct token_list *out, struct trit_error *err)
{
    return encode(t, text, (struct restriction){.literal = literal}, out, err);
}

int tokenizer_split(const struct tokenizer *t, struct span text, bool special,
                    struct token_list *out, struct trit_error *err)
{
    return encode(t, text, (struct restriction){.no_control = !special}, out, err);
}

/* Building */

int tokenizer_check_id(const struct tokenizer *t, double number, const char *name, int32_t *id,
                       struct trit_error *err)
{
    if (number < 0)
        return 0;
    if (!(number < (double)tokenizer_size(t)))
        return fail(err, TRIT_E_FORMAT, "damaged tokenizer: %s is %.0f, but it has %zu tokens",
                    name, number, tokenizer_size(t));
    *id = (int32_t)number;
    return 0;
}

static int complete(struct tokenizer *t, struct trit_error *err)
{
    added_set_sort(&t->added);
    added_set_sort(&t->normalized);
    t->adds_bos &= t->bos >= 0;
    t->adds_eos &= t->eos >= 0;
    int rc = t->chat_template.failed ? fail_nomem(err) : 0;
    if (!rc && t->eos >= 0)
        rc = token_list_push(&t->stops, t->eos, err);
    for (size_t i = 0; !rc && i < COUNT_OF(STOP_TOKENS); i++) {
        int32_t id = tokenizer_find(t, STOP_TOKENS[i]);
        if (id >= 0)
            rc = token_list_push(&t->stops, id, err);
    }
    return rc;
}

int tokenizer_build(struct tokenizer **out, tokenizer_reader *read, const void *source,
                    struct trit_error *err)
{
    struct tokenizer *t = calloc(1, sizeof *t);
    if (!t)
        return fail_nomem(err);
    t->bos = t->eos = -1;
    int rc = read(t, source, err);
    if (!rc)
        rc = complete(t, err);
    if (rc) {
        tokenizer_free(t);
        return rc;
    }
    *out = t;
    return 0;
}

void tokenizer_free(struct tokenizer *t)
{
    if (!t)
        return;
    bpe_free(&t->bpe);
    pretok_free(&t->pretok);
    added_set_free(&t->added);
    added_set_free(&t->normalized);
    free(t->stops.ids);
    bytes_free(&t->chat_template);
    free(t);
}

/* Queries */

static bool in_range(const struct tokenizer *t, int32_t id)
{
    return id >= 0 && (size_t)id < t->bpe.n_tokens;
}

size_t tokenizer_size(const struct tokenizer *t)
{
    return t->bpe.n_tokens;
}

struct span tokenizer_text(const struct tokenizer *t, int32_t id)
{
    return in_range(t, id) ? bpe_text(&t->bpe, id) : (struct span){"", 0};
}

int32_t tokenizer_find(const struct tokenizer *t, const char *text)
{
    struct span span = span_of(text);
    const struct added_token *added = match_added(t, &t->added, span, (struct restriction){0}, 0);
    return added && added->size == span.size ? added->id : bpe_find(&t->bpe, span);
}

bool tokenizer_is_control(const struct tokenizer *t, int32_t id)
{
    return in_range(t, id) && t->bpe.kinds[id] == TOKEN_CONTROL;
}

bool tokenizer_is_stop(const struct tokenizer *t, int32_t id)
{
    for (size_t i = 0; i < t->stops.count; i++)
        if (t->stops.ids[i] == id)
            return true;
    return false;
}

int32_t tokenizer_bos(const struct tokenizer *t)
{
    return t->bos;
}

int32_t tokenizer_eos(const struct tokenizer *t)
{
    return t->eos;
}

bool tokenizer_adds_bos(const struct tokenizer *t)
{
    return t->adds_bos;
}

bool tokenizer_adds_eos(const struct tokenizer *t)
{
    return t->adds_eos;
}

struct span tokenizer_template(const struct tokenizer *t)
{
    return (struct span){t->chat_template.data, t->chat_template.size};
}
