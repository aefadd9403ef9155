/* Reads tokenizer.json. A setting that would change the ids is either followed or refused. */
#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/tokenizer_parts.h"

static struct span text_of(const json_t *string)
{
    return (struct span){json_string_value(string), json_string_length(string)};
}

static const char *name_at(const json_t *object, const char *key)
{
    const char *name = json_string_value(json_object_get(object, key));
    return name ? name : "";
}

static bool has_type(const json_t *object, const char *type)
{
    return !strcmp(name_at(object, "type"), type);
}

/* Whether the key holds anything but null, false, zero or an empty string. */
static bool is_set(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value);
}

static int refuse(const char *what, const char *name, struct trit_error *err)
{
    return fail(err, TRIT_E_UNSUPPORTED, "unsupported %s \"%.64s\"", what, name);
}

/* `keys` ends with NULL. */
static int refuse_any(const json_t *object, const char *const *keys, const char *what,
                      struct trit_error *err)
{
    for (; *keys; keys++)
        if (is_set(object, *keys))
            return refuse(what, *keys, err);
    return 0;
}

static int damaged(const char *why, struct trit_error *err)
{
    return fail(err, TRIT_E_FORMAT, "damaged tokenizer: %s", why);
}

/* Normaliser and pre-tokenizer */

static int read_normalizer(struct tokenizer *t, const json_t *step, struct trit_error *err)
{
    if (has_type(step, "NFC"))
        t->nfc = true;
    else if (json_is_object(step) && !has_type(step, "Sequence"))
        return refuse("normalizer", name_at(step, "type"), err);
    const json_t *steps = json_object_get(step, "normalizers");
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(steps); i++)
        rc = read_normalizer(t, json_array_get(steps, i), err);
    return rc;
}

static int add_regex(struct tokenizer *t, const char *regex, struct trit_error *err)
{
    return pretok_add(&t->pretok, span_of(regex), true, err);
}

static int read_split(struct tokenizer *t, const json_t *step, struct trit_error *err)
{
    if (strcmp(name_at(step, "behavior"), "Isolated") != 0)
        return refuse("Split behavior", name_at(step, "behavior"), err);
    /* "invert" swaps the matches with the text between them, and both become pieces. */
    const json_t *pattern = json_object_get(step, "pattern");
    const json_t *regex = json_object_get(pattern, "Regex");
    struct span text = text_of(regex ? regex : json_object_get(pattern, "String"));
    if (!text.data)
        return damaged("a Split step has no pattern", err);
    return pretok_add(&t->pretok, text, regex != NULL, err);
}

static int read_step(struct tokenizer *t, const json_t *step, bool *byte_level,
                     struct trit_error *err)
{
    if (*byte_level)
        return refuse("pre-tokenizer after ByteLevel:", name_at(step, "type"), err);
    if (has_type(step, "Split"))
        return read_split(t, step, err);
    if (has_type(step, "Digits"))
        return add_regex(t, is_set(step, "individual_digits") ? PRETOK_DIGIT : PRETOK_DIGIT "+",
                         err);
    if (has_type(step, "ByteLevel")) {
        *byte_level = true;
        if (is_set(step, "add_prefix_space"))
            return refuse("ByteLevel setting", "add_prefix_space", err);
        return json_is_false(json_object_get(step, "use_regex")) ? 0
                                                                 : add_regex(t, PRETOK_GPT2, err);
    }
    if (!has_type(step, "Sequence"))
        return refuse("pre-tokenizer", name_at(step, "type"), err);
    const json_t *steps = json_object_get(step, "pretokenizers");
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(steps); i++)
        rc = read_step(t, json_array_get(steps, i), byte_level, err);
    return rc;
}

static int read_pretokenizer(struct tokenizer *t, const json_t *step, struct trit_error *err)
{
    bool byte_level = false;
    int rc = json_is_object(step) ? read_step(t, step, &byte_level, err) : 0;
    if (!rc && !byte_level)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "the pre-tokenizer has no ByteLevel step; trit reads byte-level BPE");
    return rc;
}

/* Tokens. The file lists them in any order, so they are first laid out by id. */

struct entry {
    struct span text;
    enum token_kind kind;
};

/* -1 unless the value is a possible id. */
static int32_t id_of(const json_t *value)
{
    double id = json_is_number(value) ? json_number_value(value) : -1;
    return id >= 0 && id < BPE_LIMIT && id == (int32_t)id ? (int32_t)id : -1;
}

static bool cover_id(size_t *count, const json_t *value)
{
    int32_t id = id_of(value);
    if (id >= 0)
        *count = max_size(*count, (size_t)id + 1);
    return id >= 0;
}

static int count_tokens(json_t *vocab, const json_t *added, size_t *count, struct trit_error *err)
{
    bool valid = true;
    for (void *it = json_object_iter(vocab); it; it = json_object_iter_next(vocab, it))
        valid &= cover_id(count, json_object_iter_value(it));
    for (size_t i = 0; i < json_array_size(added); i++)
        valid &= cover_id(count, json_object_get(json_array_get(added, i), "id"));
    return valid ? 0 : damaged("a token's id is missing or out of range", err);
}

static int place_vocab(struct entry *entries, json_t *vocab, struct trit_error *err)
{
    for (void *it = json_object_iter(vocab); it; it = json_object_iter_next(vocab, it)) {
        struct entry *entry = &entries[id_of(json_object_iter_value(it))];
        if (entry->text.data)
            return damaged("two tokens have the same id", err);
        const char *text = json_object_iter_key(it);
        *entry = (struct entry){{text, strlen(text)}, TOKEN_NORMAL};
    }
    return 0;
}

