/* The images of a prompt, in order. */
#ifndef TRIT_CHAT_IMAGE_LIST_H
#define TRIT_CHAT_IMAGE_LIST_H

#include "image/image.h"

/* It starts zeroed, and owns its images' pixels. */
struct image_list {
    struct trit_image *items;
    size_t count;
};

/* Takes the image over, and frees it if memory runs out. */
int image_list_add(struct image_list *list, struct trit_image *image, struct trit_error *err);
/* Keeps the first `count`. With 0 it frees everything. */
void image_list_cut(struct image_list *list, size_t count);

#endif
