/* Where the turns of a conversation lie among its prompt's tokens. The positions are only hints for
 * the cache, so an odd template can cost work but never change a result. */
#ifndef TRIT_TEXT_TURNS_H
#define TRIT_TEXT_TURNS_H

#include "text/chat.h"
#include "text/tags.h"

/* Sets the prompt's `opening` and `marks`, from its tokens and `stable`. `header` is what starts a
 * reply, and may be empty. */
void turns_mark(const struct tokenizer *t, const struct token_list *header,
                const struct template_input *request, struct chat_prompt *prompt);

/* Returns the start of the last `count` whole turns before `end`, or 0 if nothing precedes them. */
size_t turns_back(const struct tokenizer *t, const struct token_list *tokens, size_t end,
                  size_t count);

/* Whether the text starts and ends with these, white space aside. */
bool text_is_wrapped(struct span text, const char *open, const char *close);

#endif
