/* store_remove(). The cache is shared, so only what the name means is touched. */
#include <string.h>

#include "base/file.h"
#include "base/os/os.h"
#include "hub/find.h"
#include "hub/local.h"
#include "hub/shared_blobs.h"
#include "hub/store.h"

struct removal {
    const struct cache *cache;
    uint64_t freed;
    bool found;
};

/* Also removes the folders that this leaves empty, up to the repository's own. */
static int remove_path(struct removal *r, struct path path, struct trit_error *err)
{
    struct os_info info;
    if (os_link_info(path.text, &info))
        return 0;
    const int cause = os_remove(path.text);
    if (cause)
        return os_fail(err, cause, "cannot remove %s", path.text);
    r->freed += info.kind == OS_FILE ? info.size : 0;
    r->found = true;
    for (char *slash; (slash = strrchr(path.text, '/')) > path.text + strlen(r->cache->root);) {
        *slash = '\0';
        if (os_remove_folder(path.text))
            break;
    }
    return 0;
}

static int remove_blob_if_unused(struct removal *r, const char *digest, struct trit_error *err)
{
    const struct path blob = cache_path(r->cache, "blobs/%s", digest);
    const struct blob_name shared = cache_linked_digest(blob.text);
    bool linked;
    int rc = cache_blob_is_linked(r->cache, digest, &linked, err);
    if (rc || linked)
        return rc;
    rc = remove_path(r, blob, err);
    if (!rc && *shared.hex)
        r->freed += shared_blob_release(r->cache, shared.hex);
    return rc;
}

static int remove_file(struct removal *r, const char *commit, const struct repo_file *file,
                       struct trit_error *err)
{
    struct path link = cache_path(r->cache, "snapshots/%s/%s", commit, file->path);
    struct blob_name linked = cache_linked_digest(link.text);
    const char *digest = *file->digest ? file->digest : linked.hex;
    if (!*digest)
        return remove_path(r, link, err);
    int lock, rc = cache_try_lock(r->cache, digest, &lock, err);
    if (rc)
        return rc;
    if (lock < 0)
        return fail(err, TRIT_E_IO, "another process is downloading %s; stop it first", file->path);
    if (!*linked.hex || !strcmp(linked.hex, digest))
        rc = remove_path(r, link, err);
    if (!rc)
        rc = remove_path(r, cache_path(r->cache, "blobs/%s.incomplete", digest), err);
    if (!rc)
        rc = remove_blob_if_unused(r, digest, err);
    os_close(lock);
    return rc;
}

/* Once nothing of a commit is left, neither is its listing or the ref that names it. */
static int forget_commit(struct removal *r, const char *commit, struct trit_error *err)
{
    struct listing listing = {0};
    struct commit main_commit;
    int rc = cache_read_listing(r->cache, commit, &listing, err);
    bool in_use = cache_total_bytes(r->cache, commit, &listing) ||
                  path_is_folder(cache_path(r->cache, "snapshots/%s", commit).text);
    listing_free(&listing);
    if (rc || in_use)
        return rc;
    struct removal notes = {.cache = r->cache};
    os_remove_folder(cache_path(r->cache, "blobs").text); /* Without links it was always empty. */
    if (cache_read_main(r->cache, &main_commit) && !strcmp(main_commit.id, commit))
        rc = remove_path(&notes, cache_path(r->cache, "refs/main"), err);
    if (!rc)
        rc = remove_path(&notes, cache_path(r->cache, "trees/%s.json", commit), err);
    return rc ? rc : remove_path(&notes, cache_path(r->cache, "trit/%s.json", commit), err);
}

static int remove_copies(struct removal *r, const struct copies *copies, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < copies->count && !rc; i++) {
        const struct copy *copy = &copies->items[i];
        for (size_t j = 0; j < copy->choice.listing.count && !rc; j++)
            rc = remove_file(r, copy->commit.id, &copy->choice.listing.files[j], err);
    }
    for (size_t i = 0; i < copies->count && !rc; i++)
        rc = forget_commit(r, copies->items[i].commit.id, err);
    return rc;
}

static int remove_named(const struct model_name *name, uint64_t *freed, struct trit_error *err)
{
    struct copies copies = {0};
    struct removal r = {.cache = &copies.cache};
    int rc = local_copies(&copies, name, true, err);
    if (!rc && copies.ambiguity.status)
        rc = fail(err, TRIT_E_ARGUMENT, "%s", copies.ambiguity.message);
    if (!rc && path_is_folder(cache_path(r.cache, ".").text))
        rc = remove_copies(&r, &copies, err);
    if (!rc && !r.found)
        rc = fail(err, TRIT_E_NOT_FOUND, "not downloaded; `trit list` shows what is");
    *freed = r.freed;
    local_free(&copies);
    return rc;
}

static int remove_found(const struct stored_model *m, uint64_t *freed, struct trit_error *err)
{
    struct model_name name;
    if (m->keeper)
        return fail(err, TRIT_E_ARGUMENT,
                    "this model is %s's, and trit never changes its files; remove it with %s",
                    m->keeper, m->keeper);
    const int rc = name_parse_remote(&name, m->name, err);
    return rc ? rc : remove_named(&name, freed, err);
}

int store_remove(const char *model, uint64_t *freed, struct trit_error *err)
{
    struct model_name name;
    struct store found = {0};
    struct trit_error why;
    const int parsed = name_parse_remote(&name, model, err);
    if (parsed && !os_access(model, 0))
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: trit removes downloads by name, never a path; `trit list` shows the names",
                    model);
    int rc = parsed ? find_by_other_name(&found, model, &why) : remove_named(&name, freed, &why);
    if (parsed && rc == TRIT_E_NOT_FOUND)
        return parsed;
    if (!parsed && rc == TRIT_E_NOT_FOUND)
        find_by_name(&found, &name, NULL, &(struct trit_error){0});
    if (found.count && rc != TRIT_E_NOMEM)
        rc = remove_found(found.models, freed, &why);
    store_free(&found);
    return rc ? fail(err, rc, "%s: %s", model, why.message) : 0;
}
