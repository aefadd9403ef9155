/* trit eval SUITE: turns the options into a receipt's header, and runs the evaluation. */
#ifndef TRIT_CLI_EVAL_RUN_H
#define TRIT_CLI_EVAL_RUN_H

#include "cli/cli.h"

int eval_run(const char *suite, const struct options *o, struct trit_error *err);

#endif
