#include "hub/hub.h"

#include <stdio.h>
#include <string.h>

#include "hub/api.h"
#include "hub/download.h"
#include "hub/local.h"
#include "hub/settings.h"

/* One model on its way from the hub. */
struct fetch {
    const struct model_name *name;
    struct http http;
    struct cache cache;
    struct copy copy;
};

static int download_copy(struct fetch *f, struct trit_error *err)
{
    return download_files(&f->http, &f->cache, f->name->repo, f->copy.commit.id,
                          &f->copy.choice.listing, err);
}

/* The digest says which file it is, so the main branch serves as well as the pinned commit. */
static int fetch_published(struct fetch *f, struct trit_error *err)
{
    const struct catalog_file *file = f->name->file;
    int rc = listing_add(&f->copy.choice.listing, file->name, file->size, file->sha256, err);
    if (rc)
        return rc;
    if (is_commit(file->revision)) {
        memcpy(f->copy.commit.id, file->revision, sizeof f->copy.commit.id);
        rc = download_copy(f, err);
        if (rc != TRIT_E_NOT_FOUND)
            return rc;
    }
    rc = api_main_commit(&f->http, file->repo, &f->copy.commit, err);
    if (!rc)
        rc = download_copy(f, err);
    return rc ? rc : cache_write_main(&f->cache, f->copy.commit.id, err);
}

static int fetch_listed(struct fetch *f, const struct listing *listing, struct trit_error *err)
{
    const char *commit = f->copy.commit.id;
    struct hub_choice *choice = &f->copy.choice;
    struct path snapshot = cache_path(&f->cache, "snapshots/%s", commit);
    int rc = choose_files(choice, listing, f->name, snapshot.text, err);
    if (!rc)
        rc = cache_write_listing(&f->cache, commit, listing, err);
    if (!rc)
        rc = download_copy(f, err);
    if (!rc && choice->index_only) {
        listing_free(&choice->listing);
        rc = choose_files(choice, listing, f->name, snapshot.text, err);
        if (!rc)
            rc = download_copy(f, err);
    }
    return rc ? rc : cache_write_main(&f->cache, commit, err);
}

static int fetch_repo(struct fetch *f, struct trit_error *err)
{
    const struct model_name *name = f->name;
    int rc = api_main_commit(&f->http, name->repo, &f->copy.commit, err);
    if (rc && rc != TRIT_E_CANCELLED && !name->packing && !name->entry)
        error_prefix(err, "no such file or folder here, and as a repository");
    struct listing listing = {0};
    if (!rc)
        rc = api_listing(&f->http, name->repo, f->copy.commit.id, &listing, err);
    if (!rc)
        rc = fetch_listed(f, &listing, err);
    listing_free(&listing);
    return rc;
}

static int fetch(struct path *out, const struct model_name *name, const struct hub_options *options,
                 struct trit_error *err)
{
    struct fetch f = {.name = name};
    int rc = cache_init(&f.cache, name->repo, err);
    if (!rc)
        rc = http_open(&f.http, options, err);
    if (!rc)
        rc = name->kind == NAME_CATALOG ? fetch_published(&f, err) : fetch_repo(&f, err);
    if (!rc)
        *out = local_path(&f.cache, &f.copy);
    listing_free(&f.copy.choice.listing);
    http_close(&f.http);
    return rc;
}

/* The ref is written last, so a kill may have come before it. Only other programs need it. */
static void restore_main(const struct cache *cache, const struct copy *copy)
{
    struct commit known;
    if (!cache_read_main(cache, &known))
        cache_write_main(cache, copy->commit.id, NULL);
}

/* `may_fetch` is false for a caller that only looks. */
static int find(struct path *out, const struct model_name *name, bool may_fetch,
                struct trit_error *err)
{
    char advice[64] = "`trit pull` fetches it";
    if (may_fetch && settings_offline())
        snprintf(advice, sizeof advice, "unset %s to fetch it", settings_offline());
    struct copies copies = {0};
    int rc = local_copies(&copies, name, false, err);
    const struct copy *copy = rc ? NULL : local_complete(&copies);
    if (copy && may_fetch && !name->file)
        restore_main(&copies.cache, copy);
    if (copy)
        *out = local_path(&copies.cache, copy);
    else if (!rc && copies.ambiguity.status)
        rc = fail(err, TRIT_E_NOT_FOUND, "%s", copies.ambiguity.message);
    else if (!rc)
        rc = fail(err, TRIT_E_NOT_FOUND, "%snot downloaded; %s",
                  name->packing || name->entry ? "" : "no such file or folder, and ", advice);
    local_free(&copies);
    return rc;
}

/* NULL options keep off the network. */
static int locate(struct path *out, const struct model_name *name,
                  const struct hub_options *options, struct trit_error *err)
{
    int rc = find(out, name, options, err);
    bool fetches = rc == TRIT_E_NOT_FOUND && options && !settings_offline();
    return fetches ? fetch(out, name, options, err) : rc;
}

static int resolve(struct hub_model *out, const char *model, const struct hub_options *options,
                   struct trit_error *err)
{
    struct model_name name;
    struct path path;
    struct trit_error why;
    int rc = name_parse(&name, model, err);
    if (rc)
        return rc;
    rc = name.kind == NAME_PATH ? 0 : locate(&path, &name, options, &why);
    if (rc)
        return fail(err, rc, "%s: %s", model, why.message);
    *out = (struct hub_model){strdup(name.kind == NAME_PATH ? model : path.text), name.entry};
    return out->path ? 0 : fail_nomem(err);
}

int hub_resolve(struct hub_model *out, const char *model, const struct hub_options *options,
                struct trit_error *err)
{
    return resolve(out, model, options ? options : &(struct hub_options){0}, err);
}

int hub_find(struct hub_model *out, const char *model, struct trit_error *err)
{
    return resolve(out, model, NULL, err);
}
