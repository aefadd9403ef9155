/* Scoring the replies of a receipt afresh. */
#ifndef TRIT_TOOLS_EVAL_RESCORE_H
#define TRIT_TOOLS_EVAL_RESCORE_H

#include "tools/console/console.h"
#include "tools/eval/receipt.h"
#include "tools/eval/sandbox.h"

/* Changes the records in memory alone, and notes each outcome that differs. */
int score_receipt(struct receipt *r, const struct sandbox *sandbox, const struct console *console,
                  struct trit_error *err);

#endif
