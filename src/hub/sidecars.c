#include "hub/sidecars.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "hub/lm_studio.h"
#include "hub/local.h"
#include "hub/ollama.h"
#include "hub/owner.h"
#include "model/draft/draft.h"
#include "model/vision/vision.h"

/* Gathering */

/* By content, never by name. False for anything else, a damaged file included. */
static bool kind_of(enum sidecar_kind *out, const char *path)
{
    struct gguf_architecture architecture = gguf_peek(path);
    *out = strcmp(architecture.name, "clip") ? SIDECAR_DRAFTER : SIDECAR_TOWER;
    return *out == SIDECAR_TOWER || !strcmp(architecture.name, "dspark") ||
           !strcmp(architecture.name, "dflash");
}

static size_t common_start(const char *a, const char *b)
{
    size_t size = 0;
    while (a[size] && tolower((unsigned char)a[size]) == tolower((unsigned char)b[size]))
        size++;
    return size;
}

/* Takes over `path`, which is NULL if memory ran out. */
static int add_if_sidecar(struct sidecar_list *list, char *path, const char *model,
                          struct trit_error *err)
{
    if (!path)
        return fail_nomem(err);
    struct sidecar found = {.path = path};
    bool wanted = kind_of(&found.kind, path);
    for (size_t i = 0; i < list->count; i++)
        wanted &= strcmp(path_base_name(list->items[i].path), path_base_name(path)) != 0;
    struct sidecar *items = wanted ? realloc(list->items, (list->count + 1) * sizeof *items) : NULL;
    if (!items) {
        free(path);
        return wanted ? fail_nomem(err) : 0;
    }
    found.likeness = common_start(path_base_name(path), path_base_name(model));
    list->items = items;
    items[list->count++] = found;
    return 0;
}

/* Adds each GGUF file in the model's folder to `list` or to `neighbours`. A folder that cannot be
 * listed has none. */
static int gather_beside(struct sidecar_list *list, struct listing *neighbours, const char *model,
                         struct trit_error *err)
{
    const size_t size = (size_t)(path_base_name(model) - model);
    char *folder = path_is_folder(model) ? strdup(model)
                   : size                ? strndup(model, size)
                                         : strdup(".");
    struct os_names names = {0};
    int rc = !folder || os_list_folder(&names, folder) == ENOMEM ? fail_nomem(err) : 0;
    for (size_t i = 0; !rc && i < names.count; i++) {
        const char *name = names.items[i];
        const size_t before = list->count;
        if (name_ends_with(name, ".gguf"))
            rc = add_if_sidecar(list, path_join(folder, name), model, err);
        if (!rc && list->count == before && choose_is_model(name))
            rc = listing_add(neighbours, name, 0, NULL, err);
    }
    os_names_free(&names);
    free(folder);
    return rc;
}

