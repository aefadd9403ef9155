/* From MODEL to an open model, with the user kept informed. */
#ifndef TRIT_CLI_LOAD_H
#define TRIT_CLI_LOAD_H

#include "cli/cli.h"
#include "hub/hub.h"

/* Downloads what is missing. The caller frees out->path. */
int load_resolve(struct hub_model *out, const char *model, struct trit_error *err);
/* What the options and TRIT_ISA say. */
struct trit_model_options load_options(const struct options *o);
/* Opens the model with those. */
int load_model(struct trit_model **out, const char *path, const struct options *o,
               struct trit_error *err);
/* Says which kernels and threads were chosen, and why if they are not the fastest. Call it once
 * the input has been accepted, so that a refusal is the only line. */
void load_announce(const struct trit_model *model);

#endif
