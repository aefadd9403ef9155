/* A short text shows keys at its own few positions only, where RoPE has barely turned most pairs.
 * So each key is turned back to position 0 before it is averaged, and the mean is then given the
 * average turn of a long context. */
#include "engine/key_means.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/key_bias.h"
#include "model/layer.h"
#include "model/sequence.h"
#include "model/weights.h"

enum {
    MOST_TOKENS = 64, /* more gain nothing, and a large model takes seconds over these */
    HORIZON = 32768,  /* the positions that the means are for, if the model has as many */
    STEP = 32,
};

static const char TEXT[] =
    "The ferry left at 6:45, before the fog had lifted. \"Is the river always this high in "
    "March?\" she asked, and nobody answered.\n\n"
    "def mean(xs):\n    return sum(xs) / len(xs)  # fails if empty\n\n"
    "Plants turn light, water and carbon dioxide into sugar, which is why most food chains begin "
    "with them.";

struct calibration {
    struct model *model;
    size_t width;    /* of a layer's keys */
    size_t position; /* of the pass's first row */
    double *sums;    /* [attention layer][width] */
    float *row;
};

static size_t key_width(const struct hparams *hp)
{
    return hp->kv_heads * hp->head_dim;
}

/* One float more, since a model may have no attention layer. */
static float *new_means(const struct hparams *hp)
{
    return calloc(hparams_attention_layers(hp) * key_width(hp) + 1, sizeof(float));
}

/* Turns one RoPE pair of every head, and scales it. */
static void turn_pair(const struct model *m, float *keys, size_t pair, double angle, double gain)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const double c = gain * cos(angle), s = gain * sin(angle);
    for (float *x = keys + pair; x < keys + key_width(hp); x += hp->head_dim) {
        const double a = x[0], b = x[m->rope.pairs];
        x[0] = (float)(a * c - b * s);
        x[m->rope.pairs] = (float)(a * s + b * c);
    }
}

/* The first token is left out: it draws spare attention, and its key is like no other. */
static void add_keys(void *user, const struct stage *s, size_t index, size_t n_rows)
{
    const struct calibration *c = user;
    const struct model *m = c->model;
    for (size_t row = !c->position; row < n_rows; row++) {
        read_row(s->backend, c->row, s->a.k, row);
        for (size_t i = 0; i < m->rope.pairs; i++)
            turn_pair(m, c->row, i, -(double)(c->position + row) * m->rope.frequencies[i], 1);
        for (size_t j = 0; j < c->width; j++)
            c->sums[index * c->width + j] += c->row[j];
    }
}

static int run_step(struct calibration *c, struct sequence *s, const int32_t *tokens, size_t count,
                    struct trit_error *err)
{
    struct input_row inputs[STEP];
    int rc = sequence_reserve(c->model, s, count, err);
    if (rc)
        return rc;
    c->position = s->length;
    for (size_t i = 0; i < count; i++)
        inputs[i] = (struct input_row){.token = tokens[i], .place = text_place(s->length + i)};
    const struct segment segment = sequence_segment(s, 0, count);
    const struct observer observer = {.keys = add_keys, .user = c};
    rc = model_forward(
        c->model,
        &(struct pass){.batch = {&segment, 1, count}, .inputs = inputs, .observer = &observer},
        err);
    s->length += count;
    return rc;
}

/* With an F16 cache, since keys that are not centred yet might spoil the later layers'. Progress
 * goes on counting in bytes of weights. */
static int run_text(struct calibration *c, const int32_t *tokens, size_t count,
                    const struct trit_progress *progress, struct trit_error *err)
{
    struct model *m = c->model;
    const struct kv_format format = m->kv;
    const size_t step = min_size(STEP, m->batch);
    const uint64_t total = m->checkpoint->memory_bytes;
    struct sequence s = {0};
    int rc = 0;

    model_set_kv(m, (struct kv_format){TRIT_KV_F16, TRIT_KV_F16});
    while (!rc && s.length < count) {
        rc = progress_report(progress, total * s.length / count, total, err);
        if (!rc)
            rc = run_step(c, &s, tokens + s.length, min_size(step, count - s.length), err);
    }
    sequence_free(m, &s);
    model_set_kv(m, format);
    return rc ? rc : progress_report(progress, total, total, err);
}

