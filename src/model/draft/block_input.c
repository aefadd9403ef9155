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
        rc = lookup_open(&matrix, w, err);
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

int block_load_input(struct draft_block *d, struct trit_error *err)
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

static void condition(struct draft_block *d, size_t row)
{
    struct network *n = &d->net;
    const size_t embd = n->hp->embd;
    const float scale = d->file.embedding_scale != 0 ? d->file.embedding_scale : 1;
    read_row(n->backend, n->staging, n->a.x, row);
    for (size_t i = 0; i < embd; i++)
        n->staging[i] =
            scale * n->staging[i] + (d->noise_levels ? d->noise_levels[row * embd + i] : 0);
    write_row(n->backend, n->a.x, row, n->staging);
}

int block_input(struct draft_block *d, int32_t anchor, struct trit_error *err)
{
    struct network *n = &d->net;
    const struct input_row inputs[] = {{.token = anchor}, {.token = d->file.mask}};
    const size_t distinct = min_size(COUNT_OF(inputs), d->file.block);
    int rc = model_embed(n->target, inputs, distinct, n->a.x, err);
    if (rc)
        return rc;
    for (size_t row = 0; row < distinct && (d->noise_levels || d->file.embedding_scale != 0); row++)
        condition(d, row);
    for (size_t row = distinct; row < d->file.block; row++)
        copy_row(n->backend, n->a.x, row, n->a.x, 1);
    return 0;
}
