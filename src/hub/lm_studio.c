#include "hub/lm_studio.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "hub/choose.h"
#include "hub/settings.h"

/* Starts zeroed. */
struct shelf {
    struct bytes root;    /* This stays empty if the user has no home. */
    struct listing repos; /* Each path is OWNER/NAME. */
};

/* Only a lack of memory is an error here. */
static int tolerate(int rc)
{
    return rc == TRIT_E_NOMEM ? rc : 0;
}

static struct path path_in(const char *folder, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static int add_repos(struct shelf *s, const char *owner, struct trit_error *err)
{
    struct listing names = {0};
    int rc = cache_read_folder(path_in(s->root.data, owner).text, &names, err);
    for (size_t i = 0; !rc && i < names.count; i++)
        rc = listing_add(&s->repos, path_in(owner, names.files[i].path).text, 0, NULL, err);
    listing_free(&names);
    return tolerate(rc);
}

/* The caller closes the shelf, even after a failure. */
static int shelf_open(struct shelf *s, struct trit_error *err)
{
    struct listing owners = {0};
    int rc = settings_lm_studio_root(&s->root, err);
    if (!rc && s->root.size)
        rc = cache_read_folder(s->root.data, &owners, err);
    for (size_t i = 0; !rc && i < owners.count; i++)
        rc = add_repos(s, owners.files[i].path, err);
    listing_free(&owners);
    return tolerate(rc);
}

static void shelf_close(struct shelf *s)
{
    bytes_free(&s->root);
    listing_free(&s->repos);
}

/* Gives the path and the size of what the name chooses among a folder's files. */
static int choose_in(struct path *out, uint64_t *size, const struct path *folder,
                     const struct listing *files, const struct model_name *name,
                     struct trit_error *err)
{
    struct hub_choice choice = {0};
    const int rc = choose_files(&choice, files, name, folder->text, err);
    if (!rc)
        *out = choice.folder ? *folder : path_in(folder->text, choice.listing.files[0].path);
    *size = listing_bytes(&choice.listing);
    listing_free(&choice.listing);
    return rc;
}

/* Listing */

/* Adds nothing unless the name chooses a complete model. `packing` may be NULL. */
static int add_named(struct store *out, const struct path *folder, const struct listing *files,
                     const char *repo, const char *packing, struct trit_error *err)
{
    struct bytes text = {0};
    struct model_name name;
    struct path path;
    struct stored_model model = {.path = path.text, .keeper = LM_STUDIO};
    bytes_printf(&text, "%s%s%s", repo, packing ? ":" : "", packing ? packing : "");
    int rc = text.failed ? fail_nomem(err) : name_parse_remote(&name, text.data, err);
    if (!rc)
        rc = choose_in(&path, &model.size, folder, files, &name, err);
    model.name = text.data;
    model.arrived = model.size;
    if (!rc)
        rc = store_add(out, &model, err);
    bytes_free(&text);
    return tolerate(rc);
}

static int add_repo(struct store *out, const char *root, const char *repo, struct trit_error *err)
{
    const struct path folder = path_in(root, repo);
    struct listing files = {0};
    int rc = cache_scan_folder(folder.text, &files, err);
    bool has_gguf = false;
    for (size_t i = 0; !rc && i < files.count; i++) {
        if (!choose_is_model(files.files[i].path))
            continue;
        struct bytes packing = {0};
        has_gguf = true;
        choose_packing_of(&files, &files.files[i], &packing);
        rc = packing.failed ? fail_nomem(err)
                            : add_named(out, &folder, &files, repo, packing.data, err);
        bytes_free(&packing);
    }
    if (!rc)
        rc = add_named(out, &folder, &files, repo, has_gguf ? FOLDER_PACKING : NULL, err);
    listing_free(&files);
    return tolerate(rc);
}

int lm_studio_list(struct store *out, struct trit_error *err)
{
    struct shelf s = {0};
    int rc = shelf_open(&s, err);
    for (size_t i = 0; !rc && i < s.repos.count; i++)
        rc = add_repo(out, s.root.data, s.repos.files[i].path, err);
    shelf_close(&s);
    return rc;
}

/* Finding */

static int find_in(struct path *out, const struct path *folder, const struct model_name *name,
                   struct trit_error *err)
{
    struct listing files = {0};
    int rc = cache_scan_folder(folder->text, &files, err);
    if (!rc)
        rc = choose_in(out, &(uint64_t){0}, folder, &files, name, err);
    listing_free(&files);
    return rc;
}

int lm_studio_find(struct path *out, const struct model_name *name, struct trit_error *err)
{
    struct shelf s = {0};
    bool found = false;
    int rc = shelf_open(&s, err);
    for (size_t i = 0; !rc && !found && i < s.repos.count; i++) {
        if (strcasecmp(s.repos.files[i].path, name->repo) != 0)
            continue;
        const struct path folder = path_in(s.root.data, s.repos.files[i].path);
        rc = find_in(out, &folder, name, err);
        found = !rc;
        rc = tolerate(rc);
    }
    shelf_close(&s);
    return rc || found ? rc : fail(err, TRIT_E_NOT_FOUND, LM_STUDIO " does not have it");
}

bool lm_studio_repo_of(char repo[REPO_LIMIT], const char *path)
{
    struct bytes root = {0};
    const bool inside = !settings_lm_studio_root(&root, NULL) && root.size &&
                        !strncmp(path, root.data, root.size) && path[root.size] == '/';
    const char *owner = inside ? path + root.size + 1 : "", *slash = strchr(owner, '/');
    bytes_free(&root);
    if (slash)
        snprintf(repo, REPO_LIMIT, "%.*s", (int)(slash + 1 + strcspn(slash + 1, "/") - owner),
                 owner);
    return slash;
}
