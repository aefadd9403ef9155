#include "hub/local.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "hub/checksum.h"

static int newest_first(const void *a, const void *b)
{
    uint64_t x = ((const struct repo_file *)a)->size, y = ((const struct repo_file *)b)->size;
    return (x < y) - (x > y);
}

int local_commits(const struct cache *cache, struct listing *out, struct trit_error *err)
{
    /* An entry's size is its time. */
    struct listing saved = {0};
    struct commit commit;
    int rc = cache_read_folder(cache_path(cache, "trit").text, &saved, err);
    if (!rc && cache_read_main(cache, &commit))
        rc = listing_add(out, commit.id, UINT64_MAX, NULL, err);
    for (size_t i = 0; i < saved.count && !rc; i++) {
        struct os_info info;
        snprintf(commit.id, sizeof commit.id, "%s", saved.files[i].path);
        if (is_commit(commit.id) && !listing_find(out, commit.id) &&
            !os_path_info(cache_path(cache, "trit/%s.json", commit.id).text, &info))
            rc = listing_add(out, commit.id, (uint64_t)info.modified.tv_sec, NULL, err);
    }
    if (out->count)
        qsort(out->files, out->count, sizeof *out->files, newest_first);
    listing_free(&saved);
    return rc;
}

/* Takes over *choice, even on failure. */
static int add_copy(struct copies *out, const char *commit, struct hub_choice *choice,
                    struct trit_error *err)
{
    struct copy *items = realloc(out->items, (out->count + 1) * sizeof *items);
    if (!items) {
        listing_free(&choice->listing);
        return fail_nomem(err);
    }
    out->items = items;
    struct copy *copy = &items[out->count++];
    snprintf(copy->commit.id, sizeof copy->commit.id, "%s", commit);
    copy->choice = *choice;
    return 0;
}

typedef int list_fn(const struct cache *cache, const char *commit, struct listing *out,
                    struct trit_error *err);

/* A snapshot in which the name chooses nothing adds nothing. */
static int add_chosen(struct copies *out, const struct model_name *name, const char *commit,
                      list_fn *list, struct trit_error *err)
{
    struct listing listing = {0};
    struct hub_choice choice = {0};
    struct trit_error why = {0};
    int rc = list(&out->cache, commit, &listing, err);
    if (!rc && !choose_files(&choice, &listing, name,
                             cache_path(&out->cache, "snapshots/%s", commit).text, &why))
        rc = add_copy(out, commit, &choice, err);
    else
        listing_free(&choice.listing);
    listing_free(&listing);
    if (why.status == TRIT_E_ARGUMENT && !out->ambiguity.status)
        out->ambiguity = why;
    return why.status == TRIT_E_NOMEM ? fail_nomem(err) : rc;
}

static int add_from_main(struct copies *out, const struct model_name *name, list_fn *list,
                         struct trit_error *err)
{
    struct listing commits = {0};
    int rc = local_commits(&out->cache, &commits, err);
    for (size_t i = 0; i < commits.count && !rc; i++)
        rc = add_chosen(out, name, commits.files[i].path, list, err);
    listing_free(&commits);
    return rc;
}

static int add_published(struct copies *out, const struct catalog_file *file, const char *commit,
                         struct trit_error *err)
{
    struct hub_choice choice = {0};
    int rc = listing_add(&choice.listing, file->name, file->size, file->sha256, err);
    if (!rc)
        return add_copy(out, commit, &choice, err);
    listing_free(&choice.listing);
    return rc;
}

/* The pinned snapshot, and any other that links to the right blob. Elsewhere a plain file
 * counts only once it has been hashed: published files differ that have the same name and size. */
