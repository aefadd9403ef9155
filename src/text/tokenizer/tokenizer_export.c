#include "text/tokenizer/tokenizer_export.h"

#include <stdlib.h>

#include "text/tokenizer/tokenizer_parts.h"

#define KEY(name) "tokenizer.ggml." name

enum { TYPE_NORMAL = 1, TYPE_CONTROL = 3, TYPE_USER_DEFINED = 4, TYPE_UNUSED = 5 };

/* Visible bytes are spelled as themselves, and the other 68, in order, as U+0100 onward. */
static void append_spelled(struct bytes *out, struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        unsigned code = (uint8_t)text.data[i];
        if (code <= ' ' || (code >= 127 && code <= 160) || code == 173)
            code = 256 + (code <= ' ' ? code : code == 173 ? 67 : code - 127 + 33);
        uint8_t pair[] = {(uint8_t)(0xc0 | code >> 6), (uint8_t)(0x80 | (code & 0x3f))};
        if (code < 0x80)
            bytes_append(out, text.data + i, 1);
        else
            bytes_append(out, pair, sizeof pair);
    }
}

static void mark_added(uint8_t *types, const struct added_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (types[set->items[i].id] != TYPE_CONTROL)
            types[set->items[i].id] = TYPE_USER_DEFINED;
}

static void find_types(uint8_t *types, const struct tokenizer *t, size_t vocabulary)
{
    for (size_t id = 0; id < vocabulary; id++) {
        enum token_kind kind = id < t->bpe.n_tokens ? t->bpe.kinds[id] : TOKEN_FILLER;
        types[id] = kind == TOKEN_FILLER    ? TYPE_UNUSED
                    : kind == TOKEN_CONTROL ? TYPE_CONTROL
                                            : TYPE_NORMAL;
    }
    mark_added(types, &t->added);
    mark_added(types, &t->normalized);
}

static void put_tokens(struct gguf_writer *w, const struct bpe *b, const uint8_t *types,
                       size_t vocabulary, struct bytes *line)
{
    gguf_put_array(w, KEY("tokens"), GGUF_STRING, vocabulary);
    for (size_t id = 0; id < vocabulary; id++) {
        bytes_truncate(line, 0);
        if (types[id] == TYPE_UNUSED)
            bytes_printf(line, "[PAD%zu]", id);
        else if (types[id] == TYPE_NORMAL && b->kinds[id] == TOKEN_NORMAL)
            append_spelled(line, bpe_text(b, (int32_t)id));
        else
            bytes_append(line, bpe_text(b, (int32_t)id).data, bpe_text(b, (int32_t)id).size);
        gguf_add_string(w, bytes_span(line));
    }
    gguf_put_array(w, KEY("token_type"), GGUF_I32, vocabulary);
    for (size_t id = 0; id < vocabulary; id++)
        gguf_add_number(w, GGUF_I32, types[id]);
}

static void put_merges(struct gguf_writer *w, const struct bpe *b, struct bytes *line)
{
    gguf_put_array(w, KEY("merges"), GGUF_STRING, b->n_merges);
    for (size_t i = 0; i < b->n_merges; i++) {
        bytes_truncate(line, 0);
        append_spelled(line, bpe_text(b, b->merges[i].left));
        bytes_puts(line, " ");
        append_spelled(line, bpe_text(b, b->merges[i].right));
        gguf_add_string(w, bytes_span(line));
    }
}

/* GGUF has room for two tokens that end a reply; readers know the usual others by their text. */
static void put_roles(struct gguf_writer *w, const struct tokenizer *t)
{
    size_t other = 0;
    while (other < t->stops.count && t->stops.ids[other] == t->eos)
        other++;
    if (t->bos >= 0)
        gguf_put_number(w, KEY("bos_token_id"), GGUF_U32, t->bos);
    if (t->eos >= 0)
        gguf_put_number(w, KEY("eos_token_id"), GGUF_U32, t->eos);
    if (other < t->stops.count)
        gguf_put_number(w, KEY("eot_token_id"), GGUF_U32, t->stops.ids[other]);
    gguf_put_number(w, KEY("add_bos_token"), GGUF_BOOL, t->adds_bos);
    if (t->adds_eos)
        gguf_put_number(w, KEY("add_eos_token"), GGUF_BOOL, true);
}

int tokenizer_export(const struct tokenizer *t, size_t vocabulary, struct gguf_writer *w,
                     struct trit_error *err)
{
    const char *family = tokenizer_family(t);
    if (!family)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "GGUF has no name for the way that its tokenizer splits text; run the folder "
                    "as it is");
    if (tokenizer_size(t) > vocabulary)
        return fail(err, TRIT_E_FORMAT, "damaged: it has %zu tokens but embeddings for only %zu",
                    tokenizer_size(t), vocabulary);
    uint8_t *types = calloc(vocabulary, 1);
    if (!types)
        return fail_nomem(err);
    find_types(types, t, vocabulary);

    struct bytes line = {0};
    bytes_puts(&line, "");
    gguf_put_string(w, KEY("model"), span_of("gpt2"));
    gguf_put_string(w, KEY("pre"), span_of(family));
    put_tokens(w, &t->bpe, types, vocabulary, &line);
    put_merges(w, &t->bpe, &line);
    put_roles(w, t);
    if (t->chat_template.size)
        gguf_put_string(w, "tokenizer.chat_template", bytes_span(&t->chat_template));
    int rc = line.failed ? fail_nomem(err) : 0;
    bytes_free(&line);
    free(types);
    return rc;
}
