#include "hub/ollama.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "hub/ollama_manifest.h"
#include "hub/settings.h"

enum { NAME_PARTS = 4 }; /* These are the host, the namespace, the model and the tag. */

/* A walk calls `visit` with each manifest, and its path below "manifests/". */
struct walk {
    const char *root;
    int (*visit)(const struct walk *w, const char *name, const struct manifest *m,
                 struct trit_error *err);
    void *user;
};

static struct path blob_path(const char *root, const char *digest)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/blobs/sha256-%s", root, digest);
    return path;
}

/* Walking the store */

static int visit_file(const struct walk *w, const char *path, const char *name,
                      struct trit_error *err)
{
    struct os_info info;
    json_t *root = NULL;
    if (os_path_info(path, &info) || info.kind != OS_FILE)
        return 0;
    const int rc = file_read_json(path, &root, err);
    if (rc)
        return rc == TRIT_E_NOMEM ? rc : 0;
    const struct manifest m = manifest_read(root);
    json_decref(root);
    return w->visit(w, name, &m, err);
}

/* The first `skip` bytes of the path lead to the folder of the manifests. */
static int walk_folder(const struct walk *w, const char *folder, size_t skip, size_t depth,
                       struct trit_error *err)
{
    struct listing names = {0};
    int rc = cache_read_folder(folder, &names, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        char *path = path_join(folder, names.files[i].path);
        rc = !path                ? fail_nomem(err)
             : depth < NAME_PARTS ? walk_folder(w, path, skip, depth + 1, err)
                                  : visit_file(w, path, path + skip, err);
        free(path);
    }
    listing_free(&names);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

static int walk_store(const struct walk *w, struct trit_error *err)
{
    char *folder = path_join(w->root, "manifests");
    const int rc = folder ? walk_folder(w, folder, strlen(folder) + 1, 1, err) : fail_nomem(err);
    free(folder);
    return rc;
}

/* Listing */

/* Ollama leaves out its own host and namespace, unless the catalog would then take the name. */
static void print_name(struct bytes *out, const char *path)
{
    static const char host[] = "registry.ollama.ai/", space[] = "library/";
    const char *tag = strrchr(path, '/');
    const bool own = span_starts_with(span_of(path), host);
    const char *full = path + (own ? strlen(host) : 0);
    const char *brief = full + (own && span_starts_with(span_of(full), space) ? strlen(space) : 0);
    bytes_printf(out, "%.*s:%s", (int)(tag - brief), brief, tag + 1);
    struct model_name name;
    if (!out->failed && !name_parse_remote(&name, out->data, NULL) && name.kind == NAME_CATALOG) {
        bytes_truncate(out, 0);
        bytes_printf(out, "%.*s:%s", (int)(tag - full), full, tag + 1);
    }
}

static int add_model(const struct walk *w, const char *path, const struct manifest *m,
                     struct trit_error *err)
{
    const struct path weights = blob_path(w->root, m->weights.hex);
    struct path adapter = blob_path(w->root, m->layers.adapter.hex);
    struct bytes name = {0};
    struct os_info info;
    const bool here = !os_path_info(weights.text, &info) && info.kind == OS_FILE;
    print_name(&name, path);
    const struct stored_model model = {
        .name = name.data,
        .path = here && !m->fault ? (char *)weights.text : NULL,
        .adapter = *m->layers.adapter.hex ? adapter.text : NULL,
        .size = m->size,
        .arrived = info.size,
        .keeper = OLLAMA,
        .fault = m->fault || here ? m->fault : "its weights are missing; pull it again with Ollama",
        .layers = m->layers,
        .has_template = m->has_template,
    };
    const int rc = name.failed ? fail_nomem(err) : store_add(w->user, &model, err);
    bytes_free(&name);
    return rc;
}

int ollama_list(struct store *out, struct trit_error *err)
{
    struct bytes root = {0};
    int rc = 0;
    for (size_t i = 0; !rc && settings_ollama_root(&root, i); i++)
        rc = root.failed ? fail_nomem(err)
                         : walk_store(&(struct walk){root.data, add_model, out}, err);
    bytes_free(&root);
    return rc;
}

/* Finding blobs */

bool ollama_find_published(struct path *out, const struct catalog_file *file)
{
    struct bytes root = {0};
    bool found = false;
    for (size_t i = 0; !found && settings_ollama_root(&root, i) && !root.failed; i++) {
        struct os_info info;
        *out = blob_path(root.data, file->sha256);
        found = !os_path_info(out->text, &info) && info.size == file->size;
    }
    bytes_free(&root);
    return found;
}

struct tower_search {
    const char *weights;
    struct blob_name tower;
    bool disputed;
};

static int note_tower(const struct walk *w, const char *name, const struct manifest *m,
                      struct trit_error *err)
{
    (void)name, (void)err;
    struct tower_search *s = w->user;
    if (*m->tower.hex && !strcmp(m->weights.hex, s->weights)) {
        s->disputed |= *s->tower.hex && strcmp(s->tower.hex, m->tower.hex) != 0;
        s->tower = m->tower;
    }
    return 0;
}

int ollama_find_tower(struct path *out, const char *model_path, struct trit_error *err)
{
    const char *name = path_base_name(model_path);
    if (strncmp(name, "sha256-", 7) != 0)
        return fail(err, TRIT_E_NOT_FOUND, "%s: not one of Ollama's blobs", model_path);
    struct tower_search s = {.weights = name + 7};
    struct bytes root = {0};
    bytes_printf(&root, "%.*s..", (int)(name - model_path), model_path);
    int rc =
        root.failed ? fail_nomem(err) : walk_store(&(struct walk){root.data, note_tower, &s}, err);
    bytes_free(&root);
    if (!rc && (!*s.tower.hex || s.disputed))
        rc = fail(err, TRIT_E_NOT_FOUND, "%s: Ollama has no one tower for it", model_path);
    snprintf(out->text, sizeof out->text, "%.*s%s", (int)(s.weights - model_path), model_path,
             s.tower.hex);
    return rc;
}
