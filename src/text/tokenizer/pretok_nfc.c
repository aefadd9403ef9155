/* Unicode normalisation form C. utf8proc decomposes and composes; the ordering of marks in between
 * is done here, because its own takes quadratic time. */
#include <stdlib.h>
#include <utf8proc.h>

#include "base/utf8.h"
#include "text/tokenizer/pretok.h"

enum {
    /* Characters below this are normal, and never join or pass the one before them. */
    FIRST_MARK = 0x300,
    FIRST_MARK_LEAD = 0xcc,
    /* So is this one, but utf8proc before 2.10 loses it after a Hangul syllable. */
    HANGUL_T_BASE = 0x11a7,
    DECOMPOSED_MAX = 4,
    CODE_BITS = 21,
    CLASS_SHIFT = 56,
};

/* Decomposed text that has yet to be ordered and composed. */
struct run {
    int32_t *codes;
    uint64_t *keys; /* for sorting: combining class, then position, then code */
    size_t count, capacity;
};

static bool run_push(struct run *r, int32_t code)
{
    if (r->count + DECOMPOSED_MAX > r->capacity) {
        r->capacity = 2 * r->capacity + 64;
        int32_t *codes = realloc(r->codes, r->capacity * sizeof *codes);
        if (codes)
            r->codes = codes;
        uint64_t *keys = realloc(r->keys, r->capacity * sizeof *keys);
        if (keys)
            r->keys = keys;
        if (!codes || !keys)
            return false;
    }
    r->count += (size_t)utf8proc_decompose_char(code, r->codes + r->count, DECOMPOSED_MAX,
                                                UTF8PROC_COMPOSE, NULL);
    return true;
}

static int by_key(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static void order_marks(struct run *r)
{
    for (size_t start = 0, end; start < r->count; start = end + 1) {
        for (end = start; end < r->count; end++) {
            uint64_t class = (uint64_t)utf8proc_get_property(r->codes[end])->combining_class;
            if (!class)
                break;
            r->keys[end] =
                class << CLASS_SHIFT | (uint64_t)end << CODE_BITS | (uint64_t)r->codes[end];
        }
        if (end - start < 2)
            continue;
        qsort(r->keys + start, end - start, sizeof *r->keys, by_key);
        for (size_t i = start; i < end; i++)
            r->codes[i] = (int32_t)(r->keys[i] % (1U << CODE_BITS));
    }
}

static void run_flush(struct run *r, struct bytes *out)
{
    if (!r->count)
        return;
    order_marks(r);
    utf8proc_ssize_t count = utf8proc_normalize_utf32(r->codes, (utf8proc_ssize_t)r->count,
                                                      UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        uint8_t encoded[4];
        bytes_append(out, encoded, (size_t)utf8proc_encode_char(r->codes[i], encoded));
    }
    r->count = 0;
}

/* Where the next stretch that may change starts: one character before a possible mark. */
static size_t skip_normal(struct span text, size_t start)
{
    size_t at = start;
    while (at < text.size && (uint8_t)text.data[at] < FIRST_MARK_LEAD)
        at++;
    if (at == text.size || at == start)
        return at;
    do
        at--;
    while (utf8_continues(text.data[at]));
    return at;
}

/* Reads from `at` to the next character that cannot affect those before it. */
static size_t read_run(struct run *r, struct span text, size_t at, bool *failed)
{
    while (at < text.size && !*failed) {
        int32_t code;
        size_t size = (size_t)utf8proc_iterate((const uint8_t *)text.data + at,
                                               (utf8proc_ssize_t)(text.size - at), &code);
        if (r->count && (code < FIRST_MARK || code == HANGUL_T_BASE))
            break;
        *failed = !run_push(r, code);
        at += size;
    }
    return at;
}

int pretok_nfc(struct span *text, struct bytes *storage, struct trit_error *err)
{
    if (skip_normal(*text, 0) == text->size)
        return 0;
    struct run run = {0};
    bool failed = false;
    bytes_truncate(storage, 0);
    for (size_t at = 0; at < text->size && !failed;) {
        size_t start = skip_normal(*text, at);
        bytes_append(storage, text->data + at, start - at);
        at = read_run(&run, *text, start, &failed);
        run_flush(&run, storage);
    }
    free(run.codes);
    free(run.keys);
    if (failed || storage->failed)
        return fail_nomem(err);
    *text = (struct span){storage->data, storage->size};
    return 0;
}
