#include "cli/image_files.h"

#include "engine/engine.h"

int image_files_add(struct image_list *list, const char *path, struct trit_model *model,
                    const struct options *o, struct trit_error *err)
{
    struct vision_info tower;
    int rc = o->no_mmproj ? fail(err, TRIT_E_ARGUMENT, "--no-mmproj: images are turned off")
                          : engine_vision(model, &tower, err);
    if (rc)
        return rc;
    struct trit_image image;
    const struct image_limits limits = image_limits_of(tower.min_pixels, tower.max_pixels,
                                                       o->image_min_tokens, o->image_max_tokens);
    rc = image_load_path(&image, path, &limits, err);
    return rc ? rc : image_list_add(list, &image, err);
}

int image_files_add_given(struct image_list *list, struct trit_model *model,
                          const struct options *o, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < o->images.count; i++)
        rc = image_files_add(list, o->images.items[i], model, o, err);
    return rc;
}
