#include "model/activations.h"

struct rows take_rows(struct buffer *buffer, size_t *used, size_t width, size_t n_rows)
{
    struct rows r = {buffer, *used, width, round_up(width, 32) + 16};
    *used += n_rows * r.stride;
    return r;
}

size_t activations_lay_out(struct activations *a, struct buffer *buffer, const struct hparams *hp,
                           size_t batch, bool head)
{
    const size_t q = hp->heads * hp->head_dim, kv = hp->kv_heads * hp->head_dim;
    const size_t inner = hp->gdn_value_heads * hp->gdn_dim;
    size_t common = 0;
    a->x = take_rows(buffer, &common, hp->embd, batch);
    a->angles = take_rows(buffer, &common, hp->rope.dims, batch);
    a->logits = take_rows(buffer, &common, hp->vocabulary, head ? min_size(batch, LOGIT_ROWS) : 0);

    size_t attention = common, recurrent = common, ffn = common, last = common;
    a->q = take_rows(buffer, &attention, hp->arch == ARCH_QWEN35 ? 2 * q : q, batch);
    a->k = take_rows(buffer, &attention, kv, batch);
    a->v = take_rows(buffer, &attention, kv, batch);
    a->attended = take_rows(buffer, &attention, q, batch);
    a->qkv = take_rows(buffer, &recurrent, hparams_gdn_channels(hp), batch);
    a->z = take_rows(buffer, &recurrent, inner, batch);
    a->alpha = take_rows(buffer, &recurrent, hp->gdn_value_heads, batch);
    a->beta = take_rows(buffer, &recurrent, hp->gdn_value_heads, batch);
    a->recalled = take_rows(buffer, &recurrent, inner, batch);
    a->hidden = take_rows(buffer, &ffn, hp->ff, batch);
    a->normed = take_rows(buffer, &last, hp->embd, batch);
    return max_size(max_size(attention, recurrent), max_size(ffn, last)) * sizeof(float);
}

struct workload activations_workload(const struct hparams *hp, size_t batch)
{
    const size_t mixed = max_size(hp->heads * hp->head_dim, hp->gdn_value_heads * hp->gdn_dim);
    return (struct workload){
        .rows = batch,
        .width = max_size(max_size(hp->embd, hp->ff), mixed),
        .heads = hp->heads,
        .head_dim = hp->head_dim,
        .gdn_dim = hp->gdn_dim,
        .gdn_channels = hparams_gdn_channels(hp),
        .vocabulary = hp->vocabulary,
    };
}
