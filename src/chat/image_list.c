#include "chat/image_list.h"

#include <stdlib.h>

int image_list_add(struct image_list *list, struct trit_image *image, struct trit_error *err)
{
    struct trit_image *items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items) {
        image_free(image);
        return fail_nomem(err);
    }
    list->items = items;
    items[list->count++] = *image;
    return 0;
}

void image_list_cut(struct image_list *list, size_t count)
{
    while (list->count > count)
        image_free(&list->items[--list->count]);
    if (!count) {
        free(list->items);
        list->items = NULL;
    }
}
