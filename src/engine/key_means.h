/* The means that are taken off keys before they are stored as Q4_0. All of a query's scores move
 * together, so attention is the same, but the four bits are spent on what tells keys apart. */
#ifndef TRIT_ENGINE_KEY_MEANS_H
#define TRIT_ENGINE_KEY_MEANS_H

#include "base/digest.h"
#include "model/model.h"
#include "text/tokenizer/tokenizer.h"

/* Refuses options->key_bias unless the keys are Q4_0 and the file suits the model. It is quick, so
 * it can come before the weights are loaded. */
int key_means_check(const struct hparams *hp, const struct trit_model_options *options,
                    struct trit_error *err);

/* Fills m->key_means if the keys are Q4_0: from options->key_bias, or else by running the model on
 * a fixed text. Must come before any sequence is run. */
int key_means_load(struct model *m, const struct tokenizer *tokenizer,
                   const struct trit_model_options *options, struct trit_error *err);

/* Of all the means. Cached keys are of use only with the means that they were stored with. */
int key_means_digest(const struct model *m, struct digest *out, struct trit_error *err);

#endif
