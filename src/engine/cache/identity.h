/* What decides whose a cache file is: the weights, and every setting that changes a bit of KV. */
#ifndef TRIT_ENGINE_CACHE_IDENTITY_H
#define TRIT_ENGINE_CACHE_IDENTITY_H

#include "engine/cache/disk_files.h"
#include "model/model.h"

/* The model's files are read whole once, and their digests noted in the folder, whose owner must
 * still be zero. A file is read again when its size or its dates change. */
int model_identity(struct digest *out, const struct folder *notes, const struct model *m,
                   const struct trit_model_options *options, struct trit_error *err);

#endif
