/* LoRA adapters, loaded. A matrix W with adapters gives
 *
 *     y = W x + B (A x)
 *
 * in which x is not rotated, even if W takes it so. Rounding to low bits would erase the change, so
 * nothing is merged. Several adapters of one matrix are stacked into one pair of their total rank,
 * with their scales in B. model/layer.c runs the products.
 */
#ifndef TRIT_MODEL_LORA_LORA_H
#define TRIT_MODEL_LORA_LORA_H

#include "model/lora/lora_file.h"
#include "model/model.h"

/* Gives the model's weights their adapters, once it has its stages. model_free frees them. */
int lora_load(struct model *m, const struct lora_files *files, struct trit_error *err);

/* Adds the adapters' part to embeddings in a stage's rows, which are no longer rotated. */
void lora_embed(const struct model *m, const struct stage *s, const struct input_row *inputs,
                size_t n_rows, struct rows x);

#endif
