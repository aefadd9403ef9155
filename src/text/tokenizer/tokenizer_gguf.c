/* Reads a tokenizer from a GGUF file's metadata. */
#include <string.h>

#include "text/tokenizer/tokenizer_parts.h"

#define PATTERN(letter, marks, digits)                                       \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?" letter "+|" digits \
    "| ?[^\\s\\p{L}" marks "\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* GGUF stores only a name for all that tokenizer.json says about a family. */
static const struct family {
    const char *name;
    const char *patterns[2];
    bool nfc, ignore_merges, adds_bos;
} FAMILIES[] = {
    {"qwen2", {PATTERN("\\p{L}", "", "\\p{N}")}, .nfc = true},
    {"qwen35", {PATTERN("[\\p{L}\\p{M}]", "\\p{M}", "\\p{N}")}, .nfc = true},
    {"llama-bpe", {PATTERN("\\p{L}", "", "\\p{N}{1,3}")}, .ignore_merges = true, .adds_bos = true},
    {"gpt-2", {PRETOK_GPT2}, .nfc = false},
    {"smollm", {PRETOK_DIGIT, PRETOK_GPT2}, .nfc = false},
};

/* By tokenizer.ggml.token_type. */
static const enum token_kind KINDS[] = {
    [0] = TOKEN_FILLER, [1] = TOKEN_NORMAL, [2] = TOKEN_CONTROL, [3] = TOKEN_CONTROL,
    [4] = TOKEN_ADDED,  [5] = TOKEN_FILLER, [6] = TOKEN_NORMAL,
};

static int use_family(struct tokenizer *t, const struct family *family, struct trit_error *err)
{
    t->nfc = family->nfc;
    t->adds_bos = family->adds_bos;
    t->bpe.ignore_merges = family->ignore_merges;
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(family->patterns) && family->patterns[i]; i++) {
        const char *pattern = family->patterns[i];
        rc = pretok_add(&t->pretok, span_of(pattern), true, err);
    }
    return rc;
}

static bool is_of_family(const struct tokenizer *t, const struct family *family)
{
    const char *source = t->pretok.sources.data;
    size_t count = family->patterns[1] ? 2 : 1;
    if (t->pretok.count != count)
        return false;
    for (size_t i = 0; i < count; i++, source += strlen(source) + 1)
        if (strcmp(source, family->patterns[i]) != 0)
            return false;
    return t->nfc == family->nfc && t->bpe.ignore_merges == family->ignore_merges;
}

const char *tokenizer_family(const struct tokenizer *t)
{
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (is_of_family(t, &FAMILIES[i]))
            return FAMILIES[i].name;
    return NULL;
}

static int read_family(struct tokenizer *t, const struct gguf *g, struct trit_error *err)
{
    struct span model = gguf_string(gguf_find(g, "tokenizer.ggml.model"));
    struct span pre = gguf_string(gguf_find(g, "tokenizer.ggml.pre"));
    if (!model.data)
        return fail(err, TRIT_E_FORMAT, "no tokenizer: tokenizer.ggml.model is missing");
    if (!span_equals(model, "gpt2"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported tokenizer \"%.*s\"; trit reads byte-level BPE (gpt2)",
                    (int)min_size(model.size, 64), model.data);
    if (!pre.data)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "tokenizer.ggml.pre is missing; convert the model again with a current tool");
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (span_equals(pre, FAMILIES[i].name))
            return use_family(t, &FAMILIES[i], err);
    return fail(err, TRIT_E_UNSUPPORTED,
                "unsupported pre-tokenizer \"%.*s\"; trit knows qwen2, qwen35, llama-bpe, gpt-2 "
                "and smollm",
                (int)min_size(pre.size, 64), pre.data);
}

