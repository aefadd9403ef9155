/* Whether a model's files are intact, and this machine computes them rightly. Each call gives a
 * line of results for each check that passes, and stops at one that fails. */
#ifndef TRIT_TOOLS_VALIDATE_VALIDATE_H
#define TRIT_TOOLS_VALIDATE_VALIDATE_H

#include "hub/sidecars.h"
#include "tools/console/console.h"

/* Checks the checksums and the structure. Without `sha256`, the hub's or the catalog's is used. */
int validate_files(const struct console *console, const char *path, const char *sha256,
                   struct trit_error *err);
int validate_sidecars(const struct console *console, const struct sidecars *s,
                      struct trit_error *err);

struct loaded_model {
    struct trit_model *model;
    const char *path;
    const char *mmproj, *template_file; /* Either may be NULL. */
    bool quantized;                     /* A float tower is to be run as Q8_0. */
};

/* Checks the tower, the tokenizer, the template, the kernels and one forward pass. */
int validate_loaded(const struct console *console, const struct loaded_model *m,
                    struct trit_error *err);

#endif
