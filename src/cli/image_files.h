/* The image files that a command was given, fitted to the model's tower. */
#ifndef TRIT_CLI_IMAGE_FILES_H
#define TRIT_CLI_IMAGE_FILES_H

#include "chat/image_list.h"
#include "cli/cli.h"

/* Fails, with the reason, if the model takes no images. */
int image_files_add(struct image_list *list, const char *path, struct trit_model *model,
                    const struct options *o, struct trit_error *err);
/* Adds each --image. */
int image_files_add_given(struct image_list *list, struct trit_model *model,
                          const struct options *o, struct trit_error *err);

#endif
