/* PrismML's files of key means. */
#ifndef TRIT_ENGINE_KEY_BIAS_H
#define TRIT_ENGINE_KEY_BIAS_H

#include "model/hparams.h"

/* Fills means[attention layer][kv_heads][head_dim], unrotated and in trit's order of channels. */
int key_bias_read(float *means, const char *path, const struct hparams *hp, struct trit_error *err);

#endif
