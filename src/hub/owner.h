/* Whose a sidecar is. Models of one shape can load each other's towers and drafters, and then give
 * wrong answers or slow ones, so only names tell them apart. */
#ifndef TRIT_HUB_OWNER_H
#define TRIT_HUB_OWNER_H

#include "hub/listing.h"

/* Fails with TRIT_E_ARGUMENT if the sidecar at `path` belongs to another model than `model`.
 * `neighbours` are the models in the same folder or repository. */
int owner_check(const char *path, const char *model, const struct listing *neighbours,
                struct trit_error *err);
/* Whether the names speak as much for `other` as for `model`, although the two are not packings of
 * one model. A tower that fits both may then be either's. */
bool owner_may_be(const char *path, const char *model, const char *other);

#endif
