#include "image/prompt.h"

enum { MIN_OPENING = 64 }; /* tokens; a shorter one is not worth a checkpoint */

int prompt_expand(struct chat_prompt *p, const struct tokenizer *tokenizer,
                  struct trit_image *images, size_t n_images, struct trit_error *err)
{
    if (!n_images)
        return 0;
    int rc = image_expand(&p->tokens.ids, &p->tokens.count, tokenizer_find(tokenizer, IMAGE_PAD),
                          images, n_images, err);
    if (rc)
        return rc;
    p->tokens.capacity = p->tokens.count;
    p->stable = image_expanded_count(images, n_images, p->stable);
    p->opening = image_expanded_count(images, n_images, p->opening);
    for (size_t i = 0; i < p->n_marks; i++)
        p->marks[i] = image_expanded_count(images, n_images, p->marks[i]);
    return 0;
}

struct trit_prompt prompt_of(const struct chat_prompt *p, const struct trit_image *images,
                             size_t n_images)
{
    return (struct trit_prompt){
        .tokens = p->tokens.ids,
        .count = p->tokens.count,
        .stable = p->stable,
        .opening = p->opening < MIN_OPENING ? 0 : p->opening,
        .marks = p->marks,
        .n_marks = p->n_marks,
        .images = images,
        .n_images = n_images,
    };
}
