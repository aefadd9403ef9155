/* Tells whose each byte of a template's input is. No text of the input can become a control token,
 * and a user's or a tool's cannot become a tag such as <think> either. The assistant's reasoning
 * and answers keep their tags, so that they have the tokens with which they were written and
 * cached. Its calls do not: their arguments often copy what a tool has read. */
#ifndef TRIT_TEXT_AUTHORSHIP_H
#define TRIT_TEXT_AUTHORSHIP_H

#include "text/chat.h"

struct authorship {
    const struct tokenizer *tokenizer;
    /* These parts of the input's strings keep their tags. They are sorted by address. */
    struct span_list own;
};

/* Free it even after a failure. It borrows both arguments. */
int authorship_find(struct authorship *out, const struct tokenizer *tokenizer,
                    const struct template_input *input, struct trit_error *err);
void authorship_free(struct authorship *a);

/* This is jinja_input.unmark, with an authorship for its user. */
void authorship_unmark(const void *authorship, const char *key, struct span text, uint8_t *marks);

#endif
