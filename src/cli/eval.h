/* The pieces of `trit eval`. */
#ifndef TRIT_CLI_EVAL_H
#define TRIT_CLI_EVAL_H

#include "cli/cli.h"
#include "tools/eval/run.h"

/* eval.c */

#define EVAL_FORMS "compare|score|print" /* which stand in the place of a suite */

int eval_open_suite(struct suite *out, const char *name, const struct options *o,
                    struct trit_error *err);
/* Prints the receipts' results as the options ask, and writes the page if they ask for one. */
int eval_show(const struct receipt *receipts, size_t count, const struct options *o,
              struct trit_error *err);
/* Refuses an --html that is this file. */
int eval_spare(const char *path, const struct options *o, struct trit_error *err);

/* eval_run.c */

int eval_run(const char *suite, const struct options *o, struct trit_error *err);

#endif
