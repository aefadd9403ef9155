/* /tokenize and /detokenize, which need no weights and do not wait for a turn. */
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "server/handlers.h"
#include "server/model_steps.h"
#include "server/protocols/body.h"

enum { MAX_CONTENT_BYTES = 4 << 20, MAX_DECODED_BYTES = 16 << 20 };

struct tokenizing {
    struct span text;
    bool add_special, parse_special, with_pieces;
};

static int parse_tokenizing(struct tokenizing *t, const json_t *body, struct trit_error *err)
{
    const json_t *content = field_get(body, "content");
    if (!json_is_string(content))
        return fail(err, TRIT_E_ARGUMENT, "content: must be a string");
    if (json_string_length(content) > MAX_CONTENT_BYTES)
        return fail(err, TRIT_E_ARGUMENT, "content: more than %d bytes; send it in parts",
                    MAX_CONTENT_BYTES);
    *t = (struct tokenizing){
        .text = {json_string_value(content), json_string_length(content)},
        .parse_special = true,
    };
    int rc = field_bool(body, "add_special", &t->add_special, err);
    if (!rc)
        rc = field_bool(body, "parse_special", &t->parse_special, err);
    return rc ? rc : field_bool(body, "with_pieces", &t->with_pieces, err);
}

static int encode(const struct tokenizer *tokenizer, const struct tokenizing *t,
                  struct token_list *out, struct trit_error *err)
{
    int rc = 0;
    if (t->add_special && tokenizer_adds_bos(tokenizer))
        rc = token_list_push(out, tokenizer_bos(tokenizer), err);
    if (!rc)
        rc = tokenizer_split(tokenizer, t->text, t->parse_special, out, err);
    size_t most = t->with_pieces ? MAX_JSON_CONTAINERS : MAX_JSON_VALUES;
    if (!rc && out->count > most)
        rc = fail(err, TRIT_E_ARGUMENT, "content: more than %zu tokens; send it in parts", most);
    return rc;
}

/* A piece that is only part of a character comes as its bytes. */
static json_t *piece_json(const struct tokenizer *tokenizer, int32_t id)
{
    struct span text = tokenizer_text(tokenizer, id);
    bool whole = utf8_valid_prefix(text) == text.size;
    return json_pack("{si so}", "id", id, "piece",
                     whole ? json_text(text.data, text.size) : json_byte_values(text));
}

/* The reply is written token by token, since a tree of it would take ten times its size. */
static int tokenize(struct route_context *ctx, struct trit_error *err)
{
    const struct tokenizer *tokenizer = ctx->model->tokenizer;
    struct tokenizing t;
    struct token_list ids = {0};
    int rc = parse_tokenizing(&t, ctx->body, err);
    if (!rc)
        rc = encode(tokenizer, &t, &ids, err);
    bytes_puts(&ctx->text, "{\"tokens\":[");
    for (size_t i = 0; !rc && i < ids.count; i++) {
        bytes_puts(&ctx->text, i ? "," : "");
        if (t.with_pieces)
            json_write(&ctx->text, piece_json(tokenizer, ids.ids[i]));
        else
            bytes_printf(&ctx->text, "%d", (int)ids.ids[i]);
    }
    bytes_puts(&ctx->text, "]}");
    free(ids.ids);
    return rc ? rc : route_reply_text(ctx, "application/json", err);
}

int route_tokenize(struct route_context *ctx, struct trit_error *err)
{
    struct tokenizing t;
    int rc = parse_tokenizing(&t, ctx->body, err);
    if (rc)
        return rc;
    struct route_step next = step_claiming(ON_WORKER, tokenize, TOKENIZING_FACTOR * t.text.size);
    return route_find_model(ctx, false, next, err);
}

/* Appends the text to `out`, unless that is NULL. *size gets its length. */
static int decode(const struct route_context *ctx, struct bytes *out, size_t *size,
                  struct trit_error *err)
{
    const json_t *tokens = field_get(ctx->body, "tokens");
    *size = 0;
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        int32_t id;
        int rc = token_from_json(json_array_get(tokens, i), ctx->model->checkpoint->hp.vocabulary,
                                 "tokens", &id, err);
        if (rc)
            return rc;
        struct span text = tokenizer_text(ctx->model->tokenizer, id);
        *size += text.size;
        if (*size > MAX_DECODED_BYTES)
            return fail(err, TRIT_E_ARGUMENT,
                        "tokens: more than %d MiB of text; send them in parts",
                        MAX_DECODED_BYTES >> 20);
        if (out)
            bytes_append(out, text.data, text.size);
    }
    return out && out->failed ? fail_nomem(err) : 0;
}

static int detokenize(struct route_context *ctx, struct trit_error *err)
{
    struct bytes text = {0};
    size_t size;
    int rc = decode(ctx, &text, &size, err);
    if (!rc)
        rc = route_reply(ctx, json_pack("{so}", "content", json_text(text.data, text.size)), err);
    bytes_free(&text);
    return rc;
}

/* A few ids can stand for much text, which is held as it is, repaired, as JSON and as the reply. */
static int measure_text(struct route_context *ctx, struct trit_error *err)
{
    size_t size;
    int rc = decode(ctx, NULL, &size, err);
    return rc ? rc : route_then(ctx, step_claiming(ON_WORKER, detokenize, 4 * size));
}

int route_detokenize(struct route_context *ctx, struct trit_error *err)
{
    if (!json_is_array(field_get(ctx->body, "tokens")))
        return fail(err, TRIT_E_ARGUMENT, "tokens: must be an array");
    return route_find_model(ctx, false, step_on(ON_WORKER, measure_text), err);
}
