/* trit_embed: from texts to the tokens that are embedded, as the model's files prescribe. */
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "engine/embedding.h"
#include "engine/engine.h"

#define POOLING_FLAG "pooling_mode_"

enum { MODULES_LIMIT = 1 << 20 };
enum { GGUF_POOL_NONE, GGUF_POOL_MEAN, GGUF_POOL_FIRST, GGUF_POOL_LAST };

static int refuse_pooling(const struct checkpoint *c, struct trit_error *err)
{
    return fail(err, TRIT_E_UNSUPPORTED,
                "%s: its pooling is neither by the last token nor by the mean; choose one of those",
                c->path);
}

static int pooling_of_gguf(const struct checkpoint *c, enum trit_pooling *out,
                           struct trit_error *err)
{
    char key[64];
    double type = GGUF_POOL_NONE;
    snprintf(key, sizeof key, "%s.pooling_type", architecture_name(c->hp.arch));
    gguf_number(gguf_find(&c->gguf, key), 0, &type);
    *out = type == GGUF_POOL_MEAN ? TRIT_POOL_MEAN : TRIT_POOL_LAST;
    const bool known = type == GGUF_POOL_NONE || type == GGUF_POOL_MEAN || type == GGUF_POOL_LAST;
    return known ? 0 : refuse_pooling(c, err);
}

/* Older releases of sentence-transformers write a flag for each mode, and newer ones its name.
 * Returns TRIT_POOL_DEFAULT for any other mode, and for several, whose vectors would be joined. */
static enum trit_pooling pooling_of_config(json_t *config)
{
    struct span mode = json_span(json_object_get(config, "pooling_mode"));
    size_t n_flags = 0;
    const char *key;
    json_t *value;
    json_object_foreach (config, key, value) {
        if (json_is_true(value) && span_starts_with(span_of(key), POOLING_FLAG)) {
            mode = span_of(key + strlen(POOLING_FLAG));
            n_flags++;
        }
    }
    if (n_flags > 1)
        return TRIT_POOL_DEFAULT;
    if (span_equals(mode, "mean") || span_equals(mode, "mean_tokens"))
        return TRIT_POOL_MEAN;
    return span_equals(mode, "lasttoken") ? TRIT_POOL_LAST : TRIT_POOL_DEFAULT;
}

/* A folder has the file if sentence-transformers wrote it. */
static int pooling_of_folder(const struct checkpoint *c, enum trit_pooling *out,
                             struct trit_error *err)
{
    json_t *config = NULL;
    char *path = path_join(c->path, "1_Pooling/config.json");
    const int rc = path ? file_read_json(path, &config, err) : fail_nomem(err);
    *out = rc ? TRIT_POOL_LAST : pooling_of_config(config);
    json_decref(config);
    free(path);
    if (rc)
        return rc == TRIT_E_NOT_FOUND ? 0 : rc;
    return *out == TRIT_POOL_DEFAULT ? refuse_pooling(c, err) : 0;
}

/* sentence-transformers may list further steps after the pooling, and each changes the vector. */
static int check_modules(const struct checkpoint *c, struct trit_error *err)
{
    static const char *const known[] = {"Transformer", "Pooling", "Normalize"};
    json_t *modules = NULL;
    struct bytes text = {0};
    char *path = path_join(c->path, "modules.json");
    int rc = path ? file_read_text(path, MODULES_LIMIT, &text, err) : fail_nomem(err);
    if (!rc && (rc = json_parse(bytes_span(&text), 0, &modules, err)))
        error_prefix(err, path);
    for (size_t i = 0; !rc && i < json_array_size(modules); i++) {
        const char *type = json_span(json_object_get(json_array_get(modules, i), "type")).data;
        const char *dot = strrchr(type, '.'), *name = dot ? dot + 1 : type;
        bool runs = false;
        for (size_t j = 0; j < COUNT_OF(known); j++)
            runs |= !strcmp(name, known[j]);
        if (!runs)
            rc = fail(err, TRIT_E_UNSUPPORTED, "%s: trit cannot run its %.64s module", path, name);
    }
    json_decref(modules);
    bytes_free(&text);
    free(path);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

static int choose_pooling(const struct checkpoint *c, enum trit_pooling *pooling,
                          struct trit_error *err)
{
    if (*pooling == TRIT_POOL_LAST || *pooling == TRIT_POOL_MEAN)
        return 0;
    if (*pooling != TRIT_POOL_DEFAULT)
        return fail(err, TRIT_E_ARGUMENT, "pooling: %d is not a trit_pooling", (int)*pooling);
    return c->container == CONTAINER_GGUF ? pooling_of_gguf(c, pooling, err)
                                          : pooling_of_folder(c, pooling, err);
}

/* A text that is cut keeps its closing token, since that is the one which last-token pooling reads.
 */
static int tokenize(const struct trit_model *model, const char *text, bool truncate,
                    struct token_list *out, struct trit_error *err)
{
    const struct tokenizer *t = engine_tokenizer(model);
    const size_t context = trit_model_info(model)->context, closing = tokenizer_adds_eos(t);
    if (!text || !*text)
        return fail(err, TRIT_E_ARGUMENT, "it is empty");
    int rc = tokenizer_adds_bos(t) ? token_list_push(out, tokenizer_bos(t), err) : 0;
    if (!rc)
        rc = tokenizer_split(t, span_of(text), false, out, err);
    if (rc)
        return rc;
    if (out->count + closing > context && !truncate)
        return fail(err, TRIT_E_CONTEXT, "it has %zu tokens, but the context holds only %zu",
                    out->count + closing, context);
    out->count = min_size(out->count, context - closing);
    return closing ? token_list_push(out, tokenizer_eos(t), err) : 0;
}

static int tokenize_all(const struct trit_model *model, const struct trit_embed_request *request,
                        struct token_list *inputs, struct trit_error *err)
{
    for (size_t i = 0; i < request->n_texts; i++) {
        const int rc = tokenize(model, request->texts[i], request->truncate, &inputs[i], err);
        if (rc) {
            char what[32];
            snprintf(what, sizeof what, "text %zu", i);
            error_prefix(err, what);
            return rc;
        }
    }
    return 0;
}

int trit_embed(struct trit_model *model, const struct trit_embed_request *request, float *vectors,
               struct trit_error *err)
{
    const size_t count = request->n_texts;
    enum trit_pooling pooling = request->pooling;
    const struct checkpoint *c = engine_checkpoint(model);
    int rc = c->container == CONTAINER_GGUF ? 0 : check_modules(c, err);
    if (!rc)
        rc = choose_pooling(c, &pooling, err);
    if (rc || !count)
        return rc;
    struct token_list *inputs = calloc(count, sizeof *inputs);
    if (!inputs)
        return fail_nomem(err);
    rc = tokenize_all(model, request, inputs, err);
    if (!rc)
        rc = engine_embed(model, inputs, count, pooling, &request->progress, vectors, err);
    for (size_t i = 0; i < count; i++)
        free(inputs[i].ids);
    free(inputs);
    return rc;
}
