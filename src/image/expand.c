/* Making room in a prompt for its images. */
#include <stdlib.h>

#include "image/image.h"

int image_expand(int32_t **tokens, size_t *count, int32_t pad, struct trit_image *images,
                 size_t n_images, struct trit_error *err)
{
    size_t n_pads = 0, total = *count;
    for (size_t i = 0; i < *count; i++)
        n_pads += (*tokens)[i] == pad;
    if (n_pads != n_images)
        return fail(err, TRIT_E_ARGUMENT,
                    "the prompt has %zu of " IMAGE_PAD " for %zu image%s; each image needs one",
                    n_pads, n_images, n_images == 1 ? "" : "s");
    if (!n_images)
        return 0;
    for (size_t i = 0; i < n_images; i++)
        total += image_tokens(&images[i]) - 1;
    int32_t *expanded = malloc(total * sizeof *expanded);
    if (!expanded)
        return fail_nomem(err);

    for (size_t i = 0, at = 0; i < *count; i++) {
        size_t copies = 1;
        if ((*tokens)[i] == pad) {
            images->position = at;
            copies = image_tokens(images++);
        }
        while (copies--)
            expanded[at++] = (*tokens)[i];
    }
    free(*tokens);
    *tokens = expanded;
    *count = total;
    return 0;
}

size_t image_expanded_count(const struct trit_image *images, size_t n_images, size_t count)
{
    for (size_t i = 0; i < n_images && images[i].position < count; i++)
        count += image_tokens(&images[i]) - 1;
    return count;
}
