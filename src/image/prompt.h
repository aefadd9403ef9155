/* From a rendered conversation and its pictures to what a session takes. */
#ifndef TRIT_IMAGE_PROMPT_H
#define TRIT_IMAGE_PROMPT_H

#include "image/image.h"
#include "text/chat.h"

/* image_expand, which also moves the prompt's marks. It does nothing if there are no images. */
int prompt_expand(struct chat_prompt *p, const struct tokenizer *tokenizer,
                  struct trit_image *images, size_t n_images, struct trit_error *err);
/* The result borrows from both. */
struct trit_prompt prompt_of(const struct chat_prompt *p, const struct trit_image *images,
                             size_t n_images);

#endif
