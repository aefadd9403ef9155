/* Every form of `trit eval` opens its suite and shows its results through these. */
#ifndef TRIT_CLI_EVAL_FILES_H
#define TRIT_CLI_EVAL_FILES_H

#include "cli/cli.h"
#include "tools/eval/run.h"

/* Refuses an --html that is this file. */
int eval_protect(const char *path, const struct options *o, struct trit_error *err);
/* The caller frees *out, even after a failure. */
int eval_open_suite(struct suite *out, const char *name, const struct options *o,
                    struct trit_error *err);
/* Prints the receipts' results as the options ask, and writes the page if they ask for one. */
int eval_show(const struct receipt *receipts, size_t count, const struct options *o,
              struct trit_error *err);

#endif
