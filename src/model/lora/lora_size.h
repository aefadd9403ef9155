/* What adapters take once they are loaded. */
#ifndef TRIT_MODEL_LORA_LORA_SIZE_H
#define TRIT_MODEL_LORA_LORA_SIZE_H

#include "model/activations.h"
#include "model/lora/lora_file.h"

/* The sizes of matrices are those on a GPU, which are no smaller than on the CPU. */
struct lora_size {
    uint64_t layers[MAX_LAYERS];
    uint64_t head;
    uint64_t embedding; /* This is its B, which every stage has. */
    uint64_t table;     /* This is its A, which stays on the host. */
    size_t rank;        /* This is the largest, or 0 without adapters. */
};

struct lora_size lora_size_of(const struct lora_files *files, const struct checkpoint *c);
/* Opens the adapters for that, and closes them again. A failure leaves *out as it was. */
int lora_probe(struct lora_size *out, const struct checkpoint *c,
               const struct trit_model_options *options, struct trit_error *err);

/* Lays out a stage's rows for A x, of each matrix of a projection, and returns their bytes. */
size_t lora_lay_out(struct rows *narrow, struct buffer *buffer, size_t rank, size_t batch);

#endif
