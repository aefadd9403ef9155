/* Which of a request's images the model is shown, and their places among the prompt's tokens. */
#ifndef TRIT_CHAT_IMAGES_H
#define TRIT_CHAT_IMAGES_H

#include "chat/image_list.h"
#include "chat/request.h"

enum { CHAT_MAX_IMAGES = 100 }; /* One prompt loads this many. Older ones become notes. */

/* Turns an image's source into pixels that fit the tower. TRIT_E_NOMEM and TRIT_E_CANCELLED fail
 * the request. Any other failure is the image's own, and fails it only in the newest message. The
 * newest images are loaded first. */
struct image_loader {
    int (*load)(void *user, struct span source, struct trit_image *out, struct trit_error *err);
    void *user;
};

/* It starts zeroed. */
struct prompt_images {
    struct image_list loaded; /* It owns the pixels that came from the loader. */
    /* One for each image of the request, in its order. One that stays a note has no pixels. */
    struct trit_image *given;
    size_t n_given;
    struct trit_image *shown; /* These have pixels, and are in the order of the prompt. */
    size_t n_shown;
};

/* Sets `given`. An image that cannot be shown stays a note and adds to *notices, so that nothing in
 * an earlier message fails a request. In the newest message it is an error. */
int prompt_images_load(struct prompt_images *p, const struct chat_request *r,
                       struct image_loader loader, const char *why_no_vision, json_t **notices,
                       struct trit_error *err);
/* Sets `given` to the pixels that `from` has, which stay its own. */
int prompt_images_borrow(struct prompt_images *p, const struct prompt_images *from,
                         struct trit_error *err);
/* Adds given[index] to `shown`. False if it has no pixels. */
bool prompt_images_show(struct prompt_images *p, size_t index);
/* Gives each shown image its tokens in the place of one IMAGE_PAD, and moves the prompt's marks.
 * `advice` ends the error if the numbers of images and places differ. */
int prompt_images_place(struct prompt_images *p, struct chat_prompt *prompt,
                        const struct tokenizer *tokenizer, const char *advice,
                        struct trit_error *err);
void prompt_images_free(struct prompt_images *p);

#endif
