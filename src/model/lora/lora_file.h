/* LoRA adapters on disk, as GGUF files or PEFT folders. They are checked against a model and bound
 * to its weights, but not loaded. */
#ifndef TRIT_MODEL_LORA_LORA_FILE_H
#define TRIT_MODEL_LORA_LORA_FILE_H

#include "model/plan.h"

enum { MAX_LORA_RANK = 1024 }; /* of all the adapters of one matrix together */

/* What one adapter adds to one matrix: scale * B A. Reading gives the model's order of rows and
 * columns. A matrix that the adapter leaves alone has rank 0. */
struct lora_pair {
    struct source a, b;
    size_t rank;
    bool a_transposed; /* A has a row for each input, as a GGUF has it for the embedding. */
    double scale;
};

struct lora_file {
    struct gguf gguf;
    struct safetensors safetensors;
    struct lora_pair *pairs; /* There is one for each of the plan's weights. */
};

struct lora_files {
    struct lora_file *items;
    size_t count;
};

/* Opens the adapters that the options name. `files` starts zeroed, and is to be closed even after
 * a failure. */
int lora_files_open(struct lora_files *files, const struct checkpoint *c,
                    const struct trit_model_options *options, struct trit_error *err);
void lora_files_close(struct lora_files *files);

/* Returns the total rank that they give a weight, by its index in the plan. */
size_t lora_files_rank(const struct lora_files *files, size_t weight);

#endif
