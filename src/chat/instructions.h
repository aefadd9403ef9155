/* What the model must see and its template does not show it: the schema of the answer, and tools
 * and calls where the template knows none. They are written as Qwen's and Hermes' templates do. */
#ifndef TRIT_CHAT_INSTRUCTIONS_H
#define TRIT_CHAT_INSTRUCTIONS_H

#include "chat/request.h"

struct byte_range {
    size_t start, end;
};

/* Appends paragraphs for the end of the system message, if the request needs any. It returns the
 * part of `out` whose tags are meant as tags. */
struct byte_range instructions_write(struct bytes *out, const struct chat_request *r,
                                     const struct template_habits *habits);
/* Appends a turn's calls to its text, as the instructions ask the model to write them. */
void instructions_write_calls(struct bytes *out, const json_t *calls);

#endif
