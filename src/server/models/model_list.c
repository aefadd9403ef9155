#include "server/models/model_list.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/os/os.h"
#include "hub/cache.h"
#include "hub/choose.h"

enum { MAX_DEPTH = 3 }; /* OWNER/NAME/FILE.gguf, as other programs lay out their folders */

char *model_name_of(const char *name)
{
    return strndup(name, choose_stem_size(name));
}

int model_list_add(struct store *list, const struct stored_model *model, struct trit_error *err)
{
    struct stored_model *models = realloc(list->models, (list->count + 1) * sizeof *models);
    if (!models)
        return fail_nomem(err);
    list->models = models;
    struct stored_model *copy = &models[list->count++];
    *copy = (struct stored_model){
        .name = model_name_of(model->name),
        .path = strdup(model->path),
        .adapter = model->adapter ? strdup(model->adapter) : NULL,
        .layers = model->layers,
    };
    return copy->name && copy->path && !copy->adapter == !model->adapter ? 0 : fail_nomem(err);
}

const struct stored_model *model_list_find(const struct store *list, const char *name)
{
    const struct stored_model *near = NULL;
    size_t size = choose_stem_size(name);
    for (size_t i = 0; i < list->count; i++) {
        const struct stored_model *model = &list->models[i];
        if (!strcmp(model->name, name))
            return model;
        if (!near && strlen(model->name) == size && !strncasecmp(model->name, name, size))
            near = model;
    }
    if (!near)
        store_find(&near, list, name, NULL);
    return near;
}

bool model_is_same(const struct stored_model *model, const char *path,
                   const struct ollama_layers *layers)
{
    return ollama_layers_equal(&model->layers, layers) &&
           (!strcmp(model->path, path) || path_same_file(model->path, path));
}

static bool is_model(const char *path)
{
    if (!path_is_folder(path))
        return choose_is_model(path);
    char *config = path_join(path, "config.json");
    bool found = config && !os_access(config, 0);
    free(config);
    return found;
}

/* A model's name is its path from `skip` on. A folder that cannot be read holds none. */
static int add_folder(struct store *out, const char *folder, size_t skip, size_t depth,
                      struct trit_error *err)
{
    struct listing names = {0};
    int rc = cache_read_folder(folder, &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        if (names.files[i].path[0] == '.')
            continue;
        char *path = path_join(folder, names.files[i].path);
        if (!path)
            rc = fail_nomem(err);
        else if (is_model(path))
            rc = model_list_add(
                out,
                &(struct stored_model){.name = path + skip + strspn(path + skip, OS_SEPARATORS),
                                       .path = path},
                err);
        else if (depth < MAX_DEPTH)
            rc = add_folder(out, path, skip, depth + 1, err);
        free(path);
    }
    listing_free(&names);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

/* A server with no home has no cache, and that is no error. */
int model_list_add_downloads(struct store *list, struct trit_error *err)
{
    struct store downloads = {0};
    int rc = store_list(&downloads, err);
    for (size_t i = 0; !rc && i < downloads.count; i++)
        if (downloads.models[i].path)
            rc = model_list_add(list, &downloads.models[i], err);
    store_free(&downloads);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

int model_list_add_root(struct store *list, const char *root, struct trit_error *err)
{
    return add_folder(list, root, strlen(root), 1, err);
}
