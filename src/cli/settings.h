/* Turns the options of `run` into the settings of its request. */
#ifndef TRIT_CLI_SETTINGS_H
#define TRIT_CLI_SETTINGS_H

#include "chat/request.h"
#include "cli/cli.h"

/* Fills a zeroed request, but for its input. It fails for options that are wrong whatever the
 * model, and the request must be freed even then. The request may borrow from `grammar_text`. */
int settings_read(struct chat_request *r, const struct options *o, struct bytes *grammar_text,
                  struct trit_error *err);
/* Returns the breakers that --dry-sequence-breaker leaves. `items` is NULL if it was not given. */
struct texts settings_dry_breakers(const struct options *o);
/* Fails for the options that are wrong for this model. */
int settings_check(const struct chat_request *r, const struct trit_model *model,
                   struct trit_error *err);

#endif
