#include "text/tokenizer/pretok.h"

#include "base/utf8.h"

static int fail_pcre2(int code, const char *what, struct trit_error *err)
{
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED)
        return fail_nomem(err);
    PCRE2_UCHAR why[256];
    pcre2_get_error_message(code, why, sizeof why);
    return fail(err, TRIT_E_UNSUPPORTED, "the pre-tokenizer's pattern %s: %s", what, (char *)why);
}

/* The patterns were written for Oniguruma, whose \s, unlike PCRE2's, does not match U+180E. */
static void translate(struct bytes *out, struct span pattern)
{
    for (size_t i = 0; i < pattern.size;) {
        size_t size = pattern.data[i] == '\\' && i + 1 < pattern.size ? 2 : 1;
        struct span item = {pattern.data + i, size};
        if (span_equals(item, "\\s"))
            bytes_puts(out, "\\p{White_Space}");
        else if (span_equals(item, "\\S"))
            bytes_puts(out, "\\P{White_Space}");
        else
            bytes_append(out, item.data, item.size);
        i += size;
    }
}

int pretok_add(struct pretok *p, struct span pattern, bool regex, struct trit_error *err)
{
    if (p->count == COUNT_OF(p->patterns))
        return fail(err, TRIT_E_UNSUPPORTED, "the pre-tokenizer has more than %zu steps", p->count);
    struct bytes source = {0};
    bytes_puts(&source, "");
    if (regex)
        translate(&source, pattern);
    else
        bytes_append(&source, pattern.data, pattern.size);

    uint32_t flags = regex ? PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C : PCRE2_LITERAL;
    int why = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset;
    pcre2_code *code = source.failed ? NULL
                                     : pcre2_compile((PCRE2_SPTR)source.data, source.size,
                                                     PCRE2_UTF | flags, &why, &offset, NULL);
    bytes_free(&source);
    if (!code)
        return fail_pcre2(why, "does not compile", err);
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE); /* where it fails, matching interprets */
    p->patterns[p->count++] = code;
    bytes_append(&p->sources, pattern.data, pattern.size);
    bytes_append(&p->sources, "", 1);
    return p->sources.failed ? fail_nomem(err) : 0;
}

void pretok_free(struct pretok *p)
{
    for (size_t i = 0; i < p->count; i++)
        pcre2_code_free(p->patterns[i]);
    bytes_free(&p->sources);
    *p = (struct pretok){0};
}

struct splitter {
    const struct pretok *pretok;
    pcre2_match_data *match;
    pcre2_match_context *limits;
    piece_fn *take;
    void *user;
};

/* Cuts text[start, end) with the patterns from `step` on. */
static int split(const struct splitter *s, size_t step, const char *text, size_t start, size_t end,
                 struct trit_error *err)
{
    struct span piece = {text + start, end - start};
    if (!piece.size)
        return 0;
    if (step == s->pretok->count)
        return s->take(s->user, piece, err);

    size_t done = 0;
    for (size_t from = 0; from < piece.size;) {
        /* PCRE2's own UTF check would read the whole rest of the text on every call. */
        int found = pcre2_match(s->pretok->patterns[step], (PCRE2_SPTR)piece.data, piece.size, from,
                                PCRE2_NO_UTF_CHECK, s->match, s->limits);
        if (found == PCRE2_ERROR_NOMATCH)
            break;
        if (found < 0)
            return fail_pcre2(found, "fails on this text", err);
        const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(s->match);
        size_t first = bounds[0], last = bounds[1];
        if (first < done || first > last) /* \K can do that */
            return fail_pcre2(PCRE2_ERROR_BADOFFSET, "fails on this text", err);
        int rc = split(s, step + 1, piece.data, done, first, err);
        if (!rc)
            rc = split(s, step + 1, piece.data, first, last, err);
        if (rc)
            return rc;
        done = last;
        from = last + (first == last); /* step over an empty match */
        while (from < piece.size && utf8_continues(piece.data[from]))
            from++;
    }
    return split(s, step + 1, piece.data, done, piece.size, err);
}

int pretok_split(const struct pretok *p, struct span text, piece_fn *take, void *user,
                 struct trit_error *err)
{
    struct splitter s = {p, pcre2_match_data_create(1, NULL), pcre2_match_context_create(NULL),
                         take, user};
    int rc = s.match && s.limits ? 0 : fail_nomem(err);
    if (!rc) {
        /* A sound pattern backtracks over a run a few times; only a runaway needs more. */
        pcre2_set_match_limit(s.limits, (uint32_t)min_size(100000 + 16 * text.size, UINT32_MAX));
        rc = split(&s, 0, text.data, 0, text.size, err);
    }
    pcre2_match_context_free(s.limits);
    pcre2_match_data_free(s.match);
    return rc;
}
