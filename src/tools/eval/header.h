/* What a receipt says was run: the program, the model, the suite and the settings. */
#ifndef TRIT_TOOLS_EVAL_HEADER_H
#define TRIT_TOOLS_EVAL_HEADER_H

#include "tools/console/console.h"
#include "tools/eval/suite.h"

/* Makes a header that has no model yet. `request` holds the user's fields for every request. The
 * caller frees *out, even after a failure. */
int header_make(json_t **out, const struct suite *suite, json_t *request,
                const struct console *console, struct trit_error *err);

struct header_model {
    struct span name;
    const char *path;
    json_t *options; /* These are the engine's that were given, by their long names. */
    const char *mmproj, *drafter, *key_means, *template_file, *isa; /* Each may be NULL. */
    const struct trit_lora *loras;
    size_t n_loras;
};

/* Describes a local model, which takes reading all of its files. */
int header_set_model(json_t *header, const struct header_model *m, const struct console *console,
                     struct trit_error *err);

#endif
