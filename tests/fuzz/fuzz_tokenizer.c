/* Fields: a text; tokenizer.json; tokenizer_config.json; config.json.
 *
 * The text's tokens decode to it again, but for normalisation and bytes that have no token. Marked
 * as a user's, it gives no control token. Written as GGUF and read again, the tokenizer has the
 * same tokens. */
#include "fuzz.h"

#include <utf8proc.h>

#include "text/tokenizer/tokenizer_export.h"
#include "text/tokenizer/tokenizer_parts.h"

/* One large id makes a vocabulary that large, which is slow to go through. */
enum { MAX_EXPORTED = 2000 };

/* Stays as it is if it is not UTF-8. */
static void normalize(struct bytes *text)
{
    uint8_t *normal;
    utf8proc_ssize_t size = utf8proc_map((const uint8_t *)text->data, (utf8proc_ssize_t)text->size,
                                         &normal, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (size < 0)
        return;
    bytes_truncate(text, 0);
    bytes_append(text, normal, (size_t)size);
    free(normal);
}

static bool has_all_bytes(const struct tokenizer *t, const struct bytes *text)
{
    for (size_t i = 0; i < text->size; i++)
        if (t->bpe.byte_ids[(uint8_t)text->data[i]] < 0)
            return false;
    return true;
}

/* An added token keeps its own bytes from being normalised, so both sides are. */
static void check_decoded(const struct tokenizer *t, struct span text, struct bytes *decoded)
{
    struct bytes expected = {0};
    bytes_append(&expected, text.data, text.size);
    bool comparable = has_all_bytes(t, &expected);
    if (t->nfc) {
        normalize(&expected);
        normalize(decoded);
        /* utf8proc before 2.10 loses U+11A7. */
        comparable &= has_all_bytes(t, &expected) && !memmem(text.data, text.size, "\u11a7", 3);
    }
    CHECK(!comparable || spans_equal(bytes_span(&expected), bytes_span(decoded)));
    bytes_free(&expected);
}

static void check_encoding(const struct tokenizer *t, struct span text, const uint8_t *literal)
{
    struct token_list tokens = {0};
    struct bytes decoded = {0};
    struct trit_error err;
    if (accepted(tokenizer_encode(t, text, literal, &tokens, &err), &err)) {
        for (size_t i = 0; i < tokens.count; i++) {
            struct span piece = tokenizer_text(t, tokens.ids[i]);
            CHECK(piece.size && !(literal && tokenizer_is_control(t, tokens.ids[i])));
            bytes_append(&decoded, piece.data, piece.size);
        }
        check_decoded(t, text, &decoded);
    }
    bytes_free(&decoded);
    free(tokens.ids);
}

static void compare_with_file(const struct tokenizer *t, const char *path)
{
    struct gguf g = {0};
    struct tokenizer *again;
    struct trit_error err;
    CHECK(!gguf_open(&g, path, NULL));
    if (accepted(tokenizer_from_gguf(&again, &g, &err), &err)) {
        CHECK(tokenizer_size(again) == tokenizer_size(t));
        for (int32_t id = 0; id < (int32_t)tokenizer_size(t); id++)
            CHECK(spans_equal(tokenizer_text(t, id), tokenizer_text(again, id)));
        tokenizer_free(again);
    }
    gguf_close(&g);
}

static void check_export(const struct tokenizer *t)
{
    struct gguf_writer w = {0};
    struct bytes file = {0};
    struct trit_error err;
    if (accepted(tokenizer_export(t, tokenizer_size(t), &w, &err), &err)) {
        CHECK(!gguf_writer_finish(&w, &file, NULL));
        compare_with_file(t, scratch_write("tokenizer.gguf", bytes_span(&file)));
    }
    bytes_free(&file);
    gguf_writer_free(&w);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const FILES[] = {"tokenizer.json", "tokenizer_config.json", "config.json"};
    struct span input = {(const char *)data, size}, text = split_field(&input);
    scratch_empty();
    for (size_t i = 0; i < COUNT_OF(FILES) && input.size; i++)
        scratch_write(FILES[i], split_field(&input));
    struct tokenizer *t;
    struct trit_error err;
    if (!accepted(tokenizer_from_folder(&t, scratch_folder(), &err), &err))
        return 0;

    text = copy_field(text);
    uint8_t *literal = malloc(text.size + 1);
    CHECK(literal);
    check_encoding(t, text, NULL);
    check_encoding(t, text, memset(literal, 1, text.size));
    if (tokenizer_size(t) <= MAX_EXPORTED)
        check_export(t);
    free(literal);
    free_field(text);
    tokenizer_free(t);
    return 0;
}
