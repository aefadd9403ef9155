/* The published models that trit knows by name. The table is made from catalog.json when trit is
 * built, so everything here is constant and lives as long as the program. */
#ifndef TRIT_HUB_CATALOG_H
#define TRIT_HUB_CATALOG_H

#include "base/bytes.h"
#include "chat/settings.h"

/* The packings that name a model's sidecars, in the catalog and in any repository. */
#define TOWER_PACKING "mmproj"
#define DRAFTER_PACKING "drafter"

/* One GGUF file: a whole model, or a sidecar. */
struct catalog_file {
    const char *packing, *repo, *name, *sha256;
    const char *revision; /* This is a commit, or "main" where none is known. */
    uint64_t size;
};

struct catalog_model {
    const char *name;
    const struct catalog_file *files; /* The first is the default. */
    const struct catalog_file *sidecars;
    size_t n_files, n_sidecars;
    const char *mlx_repo;
    bool thinks; /* The model thinks by default. */
    struct sampling_presets presets;
};

/* `model` may be NULL, which has none. */
static inline struct sampling_presets catalog_presets(const struct catalog_model *model)
{
    return model ? model->presets : (struct sampling_presets){0};
}

/* The models in order; NULL past the last. */
const struct catalog_model *catalog_at(size_t index);

/* Each lookup ignores letter case, and gives NULL if nothing matches. */
const struct catalog_model *catalog_by_name(const char *name);
const struct catalog_model *catalog_by_repo(const char *repo);
/* By the digest in the name of one of Ollama's blobs. */
const struct catalog_model *catalog_by_blob(const char *path);
/* By the name of a published file or repository at the end of a local path, or by the repository
 * of a path in the cache, or as a blob. Good for defaults such as sampling; it proves nothing of
 * the content. */
const struct catalog_model *catalog_by_path(const char *path);
/* A NULL packing means the default. Finds sidecars too. */
const struct catalog_file *catalog_file(const struct catalog_model *model, const char *packing);
/* Finds the packing that differs from `file` only in having no MTP head. */
const struct catalog_file *catalog_without_mtp(const struct catalog_model *model,
                                               const struct catalog_file *file);
/* The sidecar that is published under the name at the end of `path`, for whichever model. */
const struct catalog_file *catalog_sidecar_by_path(const char *path);

/* Appends the names that `name` may be a misspelling of, separated by commas. */
void catalog_near_names(const char *name, struct bytes *out);

#endif
