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

/* eval_header.c: a receipt's header, in two steps. The caller frees it, even after a failure. */

int eval_header(json_t **out, const struct suite *suite, const struct options *o,
                struct trit_error *err);
/* Downloads what is missing, and reads all of the model. */
int eval_header_local(json_t *header, const struct suite *suite, const struct options *o,
                      struct trit_error *err);
/* The engine's options that were given, by their long names; NULL if memory ran out. */
json_t *eval_engine_options(const struct options *o);

#endif
