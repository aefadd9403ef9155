/* The checks of `trit validate`, which `serve --validate` makes too. */
#ifndef TRIT_CLI_VALIDATE_H
#define TRIT_CLI_VALIDATE_H

#include "cli/cli.h"

/* Prints a line for each check that the model at `path` passes, and stops at one that it fails. */
int validate_model(const char *path, const struct options *o, struct trit_error *err);

#endif
