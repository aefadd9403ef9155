#include "hub/catalog.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"

static const struct catalog_model models[] = {
#include "catalog.inc"
};

const struct catalog_model *catalog_at(size_t index)
{
    return index < COUNT_OF(models) ? &models[index] : NULL;
}

const struct catalog_model *catalog_by_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(models); i++)
        if (!strcasecmp(models[i].name, name))
            return &models[i];
    return NULL;
}

/* The first model with a repository, or a file, that `matches` accepts. */
static const struct catalog_model *search(const char *text, bool files,
                                          bool (*matches)(const char *text, const char *known))
{
    for (const struct catalog_model *m = models; m < models + COUNT_OF(models); m++) {
        if (matches(text, m->mlx_repo))
            return m;
        for (size_t i = 0; i < m->n_files; i++)
            if (matches(text, m->files[i].repo) || (files && matches(text, m->files[i].name)))
                return m;
    }
    return NULL;
}

static bool is_same(const char *text, const char *known)
{
    return !strcasecmp(text, known);
}

static bool is_last_part(const char *path, const char *known)
{
    const char *slash = strchr(known, '/'), *name = slash ? slash + 1 : known;
    size_t end = strlen(path), size = strlen(name);
    while (end && path_is_separator(path[end - 1]))
        end--;
    return end >= size && !strncasecmp(path + end - size, name, size) &&
           (end == size || path_is_separator(path[end - size - 1]));
}

/* Whether the path goes through "...--NAME/snapshots/". */
static bool is_in_cache(const char *path, const char *repo)
{
    const char *name = strchr(repo, '/') + 1, *at = strcasestr(path, name);
    const char *end = at ? at + strlen(name) : NULL;
    return at && at - path >= 2 && !strncmp(at - 2, "--", 2) && path_is_separator(*end) &&
           !strncmp(end + 1, "snapshots", strlen("snapshots"));
}

const struct catalog_model *catalog_by_blob(const char *path)
{
    const char *name = path_base_name(path);
    for (const struct catalog_model *m = models; m < models + COUNT_OF(models); m++)
        for (size_t i = 0; i < m->n_files; i++)
            if (!strncmp(name, "sha256-", 7) && !strcmp(name + 7, m->files[i].sha256))
                return m;
    return NULL;
}

const struct catalog_model *catalog_by_repo(const char *repo)
{
    return search(repo, false, is_same);
}

const struct catalog_model *catalog_by_path(const char *path)
{
    const struct catalog_model *model = search(path, true, is_last_part);
    if (!model)
        model = search(path, false, is_in_cache);
    return model ? model : catalog_by_blob(path);
}

const struct catalog_file *catalog_file(const struct catalog_model *model, const char *packing)
{
    for (size_t i = 0; i < model->n_files; i++)
        if (!packing || !strcasecmp(model->files[i].packing, packing))
            return &model->files[i];
    for (size_t i = 0; i < model->n_sidecars; i++)
        if (packing && !strcasecmp(model->sidecars[i].packing, packing))
            return &model->sidecars[i];
    return NULL;
}

const struct catalog_file *catalog_without_mtp(const struct catalog_model *model,
                                               const struct catalog_file *file)
{
    for (const struct catalog_file *f = model->files; f < model->files + model->n_files; f++)
        if (!strncmp(file->packing, f->packing, strlen(f->packing)) &&
            !strcmp(file->packing + strlen(f->packing), "_mtp"))
            return f;
    return NULL;
}

const struct catalog_file *catalog_sidecar_by_path(const char *path)
{
    for (const struct catalog_model *m = models; m < models + COUNT_OF(models); m++)
        for (size_t i = 0; i < m->n_sidecars; i++)
            if (is_last_part(path, m->sidecars[i].name))
                return &m->sidecars[i];
    return NULL;
}

enum { NAME_LIMIT = 48, MOST_EDITS = 3 };

/* Levenshtein's, ignoring case. `known` is shorter than NAME_LIMIT. */
static size_t edit_distance(const char *typed, const char *known)
{
    size_t row[NAME_LIMIT] = {0}, size = strlen(known);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)*typed) != known[j - 1]);
            diagonal = row[j];
            row[j] = min_size(replaced, 1 + min_size(row[j], row[j - 1]));
        }
    }
    return row[size];
}

/* A fragment such as "27b" counts as one edit. */
static size_t distance(const char *typed, const char *known)
{
    return strlen(typed) >= 2 && strcasestr(known, typed) ? 1 : edit_distance(typed, known);
}

void catalog_near_names(const char *name, struct bytes *out)
{
    size_t best = MOST_EDITS;
    for (size_t i = 0; i < COUNT_OF(models); i++)
        best = min_size(best, distance(name, models[i].name));
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        if (distance(name, models[i].name) == best) {
            bytes_printf(out, "%s%s", separator, models[i].name);
            separator = ", ";
        }
    }
}
