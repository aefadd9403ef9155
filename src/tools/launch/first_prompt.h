/* The server's side of an agent's first prompt. It remembers how that prompt began in each of the
 * last few projects. At the next launch it has those tokens loaded from the cache folder while the
 * user types, and works out how long the rest will take. All of this is a hint, so nothing here
 * fails. */
#ifndef TRIT_TOOLS_LAUNCH_FIRST_PROMPT_H
#define TRIT_TOOLS_LAUNCH_FIRST_PROMPT_H

#include "base/os/os.h"
#include "trit.h"

#define FIRST_PROMPT_FILE_OPTION "--first-prompt-file"
#define FIRST_PROMPT_TOKENS_OPTION "--first-prompt-tokens"

enum { FIRST_PROMPT_PATIENCE = 60 }; /* The user is told of a wait of more seconds than this. */

/* The caller sets the first three members, and the rest starts zeroed. */
struct first_prompt {
    const char *file;       /* Prompts are remembered here. With NULL, none is. */
    size_t usual_length;    /* This many tokens are expected if none is remembered. */
    struct monitor monitor; /* It guards `longest`, and the file. */
    size_t longest;         /* This is the longest opening of this launch. */

    size_t uncached; /* This many tokens will have to be computed, */
    double seconds;  /* in about this time, if it is past the patience. Otherwise this is 0. */
};

/* Starts the loading and sets the last two members. It may compute for a few seconds. */
void first_prompt_expect(struct first_prompt *f, struct trit_model *model);
/* Any thread may call this, with each prompt that the agent sends. */
void first_prompt_see(struct first_prompt *f, const struct trit_prompt *prompt);

#endif
