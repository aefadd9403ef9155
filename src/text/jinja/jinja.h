/* The Jinja that chat templates are written in.
 *
 * A template renders as it does in jinja2's immutable sandbox with the settings of Hugging Face
 * transformers: trim_blocks, lstrip_blocks, break and continue, and its tojson, raise_exception and
 * strftime_now. What is not implemented is TRIT_E_UNSUPPORTED, as are integers beyond 64 bits. Bad
 * syntax is TRIT_E_FORMAT. A failure while rendering, or a limit passed, is TRIT_E_ARGUMENT.
 * Messages give the line.
 */
#ifndef TRIT_TEXT_JINJA_H
#define TRIT_TEXT_JINJA_H

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

/* Templates come from untrusted files. At full depth, an optimised build needs a 512 KiB stack. */
enum {
    JINJA_MAX_SOURCE = 1 << 20,         /* bytes */
    JINJA_MAX_NESTING = 100,            /* blocks and brackets in the source */
    JINJA_MAX_DEPTH = 400,              /* expressions, blocks, calls and data, while rendering */
    JINJA_MAX_ARGUMENTS = 2048,         /* of all the calls in progress */
    JINJA_MAX_RANGE = 100 * 1000,       /* items, as in jinja2's sandbox */
    JINJA_MAX_STEPS = 50 * 1000 * 1000, /* a step is one node run, or a few bytes scanned */
    JINJA_MAX_MEMORY = 256 << 20,       /* bytes, for one compilation or rendering */
};

/* Read-only once compiled, so threads may share it. */
struct jinja;

struct jinja_input {
    json_t *data;      /* an object of variables from the user, or NULL */
    json_t *constants; /* more variables, which win, and count as the template's own text */
    /* If given, this may clear the marks of any string of `data`, at any depth, whose bytes then
     * count as that too. `text` is the JSON value's own storage. `key` is NULL in an array. */
    void (*unmark)(const void *user, const char *key, struct span text, uint8_t *marks);
    const void *user;
};

/* `source` is UTF-8 with any line endings. A byte order mark is skipped. */
int jinja_compile(struct jinja **out, struct span source, struct trit_error *err);
void jinja_free(struct jinja *jinja);

/* Appends the output to `text`, and as many bytes to `marks`: 1 for each byte that came from the
 * user's data, by whatever route, and 0 for the template's own. */
int jinja_render(const struct jinja *jinja, const struct jinja_input *input, struct bytes *text,
                 struct bytes *marks, struct trit_error *err);

#endif
