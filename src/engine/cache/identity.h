/* What decides whose a cache file is: the weights, and every setting that changes a bit of KV. */
#ifndef TRIT_ENGINE_CACHE_IDENTITY_H
#define TRIT_ENGINE_CACHE_IDENTITY_H

#include "base/digest.h"
#include "model/model.h"

struct identity {
    struct digest weights; /* This covers the content of the model's files alone, */
    struct digest owner;   /* and this the tower, the adapters and the settings too. */
};

/* Reads the open files that the weights came from, whatever their paths name by now. Each is read
 * whole once, and its digest noted in the folder until its size or its dates change. */
int identity_find(struct identity *out, const char *folder, const struct model *m,
                  const struct trit_model_options *options, struct trit_error *err);

#endif