static int add_from_catalog(struct copies *out, const struct catalog_file *file,
                            struct trit_error *err)
{
    struct commit pinned;
    snprintf(pinned.id, sizeof pinned.id, "%s", file->revision);
    if (!is_commit(pinned.id))
        cache_read_main(&out->cache, &pinned);
    struct listing commits = {0};
    int rc = add_published(out, file, pinned.id, err);
    if (!rc)
        rc = cache_read_folder(cache_path(&out->cache, "snapshots").text, &commits, err);
    for (size_t i = 0; i < commits.count && !rc; i++) {
        const char *commit = commits.files[i].path;
        struct listing held = {0};
        if (is_commit(commit) && strcmp(commit, pinned.id) != 0)
            rc = cache_scan(&out->cache, commit, &held, err);
        const struct repo_file *found = listing_find(&held, file->name);
        const struct path path = cache_path(&out->cache, "snapshots/%s/%s", commit, file->name);
        if (!rc && found &&
            !strcmp(*found->digest ? found->digest : checksum_recall(path.text).hex, file->sha256))
            rc = add_published(out, file, commit, err);
        listing_free(&held);
    }
    listing_free(&commits);
    return rc;
}

/* Looks in the folder that out->cache names. */
static int add_copies(struct copies *out, const struct model_name *name, bool on_disk,
                      struct trit_error *err)
{
    int rc = 0;
    if (name->kind == NAME_REPO)
        rc = add_from_main(out, name, cache_read_listing, err);
    if (!rc && on_disk && out->ambiguity.status && !out->count) {
        out->ambiguity.status = TRIT_OK;
        rc = add_from_main(out, name, cache_scan, err);
    }
    if (!rc && name->file)
        rc = add_from_catalog(out, name->file, err);
    return rc;
}

/* Says how much of the model is there. A complete copy beats any number of bytes. */
static uint64_t extent(const struct copies *copies)
{
    uint64_t most = local_complete(copies) ? UINT64_MAX : 0;
    for (size_t i = 0; most != UINT64_MAX && i < copies->count; i++) {
        const struct copy *copy = &copies->items[i];
        const uint64_t bytes =
            cache_total_bytes(&copies->cache, copy->commit.id, &copy->choice.listing);
        most = bytes > most ? bytes : most;
    }
    return most;
}

/* Other programs make a folder for each spelling of a name, so the model may be in any of them. */
static int search_spellings(struct copies *out, const struct model_name *name, bool on_disk,
                            struct trit_error *err)
{
    struct listing others = {0};
    int rc = cache_init(&out->cache, name->repo, err);
    if (!rc)
        rc = add_copies(out, name, on_disk, err);
    if (!rc && !local_complete(out))
        rc = cache_other_spellings(&out->cache, &others, err);
    for (size_t i = 0; !rc && i < others.count; i++) {
        struct copies other = {.cache = out->cache};
        memcpy(other.cache.folder, others.files[i].path, strlen(other.cache.folder));
        rc = add_copies(&other, name, on_disk, err);
        if (!rc && extent(&other) > extent(out)) {
            local_free(out);
            *out = other;
        } else {
            local_free(&other);
        }
    }
    listing_free(&others);
    return rc;
}

int local_copies(struct copies *out, const struct model_name *name, bool on_disk,
                 struct trit_error *err)
{
    int rc = search_spellings(out, name, on_disk, err);
    if (rc || !name->plain || local_complete(out))
        return rc;
    struct model_name plain = *name;
    struct copies others = {0};
    plain.file = name->plain;
    rc = search_spellings(&others, &plain, on_disk, err);
    if (!rc && local_complete(&others)) {
        local_free(out);
        *out = others;
    } else {
        local_free(&others);
    }
    return rc;
}

void local_free(struct copies *copies)
{
    for (size_t i = 0; i < copies->count; i++)
        listing_free(&copies->items[i].choice.listing);
    free(copies->items);
    *copies = (struct copies){0};
}

const struct copy *local_complete(const struct copies *copies)
{
    for (size_t i = 0; i < copies->count; i++) {
        const struct copy *copy = &copies->items[i];
        const struct listing *files = &copy->choice.listing;
        bool complete = !copy->choice.index_only;
        for (size_t j = 0; j < files->count && complete; j++)
            complete = cache_holds(&copies->cache, copy->commit.id, &files->files[j]) ||
                       choose_is_mtp_file(&copy->choice, files->files[j].path);
        if (complete)
            return copy;
    }
    return NULL;
}

struct path local_path(const struct cache *cache, const struct copy *copy)
{
    if (copy->choice.folder)
        return cache_path(cache, "snapshots/%s", copy->commit.id);
    return cache_path(cache, "snapshots/%s/%s", copy->commit.id,
                      copy->choice.listing.files[0].path);
}
