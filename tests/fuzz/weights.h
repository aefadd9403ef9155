/* What a plan promises the loader: each weight can be read from its file into a buffer of the size
 * that it asks for. */
#ifndef TRIT_TESTS_FUZZ_WEIGHTS_H
#define TRIT_TESTS_FUZZ_WEIGHTS_H

#include "fuzz.h"

#include "model/plan.h"

void read_weights(const struct weight_plan *weights, size_t count);
void read_model(const struct checkpoint *c);
/* These two plan the adapter or the tower first, which may refuse it. */
void read_adapter(const struct checkpoint *c, const char *path);
void read_tower(const struct checkpoint *c, const char *mmproj, bool quantize);

#endif
