/* A compiled chat template, and the text that it writes. text/chat.h makes prompts of that. */
#ifndef TRIT_TEXT_TEMPLATE_H
#define TRIT_TEXT_TEMPLATE_H

#include "text/chat.h"
#include "text/jinja/jinja.h"

struct chat {
    const struct tokenizer *tokenizer;
    struct jinja *jinja;
    struct bytes name;      /* Errors give this name. */
    const char *top_effort; /* This is the template's word for THINKING_HIGH. */

    /* The rest is learned from short conversations (text/habits.h). */
    struct bytes header; /* It starts a reply in the prompt and in history, and may be empty. */
    struct token_list header_tokens;
    bool opens_own_think; /* The model thinks unless the prompt closes the block for it. */
    struct template_habits habits;
};

/* It starts zeroed. The marks are those that tokenizer_encode takes. */
struct rendering {
    struct bytes text, marks;
};

int template_render(const struct chat *chat, const struct template_input *request,
                    struct rendering *out, struct trit_error *err);
void rendering_free(struct rendering *r);

/* Where the template itself last wrote `word`, from `start` on; NULL if it did not. */
const char *rendering_find_own(const struct rendering *r, size_t start, const char *word);
/* Where the run of the template's own text that ends the rendering starts. */
size_t rendering_own_tail(const struct rendering *r);

#endif
