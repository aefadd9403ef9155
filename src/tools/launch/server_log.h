/* What becomes of a launch's log once its server has stopped. */
#ifndef TRIT_TOOLS_LAUNCH_SERVER_LOG_H
#define TRIT_TOOLS_LAUNCH_SERVER_LOG_H

#include "base/bytes.h"
#include "base/error.h"

/* Gives `show` the log, or the last MiB of a longer one. */
void server_log_show(const char *path, void (*show)(struct span text));
/* Moves the log to `kept`, in place of an earlier one, and says so. An empty log is left. */
void server_log_keep(const char *path, const char *kept, const struct trit_log *notes);

#endif
