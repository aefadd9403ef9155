/* JSON Lines: an object on each line. Byte order marks, CRLF and blank lines are passed over. */
#ifndef TRIT_TOOLS_EVAL_LINES_H
#define TRIT_TOOLS_EVAL_LINES_H

#include "text/reply/scan.h"
#include "tools/eval/fields.h"

/* Appends a file or a pipe, gzipped or not, in UTF-8 or UTF-16. More than `limit` bytes of text are
 * refused. */
int lines_read(const char *path, size_t limit, struct bytes *out, struct trit_error *err);

/* `object` is what `line` says. Both are borrowed. */
typedef int line_fn(void *user, json_t *object, struct span line, struct trit_error *err);

/* `flags` are for Jansson's decoder. Every error, `fn`'s too, starts with "NAME: line N: ". */
int lines_each(struct span text, const char *name, size_t flags, line_fn *fn, void *user,
               struct trit_error *err);

/* Cuts the first line off *text, and returns it with its newline. */
struct span span_take_line(struct span *text);
bool span_contains(struct span text, struct span part);

#endif
