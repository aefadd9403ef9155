#include "hub/find.h"

#include <string.h>

#include "hub/checksum.h"
#include "hub/lm_studio.h"
#include "hub/local.h"
#include "hub/ollama.h"
#include "hub/settings.h"

struct search {
    struct store *out;
    const struct hub_options *options;
    struct trit_error *err;
};

static int add_found(const struct search *s, const struct model_name *name, struct path *path,
                     const char *keeper)
{
    const struct stored_model model = {
        .name = (char *)name->text, .path = path->text, .keeper = keeper};
    return store_add(s->out, &model, s->err);
}

/* Tells in *same whether a plain file is the published one. Files are published that differ and yet
 * have the same name and size, so it is hashed, unless that was done before. */
static int compare(const struct search *s, const char *path, const struct catalog_file *file,
                   bool *same)
{
    const struct hub_options *o = s->options;
    struct blob_name sum = checksum_recall(path);
    struct os_info info;
    int rc = 0;
    if (!*sum.hex && !os_path_info(path, &info) && info.size == file->size) {
        if (o && o->notice)
            o->notice(o->progress.user, "checking the copy that another program downloaded");
        rc = checksum_file(&sum, path, file->sha256, o ? &o->progress : NULL, s->err);
        if (!rc)
            checksum_remember(&info, sum.hex);
    }
    *same = !rc && !strcmp(sum.hex, file->sha256);
    return rc == TRIT_E_IO ? 0 : rc;
}

/* The hub's cache */

/* The ref is written last, so a kill may have come before it. Only other programs need it. */
static void restore_main(const struct cache *cache, const struct copy *copy)
{
    struct commit known;
    if (!cache_read_main(cache, &known))
        cache_write_main(cache, copy->commit.id, NULL);
}

static int fail_missing(const struct search *s, const struct model_name *name)
{
    char advice[64] = "`trit pull` fetches it";
    if (s->options && settings_offline())
        snprintf(advice, sizeof advice, "unset %s to fetch it", settings_offline());
    return fail(s->err, TRIT_E_NOT_FOUND, "%snot downloaded; %s",
                name->packing || name->entry ? "" : "no such file or folder, and ", advice);
}

static int find_in_cache(const struct search *s, const struct model_name *name)
{
    struct copies copies = {0};
    int rc = local_copies(&copies, name, false, s->err);
    const struct copy *copy = rc ? NULL : local_complete(&copies);
    if (copy && s->options && !name->file)
        restore_main(&copies.cache, copy);
    if (copy) {
        struct path path = local_path(&copies.cache, copy);
        rc = add_found(s, name, &path, NULL);
    } else if (!rc) {
        rc = copies.ambiguity.status
                 ? fail(s->err, TRIT_E_NOT_FOUND, "%s", copies.ambiguity.message)
                 : fail_missing(s, name);
    }
    local_free(&copies);
    return rc;
}

/* Each of the following leaves s->out empty if it finds nothing. */

/* Where there are no links, as on Windows, a snapshot does not say which blob a file was. */
static int find_unlinked(const struct search *s, const struct model_name *name)
{
    struct cache cache;
    struct listing commits = {0};
    int rc = cache_init(&cache, name->repo, s->err);
    if (!rc)
        rc = cache_read_folder(cache_path(&cache, "snapshots").text, &commits, s->err);
    for (size_t i = 0; !rc && !s->out->count && i < commits.count; i++) {
        struct path path =
            cache_path(&cache, "snapshots/%s/%s", commits.files[i].path, name->file->name);
        bool same = false;
        if (!*cache_linked_digest(path.text).hex)
            rc = compare(s, path.text, name->file, &same);
        if (same)
            rc = add_found(s, name, &path, NULL);
    }
    listing_free(&commits);
    return rc;
}

/* Other programs' folders */

static int find_in_lm_studio(const struct search *s, const struct model_name *name)
{
    struct path path;
    bool same = true;
    int rc = lm_studio_find(&path, name, s->err);
    if (!rc && name->file && name->kind == NAME_CATALOG)
        rc = compare(s, path.text, name->file, &same);
    if (!rc && same)
        rc = add_found(s, name, &path, LM_STUDIO);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

static int find_file(const struct search *s, const struct model_name *name)
{
    struct path path;
    int rc = name->file ? find_unlinked(s, name) : 0;
    if (!rc && !s->out->count)
        rc = find_in_lm_studio(s, name);
    if (!rc && !s->out->count && name->file && ollama_find_published(&path, name->file))
        rc = add_found(s, name, &path, OLLAMA);
    return rc;
}

static int find_in_list(struct store *out, int (*list)(struct store *, struct trit_error *),
                        const char *text, struct trit_error *err)
{
    struct store all = {0};
    const struct stored_model *model = NULL;
    int rc = list(&all, err);
    if (!rc)
        rc = store_find(&model, &all, text, err);
    if (!rc)
        rc = store_add(out, model, err);
    store_free(&all);
    return rc;
}

int find_by_name(struct store *out, const struct model_name *name,
                 const struct hub_options *options, struct trit_error *err)
{
    int rc = find_in_cache(&(struct search){out, options, err}, name);
    if (rc != TRIT_E_NOT_FOUND)
        return rc;
    struct trit_error why = {0};
    const struct search s = {out, options, &why};
    struct model_name plain = *name;
    plain.file = name->plain;
    rc = find_file(&s, name);
    if (!rc && !out->count && plain.file)
        rc = find_file(&s, &plain);
    if (!rc && !out->count && name->kind == NAME_REPO)
        rc = find_in_list(out, ollama_list, name->text, &why);
    if (rc == TRIT_E_NOMEM || rc == TRIT_E_CANCELLED)
        *err = why;
    return rc == TRIT_E_NOMEM || rc == TRIT_E_CANCELLED ? rc : out->count ? 0 : TRIT_E_NOT_FOUND;
}

int find_by_other_name(struct store *out, const char *text, struct trit_error *err)
{
    return find_in_list(out, store_list, text, err);
}
