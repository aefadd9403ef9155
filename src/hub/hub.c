#include "hub/hub.h"

#include <string.h>

#include "hub/api.h"
#include "hub/download.h"
#include "hub/find.h"
#include "hub/local.h"
#include "hub/ollama.h"
#include "hub/preflight.h"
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

/* Chooses afresh, and downloads the choice unless trit could not run it. */
static int fetch_choice(struct fetch *f, const struct listing *listing, struct trit_error *err)
{
    const char *commit = f->copy.commit.id;
    struct hub_choice *choice = &f->copy.choice;
    listing_free(&choice->listing);
    int rc = choose_files(choice, listing, f->name,
                          cache_path(&f->cache, "snapshots/%s", commit).text, err);
    if (!rc)
        rc = preflight_check(&f->http, &f->cache, f->name->repo, commit, choice, err);
    if (!rc)
        rc = cache_write_listing(&f->cache, commit, listing, err);
    return rc ? rc : download_copy(f, err);
}

static int fetch_listed(struct fetch *f, const struct listing *listing, struct trit_error *err)
{
    int rc = fetch_choice(f, listing, err);
    if (!rc && f->copy.choice.index_only)
        rc = fetch_choice(f, listing, err);
    return rc ? rc : cache_write_main(&f->cache, f->copy.commit.id, err);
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

/* NULL options keep off the network. */
static int locate(struct store *out, const struct model_name *name,
                  const struct hub_options *options, struct trit_error *err)
{
    struct path path;
    int rc = find_by_name(out, name, options, err);
    if (rc != TRIT_E_NOT_FOUND || !options || settings_offline())
        return rc;
    rc = fetch(&path, name, options, err);
    return rc ? rc
              : store_add(out,
                          &(struct stored_model){.name = (char *)name->text, .path = path.text},
                          err);
}

/* Takes the path of a model that has been found, unless more belongs to it than can be honoured. */
static int accept_found(struct hub_model *out, struct stored_model *m,
                        const struct hub_options *options, struct trit_error *err)
{
    if (m->fault)
        return fail(err, TRIT_E_UNSUPPORTED, "%s's model cannot be used: %s", m->keeper, m->fault);
    if (m->adapter && !(options && options->takes_adapter))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "%s's model has an adapter, which would be lost here; in place of its name, "
                    "give %s --lora %s",
                    m->keeper, m->path, m->adapter);
    if (m->has_template && options && options->notice)
        options->notice(options->progress.user,
                        "note: chats follow the template in the model's file, not Ollama's");
    out->entry = out->entry ? out->entry : catalog_by_path(m->path);
    out->path = m->path;
    out->adapter = m->adapter;
    out->layers = m->layers;
    m->path = m->adapter = NULL;
    return 0;
}

static int resolve(struct hub_model *out, const char *model, const struct hub_options *options,
                   struct trit_error *err)
{
    struct model_name name;
    struct store found = {0};
    struct trit_error why;
    const int parsed = name_parse(&name, model, err);
    *out = (struct hub_model){.entry = parsed ? NULL : name.entry};
    if (!parsed && name.kind == NAME_PATH)
        return (out->path = strdup(model)) ? 0 : fail_nomem(err);
    if (parsed && parsed != TRIT_E_NOT_FOUND)
        return parsed;
    int rc =
        parsed ? find_by_other_name(&found, model, &why) : locate(&found, &name, options, &why);
    if (!rc)
        rc = accept_found(out, found.models, options, &why);
    store_free(&found);
    /* The parser's complaint says more than that nothing has the name. */
    if (parsed && (rc == TRIT_E_NOT_FOUND || rc == TRIT_E_IO))
        return parsed;
    return rc ? fail(err, rc, "%s: %s", model, why.message) : 0;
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

bool hub_may_have_adapter(const char *model)
{
    struct store all = {0};
    const struct stored_model *found = NULL;
    const bool has =
        !ollama_list(&all, NULL) && !store_find(&found, &all, model, NULL) && found->adapter;
    store_free(&all);
    return has;
}
