/* An adapter as the PEFT library saves it: adapter_config.json and adapter_model.safetensors. */
#ifndef TRIT_MODEL_LORA_PEFT_H
#define TRIT_MODEL_LORA_PEFT_H

#include "format/safetensors.h"

/* Whether the path names one of a folder's files, which is of no use without the other. */
bool peft_is_file(const char *path);

/* Refuses a configuration that asks for more than plain pairs. The caller frees both results, even
 * after a failure. */
int peft_open(json_t **config, struct safetensors *tensors, const char *folder,
              struct trit_error *err);

/* Finds the factor of B A for a module whose tensors have this rank. */
int peft_scale(double *out, const json_t *config, struct span module, size_t rank,
               struct trit_error *err);

/* Fails if the configuration makes the embedding and the head share a pair. */
int peft_check_untied(const json_t *config, struct trit_error *err);

#endif