static int read_tokens(struct tokenizer *t, const struct gguf_value *tokens,
                       const struct gguf_value *types, struct trit_error *err)
{
    struct span text = {0};
    int rc = 0;
    for (size_t id = 0; !rc && id < tokens->count; id++) {
        text = id ? gguf_next_string(text) : gguf_string(tokens);
        double type = 1;
        if (types && !(gguf_number(types, id, &type) && type >= 0 && type <= 6))
            return fail(err, TRIT_E_FORMAT, "damaged tokenizer: token %zu has no valid type", id);
        enum token_kind kind = KINDS[(size_t)type];
        rc = bpe_add_token(&t->bpe, text, kind, err);
        if (!rc && (kind == TOKEN_ADDED || kind == TOKEN_CONTROL))
            rc = added_set_insert(&t->added, text, (int32_t)id, err);
    }
    return rc;
}

static int read_vocabulary(struct tokenizer *t, const struct gguf *g, struct trit_error *err)
{
    const struct gguf_value *tokens = gguf_find(g, "tokenizer.ggml.tokens");
    const struct gguf_value *merges = gguf_find(g, "tokenizer.ggml.merges");
    if (!tokens || tokens->type != GGUF_STRING)
        return fail(err, TRIT_E_FORMAT, "damaged tokenizer: it has no list of tokens");
    if (!merges || (merges->count && merges->type != GGUF_STRING))
        return fail(err, TRIT_E_FORMAT, "damaged tokenizer: it has no list of merges");

    int rc = bpe_init(&t->bpe, tokens->count, merges->count, err);
    if (!rc)
        rc = read_tokens(t, tokens, gguf_find(g, "tokenizer.ggml.token_type"), err);
    if (!rc)
        bpe_index_tokens(&t->bpe);
    struct span line = {0};
    for (size_t i = 0; !rc && i < merges->count; i++) {
        line = i ? gguf_next_string(line) : gguf_string(merges);
        rc = bpe_add_merge_line(&t->bpe, line, err);
    }
    if (!rc)
        bpe_index_merges(&t->bpe);
    return rc;
}

static int read_id(const struct tokenizer *t, const struct gguf *g, const char *key, int32_t *id,
                   struct trit_error *err)
{
    double number;
    if (!gguf_number(gguf_find(g, key), 0, &number) || number == UINT32_MAX)
        return 0;
    return tokenizer_check_id(t, number, key, id, err);
}

static int read_roles(struct tokenizer *t, const struct gguf *g, struct trit_error *err)
{
    double adds_bos, adds_eos;
    if (gguf_number(gguf_find(g, "tokenizer.ggml.add_bos_token"), 0, &adds_bos))
        t->adds_bos = adds_bos != 0;
    if (gguf_number(gguf_find(g, "tokenizer.ggml.add_eos_token"), 0, &adds_eos))
        t->adds_eos = adds_eos != 0;
    int32_t end_of_turn = -1;
    int rc = read_id(t, g, "tokenizer.ggml.bos_token_id", &t->bos, err);
    if (!rc)
        rc = read_id(t, g, "tokenizer.ggml.eos_token_id", &t->eos, err);
    if (!rc)
        rc = read_id(t, g, "tokenizer.ggml.eot_token_id", &end_of_turn, err);
    if (!rc && end_of_turn >= 0)
        rc = token_list_push(&t->stops, end_of_turn, err);
    /* Ollama's files list every token that ends a reply. */
    const char *key = "tokenizer.ggml.eos_token_ids";
    const struct gguf_value *ends = gguf_find(g, key);
    double number;
    for (size_t i = 0; !rc && gguf_number(ends, i, &number); i++) {
        int32_t id;
        rc = tokenizer_check_id(t, number, key, &id, err);
        if (!rc)
            rc = token_list_push(&t->stops, id, err);
    }
    return rc;
}

static int read_gguf(struct tokenizer *t, const void *source, struct trit_error *err)
{
    const struct gguf *g = source;
    struct span chat_template = gguf_string(gguf_find(g, "tokenizer.chat_template"));
    if (chat_template.size)
        bytes_append(&t->chat_template, chat_template.data, chat_template.size);
    int rc = read_family(t, g, err);
    if (!rc)
        rc = read_vocabulary(t, g, err);
    if (!rc)
        rc = read_roles(t, g, err);
    if (rc)
        error_prefix(err, g->file.path);
    return rc;
}

int tokenizer_from_gguf(struct tokenizer **out, const struct gguf *g, struct trit_error *err)
{
    return tokenizer_build(out, read_gguf, g, err);
}
