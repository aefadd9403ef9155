#include "engine/key_bias.h"

#include <math.h>
#include <stdio.h>

#include "base/half.h"

/* Undoes the rotation that keys get when 64 divides their size, which is its own inverse. */
static void unrotate(float *x, size_t dim)
{
    const size_t block = dim % 64 ? 1 : dim & -dim;
    for (size_t stride = 1; stride < block; stride *= 2)
        for (size_t i = 0; i < dim; i++)
            if (!(i & stride)) {
                const float a = x[i], b = x[i + stride];
                x[i] = (a + b) * (float)M_SQRT1_2;
                x[i + stride] = (a - b) * (float)M_SQRT1_2;
            }
}

/* In GGUF a llama's RoPE pairs are neighbours, and here they are half a head apart. */
static void part_pairs(float *x, size_t dim)
{
    float file[MAX_HEAD_DIM];
    memcpy(file, x, dim * sizeof *x);
    for (size_t i = 0; i < dim; i++)
        x[i % 2 * (dim / 2) + i / 2] = file[i];
}

static int read_layer(float *mean, const struct gguf *g, size_t layer, size_t width,
                      struct trit_error *err)
{
    const char *path = g->file.path;
    char name[48];
    snprintf(name, sizeof name, "kv_bar.blk.%zu.k", layer);
    const struct tensor *t = tensor_find(&g->tensors, name);
    if (!t)
        return fail(err, TRIT_E_FORMAT, "%s: made for another model: it has no tensor %s", path,
                    name);
    if (t->width * t->rows != width)
        return fail(err, TRIT_E_FORMAT,
                    "%s: made for another model: tensor %s has %zu values, and the keys have %zu",
                    path, name, t->width * t->rows, width);
    if (t->packing != PACK_F32)
        return fail(err, TRIT_E_FORMAT, "%s: tensor %s is %s, not F32", path, name,
                    packing_info(t->packing)->name);
    int rc = file_read_at(t->file, t->offset, mean, width * sizeof *mean, err);
    for (size_t i = 0; !rc && i < width; i++)
        if (!(fabsf(mean[i]) <= HALF_MAX))
            rc = fail(err, TRIT_E_FORMAT, "%s: damaged: tensor %s holds %g", path, name, mean[i]);
    return rc;
}

static int read_means(float *means, const struct gguf *g, const struct hparams *hp,
                      struct trit_error *err)
{
    const char *path = g->file.path;
    const size_t dim = hp->head_dim, layers = hparams_attention_layers(hp);
    double rotated = 0;
    if (!span_equals(gguf_string(gguf_find(g, "general.type")), "kv-mean-center"))
        return fail(err, TRIT_E_FORMAT,
                    "%s: not a file of key means: its general.type is not kv-mean-center", path);
    if (!gguf_number(gguf_find(g, "kv_mean_center.k_rot"), 0, &rotated))
        return fail(err, TRIT_E_FORMAT,
                    "%s: no kv_mean_center.k_rot says whether its means are rotated; leave the "
                    "file out, and trit measures them",
                    path);
    if (g->tensors.count > layers + hp->mtp_layers)
        return fail(err, TRIT_E_FORMAT,
                    "%s: made for another model: it has %zu tensors for %zu attention layers", path,
                    g->tensors.count, layers);

    for (size_t layer = 0; layer < hp->layers; layer++) {
        if (hp->recurrent[layer])
            continue;
        int rc = read_layer(means, g, layer, hp->kv_heads * dim, err);
        if (rc)
            return rc;
        for (size_t head = 0; head < hp->kv_heads; head++, means += dim) {
            if (rotated != 0)
                unrotate(means, dim);
            if (hp->arch == ARCH_LLAMA)
                part_pairs(means, dim);
        }
    }
    return 0;
}

int key_bias_read(float *means, const char *path, const struct hparams *hp, struct trit_error *err)
{
    struct gguf g = {0};
    int rc = gguf_open(&g, path, err);
    if (!rc)
        rc = read_means(means, &g, hp, err);
    gguf_close(&g);
    return rc;
}
