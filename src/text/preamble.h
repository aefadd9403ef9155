/* The preamble is what comes before a conversation's first reply. A coding agent's is thousands of
 * tokens long, and is the same from one conversation to the next but for a few lines: those that
 * give the project's folder, its state, the date and the task. A hybrid model can reuse what comes
 * before such a line only if it has a checkpoint there. */
#ifndef TRIT_TEXT_PREAMBLE_H
#define TRIT_TEXT_PREAMBLE_H

#include "text/chat.h"

/* Counts the first replies that the client has written itself. They are part of the preamble. */
size_t preamble_replies(const json_t *messages);

/* Writes the starts of up to `most` of those lines to the prompt's marks, and returns their number.
 * The task's turn starts at `query`, and the preamble ends at `end`. Nothing after that plays a
 * part, so every turn of a conversation gets the same marks. */
size_t preamble_mark(const struct tokenizer *t, struct chat_prompt *prompt, size_t query,
                     size_t end, size_t most);

#endif
