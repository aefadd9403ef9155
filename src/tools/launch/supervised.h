/* The child's side of a local server. It stops when its standard input ends, which happens however
 * the parent dies. On standard output it writes one JSON object a line:
 *
 *   {"note": TEXT}     something that the user should know, while the model loads
 *   {"ready": {"url", "model", "context", "vision", "uncached", "seconds"}}
 *   {"error": TEXT}    why it stops
 *
 * "uncached" and "seconds" are those of struct first_prompt. */
#ifndef TRIT_TOOLS_LAUNCH_SUPERVISED_H
#define TRIT_TOOLS_LAUNCH_SUPERVISED_H

#include <stdatomic.h>

#include "base/json.h"
#include "tools/launch/first_prompt.h"

#define SUPERVISED_OPTION "--supervised"

/* It starts zeroed, but for what `first_prompt` needs. Any thread may make the calls below. */
struct supervised {
    atomic_bool ready;
    struct first_prompt first_prompt;
};

/* Starts the thread that watches standard input. */
int supervised_start(struct trit_error *err);
/* Passes a line of the server's log on, if it is a note or a warning about loading. */
void supervised_log(struct supervised *s, const char *line);
/* Call this whenever a model has loaded. */
void supervised_loaded(struct supervised *s, struct trit_model *model);
/* Takes over `state`. If memory has run out, the server is asked to stop. */
void supervised_ready(struct supervised *s, json_t *state);
void supervised_error(const char *message);

#endif
