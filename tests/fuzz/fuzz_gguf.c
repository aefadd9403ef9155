/* Fields: a header; the number of zeros after it; for a sidecar, the fixture model that it is for.
 *
 * A change to one shape would only upset the offsets, so the header may also be described in JSON,
 * as {"keys": {KEY: value...}, "tensors": {NAME: [type id, dimension...]...}}. A list of those
 * describes the parts of a split file. The file is read as far as its plan and its tokenizer. */
#include <math.h>
#include <stdio.h>

#include "weights.h"

#include "engine/key_bias.h"
#include "format/gguf_writer.h"
#include "model/draft/block_file.h"
#include "text/tokenizer/tokenizer.h"

static const char *const TARGETS[] = {"dense-1bit-Q1_0.gguf", "dense-ternary-PQ2_0.gguf",
                                      "hybrid-1bit-Q1_0.gguf", "rotated-v2-PQ2_0.gguf",
                                      "vision/model-PQ2_0.gguf"};
static struct checkpoint *targets[COUNT_OF(TARGETS)];

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    for (size_t i = 0; i < COUNT_OF(TARGETS); i++)
        CHECK(!checkpoint_open(&targets[i], fixture_path(TARGETS[i]), true, NULL));
    return 0;
}

/* A header from its description */

static enum gguf_type type_of(const json_t *value)
{
    return json_is_string(value)    ? GGUF_STRING
           : json_is_boolean(value) ? GGUF_BOOL
           : json_is_integer(value) ? GGUF_I32
                                    : GGUF_F32;
}

/* null stands for NaN. */
static double number_of(const json_t *value, enum gguf_type type)
{
    if (type != GGUF_F32)
        return (int32_t)json_integer_value(value) + json_is_true(value);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static void put_value(struct gguf_writer *w, const char *key, const json_t *value)
{
    enum gguf_type type = type_of(json_is_array(value) ? json_array_get(value, 0) : value);
    if (json_is_array(value))
        gguf_put_array(w, key, type, json_array_size(value));
    else if (type == GGUF_STRING)
        gguf_put_string(w, key, json_span(value));
    else
        gguf_put_number(w, key, type, number_of(value, type));
    for (size_t i = 0; i < json_array_size(value); i++)
        if (type == GGUF_STRING)
            gguf_add_string(w, json_span(json_array_get(value, i)));
        else
            gguf_add_number(w, type, number_of(json_array_get(value, i), type));
}

static void put_tensor(struct gguf_writer *w, const char *name, const json_t *entry)
{
    struct tensor t = {.name = (char *)name};
    uint64_t dims[TENSOR_MAX_DIMS];
    size_t n_dims = 0;
    for (; n_dims < COUNT_OF(dims) && n_dims + 1 < json_array_size(entry); n_dims++)
        dims[n_dims] = (uint64_t)json_integer_value(json_array_get(entry, n_dims + 1));
    json_int_t id = json_integer_value(json_array_get(entry, 0));
    while (t.packing < PACK_I64 &&
           (t.packing == PACK_U32 || packing_info(t.packing)->gguf_id != id))
        t.packing++;
    if (tensor_set_shape(&t, dims, n_dims))
        gguf_put_tensor(w, &t);
}

static const char *write_part(const char *file, json_t *description)
{
    struct gguf_writer w = {0};
    struct bytes header = {0};
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(description, "keys"), name, value)
        put_value(&w, name, value);
    json_object_foreach (json_object_get(description, "tensors"), name, value)
        put_tensor(&w, name, value);
    CHECK(!gguf_writer_finish(&w, &header, NULL));
    const char *path = scratch_write_padded(file, bytes_span(&header), w.data_bytes);
    bytes_free(&header);
    gguf_writer_free(&w);
    return path;
}

/* The first part is written last, since its path is the one to keep. */
static const char *write_described(json_t *description)
{
    const size_t count = min_size(json_array_size(description), 4);
    const char *path = count ? NULL : write_part("model.gguf", description);
    for (size_t i = count; i--;) {
        char name[64];
        snprintf(name, sizeof name, "model-%05zu-of-%05zu.gguf", i + 1, count);
        path = write_part(name, json_array_get(description, i));
    }
    return path;
}

static const char *write_file(struct span header, json_t *zeros)
{
    json_t *description = json_loadb(header.data, header.size, JSON_ALLOW_NUL, NULL);
    const char *path = description ? write_described(description)
                                   : scratch_write_padded("model.gguf", header,
                                                          (uint64_t)json_integer_value(zeros));
    json_decref(description);
    json_decref(zeros);
    return path;
}

/* Reading */

static void read_tokenizer(const struct gguf *g)
{
    struct tokenizer *t;
    struct token_list tokens = {0};
    struct trit_error err;
    if (!accepted(tokenizer_from_gguf(&t, g, &err), &err))
        return;
    CHECK(!tokenizer_encode(t, span_of("!# t<|im_end|>"), NULL, &tokens, NULL));
    free(tokens.ids);
    tokenizer_free(t);
}

static void read_checkpoint(const char *path)
{
    struct checkpoint *c;
    struct trit_error err;
    if (!accepted(checkpoint_open(&c, path, true, &err), &err))
        return;
    read_model(c);
    read_tokenizer(&c->gguf);
    checkpoint_close(c);
}

static void read_drafter(const struct checkpoint *target, const char *path)
{
    struct block_file f = {0};
    struct trit_error err;
    if (accepted(block_file_open(&f, target, path, &err), &err)) {
        read_weights(f.c->plan->weights, f.c->plan->n_weights);
        for (size_t i = 0; i < f.c->hp.layers; i++)
            read_weights(f.parts[i], PART_COUNT);
        CHECK(block_file_info(&f).max_drafts <= MAX_BLOCK);
    }
    block_file_close(&f);
}

static void read_key_means(const struct hparams *hp, const char *path)
{
    struct trit_error err;
    float *means =
        calloc(hparams_attention_layers(hp) * hp->kv_heads, hp->head_dim * sizeof *means);
    CHECK(means);
    accepted(key_bias_read(means, path, hp, &err), &err);
    free(means);
}

static void read_sidecar(const struct checkpoint *target, const char *path)
{
    struct gguf_architecture architecture = gguf_peek(path);
    if (!architecture.name[0])
        read_key_means(&target->hp, path);
    else if (!strcmp(architecture.name, "clip"))
        read_tower(target, path, true);
    else if (!strcmp(architecture.name, architecture_name(target->hp.arch)))
        read_adapter(target, path);
    else
        read_drafter(target, path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size}, header = split_field(&input);
    const char *path = write_file(header, take_json(&input, JSON_DECODE_ANY));
    size_t i = 0;
    while (i < COUNT_OF(TARGETS) && !span_equals(input, TARGETS[i]))
        i++;
    if (i < COUNT_OF(TARGETS))
        read_sidecar(targets[i], path);
    else
        read_checkpoint(path);
    return 0;
}