static int place_added(struct tokenizer *t, struct entry *entries, const json_t *token,
                       struct trit_error *err)
{
    static const char *const settings[] = {"single_word", "lstrip", "rstrip", NULL};
    int32_t id = id_of(json_object_get(token, "id"));
    struct span text = text_of(json_object_get(token, "content"));
    if (!text.data)
        return damaged("an added token has no text", err);
    if (entries[id].text.data && !span_equals(text, entries[id].text.data))
        return damaged("two tokens have the same id", err);

    /* Control tokens and tags are sought in the text as given, where it is known whose it is. */
    bool control = is_set(token, "special");
    bool late = !control && !tokenizer_is_tag(text) && is_set(token, "normalized");
    if (control || !entries[id].text.data)
        entries[id] = (struct entry){text, control ? TOKEN_CONTROL : TOKEN_ADDED};
    struct bytes storage = {0};
    int rc = refuse_any(token, settings, "added-token setting", err);
    if (!rc && late && t->nfc)
        rc = pretok_nfc(&text, &storage, err);
    if (!rc)
        rc = added_set_insert(late ? &t->normalized : &t->added, text, id, err);
    bytes_free(&storage);
    return rc;
}

static int read_tokens(struct tokenizer *t, json_t *vocab, const json_t *added, size_t count,
                       struct trit_error *err)
{
    struct entry *entries = calloc(count + 1, sizeof *entries);
    if (!entries)
        return fail_nomem(err);
    int rc = place_vocab(entries, vocab, err);
    for (size_t i = 0; !rc && i < json_array_size(added); i++)
        rc = place_added(t, entries, json_array_get(added, i), err);
    for (size_t id = 0; !rc && id < count; id++)
        rc = bpe_add_token(&t->bpe, entries[id].text, entries[id].kind, err);
    free(entries);
    return rc;
}

static int read_merge(struct tokenizer *t, const json_t *merge, struct trit_error *err)
{
    if (json_is_string(merge))
        return bpe_add_merge_line(&t->bpe, text_of(merge), err);
    struct span left = text_of(json_array_get(merge, 0)), right = text_of(json_array_get(merge, 1));
    if (!left.data || !right.data || json_array_size(merge) != 2)
        return damaged("a merge is not a pair", err);
    return bpe_add_merge(&t->bpe, left, right, err);
}

static int read_model(struct tokenizer *t, const json_t *model, const json_t *added,
                      struct trit_error *err)
{
    static const char *const settings[] = {"dropout", "continuing_subword_prefix",
                                           "end_of_word_suffix", NULL};
    static const char *const fallbacks[] = {"unk_token", "byte_fallback", NULL};
    json_t *vocab = json_object_get(model, "vocab");
    const json_t *merges = json_object_get(model, "merges");
    if (!json_is_object(vocab) || !json_is_array(merges))
        return damaged("it has no vocabulary or no merges", err);
    t->bpe.ignore_merges = is_set(model, "ignore_merges");

    size_t count = 0;
    int rc = refuse_any(model, settings, "BPE setting", err);
    if (!rc)
        rc = count_tokens(vocab, added, &count, err);
    if (!rc)
        rc = bpe_init(&t->bpe, count, json_array_size(merges), err);
    if (!rc)
        rc = read_tokens(t, vocab, added, count, err);
    if (!rc && !bpe_index_tokens(&t->bpe))
        rc = refuse_any(model, fallbacks, "BPE setting", err);
    for (size_t i = 0; !rc && i < json_array_size(merges); i++)
        rc = read_merge(t, json_array_get(merges, i), err);
    if (!rc)
        bpe_index_merges(&t->bpe);
    return rc;
}

static void read_special(const struct tokenizer *t, const json_t *piece, int32_t *id, bool *adds)
{
    const char *name = name_at(json_object_get(piece, "SpecialToken"), "id");
    if (*name) {
        *id = bpe_find(&t->bpe, span_of(name));
        *adds = true;
    }
}

/* A template that puts a token before the text names the BOS, and one after it the EOS. */
static void read_post_processor(struct tokenizer *t, const json_t *step)
{
    const json_t *pieces = json_object_get(step, "single");
    read_special(t, json_array_get(pieces, 0), &t->bos, &t->adds_bos);
    read_special(t, json_array_get(pieces, json_array_size(pieces) - 1), &t->eos, &t->adds_eos);
    const json_t *steps = json_object_get(step, "processors");
    for (size_t i = 0; i < json_array_size(steps); i++)
        read_post_processor(t, json_array_get(steps, i));
}

int tokenizer_read_json(struct tokenizer *t, const json_t *root, struct trit_error *err)
{
    const json_t *model = json_object_get(root, "model");
    if (!json_is_object(model))
        return damaged("it has no model", err);
    if (is_set(model, "type") && !has_type(model, "BPE"))
        return refuse("tokenizer model", name_at(model, "type"), err);
    int rc = read_normalizer(t, json_object_get(root, "normalizer"), err);
    if (!rc)
        rc = read_pretokenizer(t, json_object_get(root, "pre_tokenizer"), err);
    if (!rc)
        rc = read_model(t, model, json_object_get(root, "added_tokens"), err);
    if (!rc)
        read_post_processor(t, json_object_get(root, "post_processor"));
    return rc;
}
