#include "cli/gallery.h"

#include <stdlib.h>

#include "engine/engine.h"

int gallery_add(struct gallery *g, const char *path, struct trit_model *model,
                const struct options *o, struct trit_error *err)
{
    struct vision_info tower;
    int rc = o->no_mmproj ? fail(err, TRIT_E_ARGUMENT, "--no-mmproj: images are turned off")
                          : engine_vision(model, &tower, err);
    if (rc)
        return rc;
    struct trit_image *images = realloc(g->images, (g->count + 1) * sizeof *images);
    if (!images)
        return fail_nomem(err);
    g->images = images;
    const struct image_limits limits = image_limits_of(tower.min_pixels, tower.max_pixels,
                                                       o->image_min_tokens, o->image_max_tokens);
    rc = image_load_path(&images[g->count], path, &limits, err);
    g->count += !rc;
    return rc;
}

int gallery_add_given(struct gallery *g, struct trit_model *model, const struct options *o,
                      struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < o->images.count; i++)
        rc = gallery_add(g, o->images.items[i], model, o, err);
    return rc;
}

void gallery_cut(struct gallery *g, size_t count)
{
    while (g->count > count)
        image_free(&g->images[--g->count]);
    if (!count) {
        free(g->images);
        g->images = NULL;
    }
}
