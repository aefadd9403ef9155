/* From the options of `run` to the settings of its request. */
#ifndef TRIT_CLI_SETTINGS_H
#define TRIT_CLI_SETTINGS_H

#include "chat/request.h"
#include "cli/cli.h"

/* Fills a zeroed request, but for its input. It fails for options that are wrong whatever the
 * model, and the request must be freed even then. */
int settings_read(struct chat_request *r, const struct options *o, struct trit_error *err);
/* Fails for those that are wrong for this model. */
int settings_check(const struct chat_request *r, const struct trit_model *model,
                   struct trit_error *err);

#endif
