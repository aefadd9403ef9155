/* A list of stored models: adding to it, and finding one by any of its names. */
#include <stdlib.h>
#include <string.h>

#include "hub/name.h"
#include "hub/store.h"

int store_add(struct store *store, const struct stored_model *model, struct trit_error *err)
{
    struct stored_model *models = realloc(store->models, (store->count + 1) * sizeof *models);
    if (!models)
        return fail_nomem(err);
    store->models = models;
    struct stored_model *copy = &models[store->count++];
    *copy = *model;
    copy->name = strdup(model->name);
    copy->path = model->path ? strdup(model->path) : NULL;
    copy->adapter = model->adapter ? strdup(model->adapter) : NULL;
    return copy->name && !copy->path == !model->path && !copy->adapter == !model->adapter
               ? 0
               : fail_nomem(err);
}

void store_free(struct store *store)
{
    for (size_t i = 0; i < store->count; i++) {
        free(store->models[i].name);
        free(store->models[i].path);
        free(store->models[i].adapter);
    }
    free(store->models);
    *store = (struct store){0};
}

/* A name is "BASE" or "BASE:TAG", once the hosts and the namespace that go without saying are off.
 */
struct name_parts {
    struct span base;
    const char *tag; /* This is NULL if there is none. */
};

static const char *without(const char *text, const char *prefix)
{
    return text + (strncasecmp(text, prefix, strlen(prefix)) ? 0 : strlen(prefix));
}

/* A host may have a port, and a tag may be the path of a file. */
static struct name_parts parts_of(const char *name)
{
    name = without(without(name_without_hub(name), "registry.ollama.ai/"), "library/");
    const char *colon = strrchr(name, ':');
    if (!colon || (strchr(colon, '/') && !name_ends_with(name, ".gguf")))
        return (struct name_parts){span_of(name), NULL};
    return (struct name_parts){{name, (size_t)(colon - name)}, colon + 1};
}

static bool is_same(struct span a, struct span b)
{
    return a.size == b.size && !strncasecmp(a.data, b.data, a.size);
}

static struct span last_part(struct span base)
{
    size_t start = base.size;
    while (start && base.data[start - 1] != '/')
        start--;
    return (struct span){base.data + start, base.size - start};
}

/* A download that is listed under the catalog's name also goes by its repository's. */
static struct span repo_of(struct name_parts listed)
{
    char name[REPO_LIMIT];
    snprintf(name, sizeof name, "%.*s", (int)min_size(listed.base.size, sizeof name),
             listed.base.data);
    const struct catalog_model *entry = catalog_by_name(name);
    const struct catalog_file *file = entry ? catalog_file(entry, listed.tag) : NULL;
    return file ? span_of(file->repo) : entry ? span_of(entry->mlx_repo) : listed.base;
}

enum fit { FIT_NONE, FIT_LAST_PART, FIT_ANY_TAG, FIT_WHOLE };

/* As in Ollama, a name without a tag means "latest", if there is such a tag. */
static enum fit fit_of(struct name_parts wanted, const struct stored_model *model)
{
    const struct name_parts listed = parts_of(model->name);
    const bool same_tag =
        !strcasecmp(wanted.tag ? wanted.tag : "latest", listed.tag ? listed.tag : "latest");
    if ((!model->path && !model->fault) || (wanted.tag && !same_tag))
        return FIT_NONE;
    if (is_same(wanted.base, listed.base))
        return same_tag ? FIT_WHOLE : FIT_ANY_TAG;
    return is_same(wanted.base, last_part(repo_of(listed))) ? FIT_LAST_PART : FIT_NONE;
}

static int fail_ambiguous(const struct store *store, struct name_parts wanted,
                          struct trit_error *err)
{
    struct bytes names = {0};
    for (size_t i = 0; i < store->count; i++)
        if (fit_of(wanted, &store->models[i]))
            bytes_printf(&names, "%s%s", names.size ? ", " : "", store->models[i].name);
    error_set(err, TRIT_E_ARGUMENT, "several downloaded models have that name; give one of %s",
              bytes_span(&names).data);
    bytes_free(&names);
    return TRIT_E_ARGUMENT;
}

int store_find(const struct stored_model **out, const struct store *store, const char *name,
               struct trit_error *err)
{
    const struct name_parts wanted = parts_of(name);
    bool several = false;
    *out = NULL;
    for (size_t i = 0; i < store->count; i++) {
        const struct stored_model *m = &store->models[i];
        const enum fit fit = fit_of(wanted, m);
        if (fit == FIT_WHOLE) {
            *out = m;
            return 0;
        }
        several |= fit && *out && strcasecmp((*out)->name, m->name) != 0;
        *out = fit && !*out ? m : *out;
    }
    if (several) {
        *out = NULL;
        return fail_ambiguous(store, wanted, err);
    }
    return *out ? 0 : fail(err, TRIT_E_NOT_FOUND, "not downloaded; `trit list` shows what is");
}
