/* What -v adds to the log. Each is one entry of many lines: a heading, and then the client's text
 * with a bar before each line, so that it cannot pass for the server's own words. */
#ifndef TRIT_SERVER_PROMPT_LOG_H
#define TRIT_SERVER_PROMPT_LOG_H

#include "chat/job.h"

/* Logs the prompt as the model gets it. `id` is that of its reply. */
void prompt_log_rendered(const struct trit_log *log, const char *id, const struct chat_job *job);
/* Logs the body of a request from which no prompt could be made. */
void prompt_log_refused(const struct trit_log *log, const char *id, const json_t *body);

#endif
