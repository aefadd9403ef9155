/* Shows a reply as it is written: the answer on standard output, and all else on standard error. */
#ifndef TRIT_CLI_REPLY_PRINTER_H
#define TRIT_CLI_REPLY_PRINTER_H

#include "chat/local.h"

/* What was shown. It starts zeroed, and its owner frees the texts. */
struct printed_reply {
    struct bytes reasoning, answer;
    struct reply_outcome outcome;
};

/* Runs the job, and ends with its notices and timings. */
int reply_print(struct printed_reply *out, const struct local_chat *chat,
                const struct chat_job *job, const struct engine_submission *submission,
                struct trit_error *err);

#endif
