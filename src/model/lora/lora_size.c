#include "model/lora/lora_size.h"

#include "base/half.h"
#include "compute/gpu/open.h"

static uint64_t matrix_bytes(size_t width, size_t rows)
{
    return gpu_matrix_bytes(
        &(struct source){.width = width, .rows = rows, .stored = PACK_F16, .plain = PACK_F16});
}

struct lora_size lora_size_of(const struct lora_files *files, const struct checkpoint *c)
{
    struct lora_size size = {0};
    for (size_t i = 0; files->count && i < c->plan->n_weights; i++) {
        const struct source *own = &c->plan->weights[i].source;
        const size_t rank = lora_files_rank(files, i);
        const uint64_t tall = (uint64_t)round_up(own->rows, ADDEND_TILE) * rank * sizeof(half);
        size.rank = max_size(size.rank, rank);
        if (i == ROLE_EMBEDDING) {
            size.embedding = matrix_bytes(rank, own->width);
            size.table = tall;
        } else {
            *(i == ROLE_HEAD ? &size.head : &size.layers[i / ROLE_COUNT]) +=
                matrix_bytes(own->width, rank) + tall;
        }
    }
    return size;
}

int lora_probe(struct lora_size *out, const struct checkpoint *c,
               const struct trit_model_options *options, struct trit_error *err)
{
    struct lora_files files = {0};
    const int rc = lora_files_open(&files, c, options, err);
    if (!rc)
        *out = lora_size_of(&files, c);
    lora_files_close(&files);
    return rc;
}

/* Drafters use the model's head too, for at most LOGIT_ROWS rows whatever the batch. */
size_t lora_lay_out(struct rows *narrow, struct buffer *buffer, size_t rank, size_t batch)
{
    size_t used = 0;
    if (rank)
        *narrow = take_rows(buffer, &used, MAX_PRODUCTS * rank, max_size(batch, LOGIT_ROWS));
    return used * sizeof(float);
}
