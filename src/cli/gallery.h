/* The image files that a command was given, fitted to the model's tower. */
#ifndef TRIT_CLI_GALLERY_H
#define TRIT_CLI_GALLERY_H

#include "cli/cli.h"
#include "image/image.h"

/* Starts zeroed. */
struct gallery {
    struct trit_image *images;
    size_t count;
};

/* Fails, with the reason, if the model takes no images. */
int gallery_add(struct gallery *g, const char *path, struct trit_model *model,
                const struct options *o, struct trit_error *err);
/* Adds each --image. */
int gallery_add_given(struct gallery *g, struct trit_model *model, const struct options *o,
                      struct trit_error *err);
/* Keeps the first `count`. With 0 it frees everything. */
void gallery_cut(struct gallery *g, size_t count);

#endif