/* Adds the models of the repository that `model` came from, whether or not they are downloaded. */
static int gather_published(struct listing *neighbours, const char *model, struct trit_error *err)
{
    struct cache_place place;
    struct cache cache;
    struct listing files = {0};
    if (!cache_place_of(&place, model))
        return 0;
    int rc = cache_init(&cache, place.repo, err);
    if (!rc)
        rc = cache_read_listing(&cache, place.commit.id, &files, err);
    for (size_t i = 0; !rc && i < files.count; i++)
        if (choose_is_model(files.files[i].path))
            rc = listing_add(neighbours, files.files[i].path, 0, NULL, err);
    listing_free(&files);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

int sidecars_hub_name(char **out, const char *model_path, const char *kind, struct trit_error *err)
{
    struct cache_place place;
    const bool has_repo =
        cache_place_of(&place, model_path) || lm_studio_repo_of(place.repo, model_path);
    const struct catalog_model *entry =
        has_repo ? catalog_by_repo(place.repo) : catalog_by_blob(model_path);
    if (!has_repo && !entry)
        return fail(err, TRIT_E_NOT_FOUND,
                    "%s: not a download, so trit cannot tell where its %s is published", model_path,
                    kind);
    if (asprintf(out, "%s:%s", entry ? entry->name : place.repo, kind) >= 0)
        return 0;
    *out = NULL;
    return fail_nomem(err);
}

/* A later download may lie in another snapshot than the model's. */
static int gather_download(struct sidecar_list *list, const char *model, const char *kind,
                           struct trit_error *err)
{
    char *name = NULL;
    struct hub_model found = {0};
    int rc = sidecars_hub_name(&name, model, kind, err);
    if (!rc)
        rc = hub_find(&found, name, err);
    free(name);
    return !rc ? add_if_sidecar(list, found.path, model, err) : rc == TRIT_E_NOMEM ? rc : 0;
}

static int gather_from_ollama(struct sidecar_list *list, const char *model, struct trit_error *err)
{
    struct path tower;
    const int rc = ollama_find_tower(&tower, model, err);
    return !rc ? add_if_sidecar(list, strdup(tower.text), model, err) : rc == TRIT_E_NOMEM ? rc : 0;
}

/* Judging */

static bool fits_neighbour(const char *tower, const char *model, const char *name)
{
    struct bytes path = {0};
    struct checkpoint *c = NULL;
    bytes_printf(&path, "%.*s%s", (int)(path_base_name(model) - model), model, name);
    int rc = path.failed ? TRIT_E_NOMEM : checkpoint_open(&c, path.data, true, NULL);
    if (!rc)
        rc = vision_probe(&(struct vision_info){0}, c, tower, true, NULL);
    checkpoint_close(c);
    bytes_free(&path);
    return !rc || rc == TRIT_E_NOMEM; /* In doubt, the tower is not used. */
}

static int check_sole_owner(const char *tower, const char *model, const struct listing *neighbours,
                            struct trit_error *err)
{
    for (size_t i = 0; i < neighbours->count; i++) {
        const char *other = neighbours->files[i].path;
        if (owner_may_be(tower, model, other) && fits_neighbour(tower, model, other))
            return fail(err, TRIT_E_ARGUMENT,
                        "%s: it may as well be that of %s; name it after its model, or give it "
                        "with --mmproj",
                        tower, other);
    }
    return 0;
}

static void probe(struct sidecar *s, const struct checkpoint *c, const struct listing *neighbours)
{
    struct vision_info tower;
    struct drafter_info drafter;
    if (owner_check(s->path, c->path, neighbours, &s->misfit))
        return;
    if (s->kind == SIDECAR_TOWER && !vision_probe(&tower, c, s->path, true, &s->misfit) &&
        !check_sole_owner(s->path, c->path, neighbours, &s->misfit))
        s->memory_bytes = tower.memory_bytes;
    if (s->kind == SIDECAR_DRAFTER &&
        !drafter_probe(&drafter, c, s->path, TRIT_SPEC_AUTO, &s->misfit)) {
        s->memory_bytes = drafter.memory_bytes;
        s->speculation = drafter.speculation;
    }
}

static int best_first(const void *a, const void *b)
{
    const struct sidecar *x = a, *y = b;
    if (x->kind != y->kind)
        return x->kind < y->kind ? -1 : 1;
    if (x->likeness != y->likeness)
        return x->likeness > y->likeness ? -1 : 1;
    if (x->memory_bytes != y->memory_bytes)
        return x->memory_bytes < y->memory_bytes ? -1 : 1;
    return strcmp(x->path, y->path);
}

static int gather_and_judge(struct sidecar_list *out, struct listing *neighbours,
                            const char *model_path, struct trit_error *err)
{
    int rc = gather_beside(out, neighbours, model_path, err);
    if (!rc)
        rc = gather_published(neighbours, model_path, err);
    if (!rc)
        rc = gather_from_ollama(out, model_path, err);
    if (!rc)
        rc = gather_download(out, model_path, TOWER_PACKING, err);
    if (!rc)
        rc = gather_download(out, model_path, DRAFTER_PACKING, err);
    if (rc || !out->count)
        return rc;
    struct checkpoint *c = NULL;
    rc = checkpoint_open(&c, model_path, true, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < out->count; i++)
        probe(&out->items[i], c, neighbours);
    qsort(out->items, out->count, sizeof *out->items, best_first);
    out->own_tower = !vision_probe(&(struct vision_info){0}, c, NULL, true, NULL);
    out->own_drafter = !c->plan->mtp_fault.status;
    checkpoint_close(c);
    return 0;
}

int sidecars_list(struct sidecar_list *out, const char *model_path, struct trit_error *err)
{
    struct listing neighbours = {0};
    const int rc = gather_and_judge(out, &neighbours, model_path, err);
    listing_free(&neighbours);
    return rc;
}

void sidecar_list_free(struct sidecar_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (struct sidecar_list){0};
}

/* Choosing */

const struct sidecar *sidecars_best(const struct sidecar_list *list, enum sidecar_kind kind,
                                    enum trit_speculation wanted)
{
    const bool has_own =
        kind == SIDECAR_TOWER ? list->own_tower : list->own_drafter && wanted == TRIT_SPEC_AUTO;
    for (size_t i = 0; i < list->count && !has_own; i++) {
        const struct sidecar *s = &list->items[i];
        if (s->kind == kind && !s->misfit.status &&
            (kind == SIDECAR_TOWER || wanted == TRIT_SPEC_AUTO || wanted == s->speculation))
            return s;
    }
    return NULL;
}

/* A folder of several models has several sidecars, so a misfit is news only if none fits, and
 * then only the likeliest. */
static int choose(char **out, const struct sidecar_list *list, enum sidecar_kind kind,
                  const struct trit_model_options *options, struct trit_error *err)
{
    const struct sidecar *best = sidecars_best(list, kind, options->speculation);
    if (best)
        return (*out = strdup(best->path)) ? 0 : fail_nomem(err);
    for (size_t i = 0; i < list->count; i++) {
        const struct sidecar *s = &list->items[i];
        if (s->kind != kind || !s->misfit.status)
            continue;
        log_printf(&options->log, "note: passed over %s", s->misfit.message);
        break;
    }
    return 0;
}

bool sidecars_tower_is_published(const char *model_path)
{
    char *text = NULL;
    struct model_name name;
    struct copies copies = {0};
    struct listing neighbours = {0};
    bool known =
        !path_is_folder(model_path) && !sidecars_hub_name(&text, model_path, TOWER_PACKING, NULL) &&
        !name_parse_remote(&name, text, NULL) && !local_copies(&copies, &name, false, NULL) &&
        copies.count && !local_complete(&copies) &&
        !gather_published(&neighbours, model_path, NULL) &&
        !owner_check(copies.items[0].choice.listing.files[0].path, model_path, &neighbours, NULL);
    listing_free(&neighbours);
    local_free(&copies);
    free(text);
    return known;
}

int sidecars_find(struct sidecars *out, const char *model_path,
                  const struct trit_model_options *options, bool vision, struct trit_error *err)
{
    enum trit_speculation wanted = options->speculation;
    bool seek_tower = vision && !options->mmproj;
    bool seek_drafter =
        !options->drafter &&
        (wanted == TRIT_SPEC_AUTO || wanted == TRIT_SPEC_DSPARK || wanted == TRIT_SPEC_DFLASH);
    if ((vision && options->mmproj && !(out->mmproj = strdup(options->mmproj))) ||
        (options->drafter && !(out->drafter = strdup(options->drafter))))
        return fail_nomem(err);

    struct sidecar_list list = {0};
    int rc = seek_tower || seek_drafter ? sidecars_list(&list, model_path, err) : 0;
    if (!rc && seek_tower)
        rc = choose(&out->mmproj, &list, SIDECAR_TOWER, options, err);
    if (!rc && seek_tower && !out->mmproj && sidecars_tower_is_published(model_path))
        rc = sidecars_hub_name(&out->remote_mmproj, model_path, TOWER_PACKING, err);
    if (!rc && seek_drafter)
        rc = choose(&out->drafter, &list, SIDECAR_DRAFTER, options, err);
    sidecar_list_free(&list);
    return rc;
}

void sidecars_free(struct sidecars *s)
{
    free(s->mmproj);
    free(s->drafter);
    free(s->remote_mmproj);
    *s = (struct sidecars){0};
}

int sidecars_fetch_tower(struct sidecars *s, const struct hub_options *options,
                         struct trit_error *err)
{
    if (!s->remote_mmproj)
        return 0;
    struct hub_model tower;
    int rc = hub_resolve(&tower, s->remote_mmproj, options, err);
    if (rc)
        return rc;
    s->mmproj = tower.path;
    free(s->remote_mmproj);
    s->remote_mmproj = NULL;
    return 0;
}
