/* store_list(). Removal is in remove.c. */
#include "hub/store.h"

#include <string.h>

#include "hub/lm_studio.h"
#include "hub/local.h"
#include "hub/ollama.h"

struct survey {
    struct store *store;
    bool sidecars;       /* Sidecars are listed in the place of models. */
    struct listing seen; /* It has a key for each model, so that none appears under two names. */
};

static int add_model(struct survey *s, const char *name, const struct copies *copies,
                     const struct copy *copy, struct trit_error *err)
{
    struct path path = local_path(&copies->cache, copy);
    const struct stored_model model = {
        .name = (char *)name,
        .path = copy == local_complete(copies) ? path.text : NULL,
        .size = listing_bytes(&copy->choice.listing),
        .arrived = cache_total_bytes(&copies->cache, copy->commit.id, &copy->choice.listing),
    };
    return store_add(s->store, &model, err);
}

/* The complete copy, or else the first that has been started. */
static const struct copy *best_copy(const struct copies *copies)
{
    const struct copy *best = local_complete(copies);
    for (size_t i = 0; i < copies->count && !best; i++) {
        const struct copy *copy = &copies->items[i];
        if (cache_total_bytes(&copies->cache, copy->commit.id, &copy->choice.listing))
            best = copy;
    }
    return best;
}

/* Adds "base" or "base:packing", if any of it is here. */
static int survey_name(struct survey *s, const char *base, const char *packing,
                       struct trit_error *err)
{
    struct bytes text = {0}, key = {0};
    struct model_name name;
    struct copies copies = {0};
    bytes_printf(&text, "%s%s%s", base, packing ? ":" : "", packing ? packing : "");
    int rc = text.failed ? fail_nomem(err) : 0;
    if (!rc && !name_parse_remote(&name, text.data, NULL))
        rc = local_copies(&copies, &name, false, err);
    const struct copy *copy = rc ? NULL : best_copy(&copies);
    if (copy) {
        const struct repo_file *first = &copy->choice.listing.files[0];
        bytes_printf(&key, "%s %s %s", copies.cache.folder, first->digest, first->path);
        if (key.failed)
            rc = fail_nomem(err);
        else if (!listing_find(&s->seen, key.data))
            rc = add_model(s, text.data, &copies, copy, err);
        if (!rc)
            rc = listing_add(&s->seen, key.data, 0, NULL, err);
    }
    local_free(&copies);
    bytes_free(&text);
    bytes_free(&key);
    return rc;
}

static int survey_sidecars(struct survey *s, const struct cache *cache, const char *repo,
                           const char *commit, struct trit_error *err)
{
    struct listing listing = {0};
    int rc = cache_read_listing(cache, commit, &listing, err);
    for (size_t i = 0; i < listing.count && !rc; i++) {
        const struct repo_file *file = &listing.files[i];
        const char *kind = choose_sidecar_kind(file->path);
        if (!kind || !cache_bytes(cache, commit, file))
            continue;
        rc = survey_name(s, repo, kind, err);
        if (!rc) /* where that name means another of them */
            rc = survey_name(s, repo, file->path, err);
    }
    listing_free(&listing);
    return rc;
}

static int survey_snapshot(struct survey *s, const struct cache *cache, const char *repo,
                           const char *commit, struct trit_error *err)
{
    struct listing listing = {0};
    int rc = cache_read_listing(cache, commit, &listing, err);
    bool has_gguf = false;
    for (size_t i = 0; i < listing.count && !rc; i++) {
        const struct repo_file *file = &listing.files[i];
        has_gguf |= choose_is_model(file->path);
        if (!choose_is_model(file->path) || !cache_bytes(cache, commit, file))
            continue;
        struct bytes packing = {0};
        choose_packing_of(&listing, file, &packing);
        rc = packing.failed ? fail_nomem(err) : survey_name(s, repo, packing.data, err);
        if (!rc) /* where the catalog gives that packing to another file */
            rc = survey_name(s, repo, file->path, err);
        bytes_free(&packing);
    }
    listing_free(&listing);
    return rc ? rc : survey_name(s, repo, has_gguf ? FOLDER_PACKING : NULL, err);
}

static int survey_folder(struct survey *s, const char *folder, struct trit_error *err)
{
    static const char prefix[] = "models--";
    if (strncmp(folder, prefix, strlen(prefix)) != 0 || strlen(folder) >= REPO_LIMIT)
        return 0;
    const char *owner = folder + strlen(prefix), *dashes = strstr(owner, "--");
    if (!dashes)
        return 0;
    struct bytes repo = {0};
    struct cache cache;
    struct listing commits = {0};
    bytes_printf(&repo, "%.*s/%s", (int)(dashes - owner), owner, dashes + 2);
    int rc = repo.failed ? fail_nomem(err) : cache_init(&cache, repo.data, err);
    if (!rc)
        rc = local_commits(&cache, &commits, err);
    for (size_t i = 0; i < commits.count && !rc; i++)
        rc = (s->sidecars ? survey_sidecars : survey_snapshot)(s, &cache, repo.data,
                                                               commits.files[i].path, err);
    listing_free(&commits);
    bytes_free(&repo);
    return rc;
}

static int survey_entry(struct survey *s, const struct catalog_model *model, struct trit_error *err)
{
    int rc = 0;
    if (s->sidecars) {
        for (size_t i = 0; i < model->n_sidecars && !rc; i++)
            rc = survey_name(s, model->name, model->sidecars[i].packing, err);
        return rc;
    }
    rc = survey_name(s, model->name, NULL, err);
    for (size_t i = 0; i < model->n_files && !rc; i++)
        rc = survey_name(s, model->name, model->files[i].packing, err);
    return rc ? rc : survey_name(s, model->name, "mlx", err);
}

static int survey(struct store *out, bool sidecars, struct trit_error *err)
{
    struct survey s = {.store = out, .sidecars = sidecars};
    struct cache cache;
    struct listing folders = {0};
    int rc = cache_init(&cache, "", err);
    for (size_t i = 0; catalog_at(i) && !rc; i++)
        rc = survey_entry(&s, catalog_at(i), err);
    if (!rc)
        rc = cache_read_folder(cache.root, &folders, err);
    for (size_t i = 0; i < folders.count && !rc; i++)
        rc = survey_folder(&s, folders.files[i].path, err);
    listing_free(&folders);
    listing_free(&s.seen);
    return rc;
}

int store_list(struct store *out, struct trit_error *err)
{
    int rc = survey(out, false, err);
    if (!rc)
        rc = lm_studio_list(out, err);
    return rc ? rc : ollama_list(out, err);
}

int store_list_sidecars(struct store *out, struct trit_error *err)
{
    return survey(out, true, err);
}
