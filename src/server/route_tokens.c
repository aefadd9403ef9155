/* /tokenize and /detokenize, which need no weights and do not wait for a turn. */
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "server/protocols/body.h"
#include "server/routes.h"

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
static json_t *token_json(const struct tokenizer *tokenizer, int32_t id, bool with_piece)
{
    if (!with_piece)
        return json_integer(id);
    struct span text = tokenizer_text(tokenizer, id);
    bool whole = utf8_valid_prefix(text) == text.size;
    return json_pack("{si so}", "id", id, "piece",
                     whole ? json_text(text.data, text.size) : json_byte_values(text));
}

int route_tokenize(struct route_context *v, struct trit_error *err)
{
    struct tokenizing t;
    struct model_entry *m = NULL;
    struct token_list ids = {0};
    int rc = parse_tokenizing(&t, v->body, err);
    if (!rc)
        rc = route_acquire_model(v, false, &m, err);
    if (!rc) {
        route_begin_tokenizing(v);
        rc = encode(m->tokenizer, &t, &ids, err);
        route_end_tokenizing(v);
    }
    if (!rc) {
        json_t *tokens = json_array();
        for (size_t i = 0; i < ids.count; i++)
            tokens = json_push(tokens, token_json(m->tokenizer, ids.ids[i], t.with_pieces));
        rc = route_reply(v, json_pack("{so}", "tokens", tokens), err);
    }
    free(ids.ids);
    models_release(&v->server->models, m);
    return rc;
}

static int decode(const struct model_entry *m, const json_t *tokens, struct bytes *out,
                  struct trit_error *err)
{
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        int32_t id;
        int rc = token_from_json(json_array_get(tokens, i), m->checkpoint->hp.vocabulary, "tokens",
                                 &id, err);
        if (rc)
            return rc;
        struct span text = tokenizer_text(m->tokenizer, id);
        if (out->size + text.size > MAX_DECODED_BYTES)
            return fail(err, TRIT_E_ARGUMENT,
                        "tokens: more than %d MiB of text; send them in parts",
                        MAX_DECODED_BYTES >> 20);
        bytes_append(out, text.data, text.size);
    }
    return out->failed ? fail_nomem(err) : 0;
}

int route_detokenize(struct route_context *v, struct trit_error *err)
{
    const json_t *tokens = field_get(v->body, "tokens");
    if (!json_is_array(tokens))
        return fail(err, TRIT_E_ARGUMENT, "tokens: must be an array");
    struct model_entry *m = NULL;
    struct bytes text = {0};
    int rc = route_acquire_model(v, false, &m, err);
    if (!rc)
        rc = decode(m, tokens, &text, err);
    if (!rc)
        rc = route_reply(v, json_pack("{so}", "content", json_text(text.data, text.size)), err);
    bytes_free(&text);
    models_release(&v->server->models, m);
    return rc;
}
