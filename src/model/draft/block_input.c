/* The rows that enter a block drafter: the target's embeddings of the anchor and the mask.
 *
 * DSpark is also told how noisy each row is, by adding W2 silu(W1 features(level) + b1) + b2. The
 * level is the highest for the anchor and the lowest for a mask, so there are only two such rows,
 * and the matrices are read once and not kept.
 */
#include <math.h>
#include <stdlib.h>

#include "model/draft/block.h"

static void level_features(float out[SNR_FEATURES], double level)
{
    const size_t pairs = SNR_FEATURES / 2;
    for (size_t j = 0; j < pairs; j++) {
        const double angle = level * pow(10000, -(double)j / (double)pairs);
        out[j] = (float)sin(angle);
        out[pairs + j] = (float)cos(angle);
    }
}

/* out = w in + bias, for two rows. */
static int transform(float *out, const struct source *w, const struct source *bias, const float *in,
                     struct trit_error *err)
{
    struct lookup matrix = {0};
    float *offsets = NULL;
    int rc = read_vector(&offsets, bias, FIX_NONE, err);
    if (!rc)
        rc = lookup_open(&matrix, w, NULL, err);
    for (size_t row = 0; !rc && row < w->rows; row++) {
        rc = lookup_read(&matrix, row, err);
        for (size_t i = 0; !rc && i < 2; i++)
            out[i * w->rows + row] =
                offsets[row] + host_dot(matrix.row, in + i * w->width, w->width);
    }
    lookup_close(&matrix);
    free(offsets);
    return rc;
}

static int load_noise(struct draft_block *d, struct trit_error *err)
{
    const struct block_sources *s = &d->file.host;
    if (!s->snr[0].tensor)
        return 0;
    const size_t count = 2 * d->net.hp->embd;
    float features[2 * SNR_FEATURES], *hidden = calloc(count, sizeof *hidden);
    level_features(features, 1000);
    level_features(features + SNR_FEATURES, 0);
    d->noise_levels = malloc(count * sizeof *d->noise_levels);
    int rc = hidden && d->noise_levels
                 ? transform(hidden, &s->snr[0], &s->snr_bias[0], features, err)
                 : fail_nomem(err);
    for (size_t i = 0; !rc && i < count; i++)
        hidden[i] /= 1 + expf(-hidden[i]);
    if (!rc)
        rc = transform(d->noise_levels, &s->snr[1], &s->snr_bias[1], hidden, err);
    free(hidden);
    return rc;
}

static int load_scaling(struct draft_block *d, struct trit_error *err)
{
    const size_t embd = d->net.hp->embd;
    float *values = calloc(embd + 1, sizeof *values);
    if (!values)
        return fail_nomem(err);
    for (size_t i = 0; i < embd; i++)
        values[i] = d->file.embedding_scale != 0 ? d->file.embedding_scale : 1;
    const int rc = upload_floats(d->net.backend, &d->scaling, values, embd + 1, err);
    free(values);
    return rc;
}

int block_load_input(struct draft_block *d, struct trit_error *err)
{
    const int rc = load_noise(d, err);
    return !rc && (d->noise_levels || d->file.embedding_scale != 0) ? load_scaling(d, err) : rc;
}

/* Scales the embeddings of `count` anchors and the mask, and adds their noise levels. It is a
 * convolution of one fixed tap, so the rows need not come to the host. */
static struct rows condition(struct draft_block *d, struct rows embeddings, size_t count)
{
    struct backend *b = d->net.backend;
    const size_t embd = embeddings.width;
    const struct row_mixing op = {
        .in = embeddings,
        .out = d->mixed,
        .delta = {d->scaling, .offset = embd, .width = 1},
        .base = d->scaling,
        .taps = 1,
        .group = embd,
        .accumulate = d->noise_levels != NULL,
    };
    for (size_t row = 0; d->noise_levels && row <= count; row++)
        write_row(b, op.out, row, d->noise_levels + (row == count ? embd : 0));
    b->mix_rows(b, &op, count + 1);
    return op.out;
}

int block_input(struct draft_block *d, const struct draft_request *requests, size_t count,
                struct trit_error *err)
{
    struct network *n = &d->net;
    struct input_row inputs[GROUP_SEQUENCES + 1];
    for (size_t i = 0; i < count; i++)
        inputs[i] = (struct input_row){.token = requests[i].tokens[requests[i].count - 1]};
    inputs[count] = (struct input_row){.token = d->file.mask};
    const int rc = model_embed(n->target, inputs, count + 1, d->normed, err);
    if (rc)
        return rc;
    const struct rows rows = d->scaling ? condition(d, d->normed, count) : d->normed;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < d->file.block; j++)
            copy_row(n->backend, n->a.x, i * d->file.block + j, rows, j ? count : i);
    return 0;
}