/* The mean of the turns by f p, for p below n, is a turn by f (n - 1) / 2 that also shrinks. */
static void spread_over_context(const struct model *m, float *mean)
{
    const double n = (double)min_size(HORIZON, m->checkpoint->hp.context);
    for (size_t i = 0; i < m->rope.pairs; i++) {
        const double half_turn = m->rope.frequencies[i] / 2.0, below = n * sin(half_turn);
        turn_pair(m, mean, i, half_turn * (n - 1), below != 0 ? sin(n * half_turn) / below : 1);
    }
}

static int measure(float *means, struct model *m, const struct tokenizer *tokenizer,
                   const struct trit_model_options *options, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const size_t width = key_width(hp), layers = hparams_attention_layers(hp);
    struct calibration c = {.model = m, .width = width};
    struct token_list tokens = {0};
    c.sums = calloc(layers * width, sizeof *c.sums);
    c.row = malloc(width * sizeof *c.row);
    int rc = c.sums && c.row ? tokenizer_encode(tokenizer, span_of(TEXT), NULL, &tokens, err)
                             : fail_nomem(err);
    const size_t count = min_size(tokens.count, MOST_TOKENS);
    if (!rc) {
        log_printf(&options->log, "q4_0 keys: measuring their means on %zu built-in tokens", count);
        rc = run_text(&c, tokens.ids, count, &options->progress, err);
    }
    for (size_t i = 0; !rc && count > 1 && i < layers; i++) {
        for (size_t j = i * width; j < (i + 1) * width; j++)
            means[j] = (float)(c.sums[j] / (double)(count - 1));
        spread_over_context(m, means + i * width);
    }
    free(tokens.ids);
    free(c.sums);
    free(c.row);
    return rc;
}

static int read_file(float *means, const struct hparams *hp,
                     const struct trit_model_options *options, struct trit_error *err)
{
    if (options->key_type != TRIT_KV_Q4_0)
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: key means are only for q4_0 keys; choose that type, or leave the file out",
                    options->key_bias);
    return key_bias_read(means, options->key_bias, hp, err);
}

int key_means_check(const struct hparams *hp, const struct trit_model_options *options,
                    struct trit_error *err)
{
    if (!options->key_bias)
        return 0;
    float *means = new_means(hp);
    int rc = means ? read_file(means, hp, options, err) : fail_nomem(err);
    free(means);
    return rc;
}

int key_means_load(struct model *m, const struct tokenizer *tokenizer,
                   const struct trit_model_options *options, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const size_t width = key_width(hp), layers = hparams_attention_layers(hp);
    if (!options->key_bias && (m->kv.keys != TRIT_KV_Q4_0 || !layers))
        return 0;
    float *means = new_means(hp);
    if (!means)
        return fail_nomem(err);
    int rc = options->key_bias ? read_file(means, hp, options, err)
                               : measure(means, m, tokenizer, options, err);
    for (size_t i = 0; !rc && i < layers; i++)
        rc = upload_floats(model_attention_backend(m, i), &m->key_means[i], means + i * width,
                           width, err);
    free(means);
    return rc;
}

int key_means_digest(const struct model *m, struct digest *out, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const size_t width = key_width(hp);
    size_t count = 0;
    float *means = new_means(hp);
    if (!means)
        return fail_nomem(err);
    for (size_t i = 0; i < MAX_LAYERS && m->key_means[i]; i++, count += width) {
        struct backend *b = model_attention_backend(m, i);
        b->read(b, means + count, m->key_means[i], 0, width * sizeof *means);
    }
    int rc = digest_bytes(out, means, count * sizeof *means, err);
    free(means);
    return rc;
}
