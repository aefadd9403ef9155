#include "cli/load.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/os/os.h"
#include "engine/engine.h"
#include "hub/name.h"

static void on_hub_notice(void *user, const char *line)
{
    progress_bar_end(user);
    cli_note("%s", line);
}

static struct hub_options shown_on(struct progress_bar *bar)
{
    return (struct hub_options){.progress = progress_bar_callback(bar), .notice = on_hub_notice};
}

int load_resolve(struct hub_model *out, const char *model, struct trit_error *err)
{
    struct progress_bar bar = {.label = "downloading", .unit = PROGRESS_BYTES};
    struct hub_options options = shown_on(&bar);
    int rc = hub_resolve(out, model, &options, err);
    progress_bar_end(&bar);
    return rc;
}

int load_resolve_with_layers(struct hub_model *out, const struct options *o, struct trit_error *err)
{
    const int rc = load_resolve(out, o->model, err);
    if (o->layers)
        out->layers = *o->layers;
    return rc;
}

struct span load_short_name(const char *model, const char *path)
{
    if (strcmp(model, path) != 0)
        return span_of(model);
    size_t end = strlen(path);
    while (end > 1 && path_is_separator(path[end - 1]))
        end--;
    size_t start = end ? end - 1 : 0;
    while (start && !path_is_separator(path[start - 1]))
        start--;
    return (struct span){path + start, end - start};
}

static void on_log(void *user, const char *line)
{
    (void)user;
    os_stream_lock(stderr);
    cli_note("%s", line);
    os_stream_unlock(stderr);
}

/* These two strings last as long as the program. Either may be NULL. */
static const char *probe_program(void)
{
    static char *path;
    return path ? path : (path = os_program());
}

static const char *probe_cache(void)
{
    static struct bytes path;
    if (!path.size && os_user_folder(&path, OS_CACHE))
        bytes_puts(&path, "/trit/devices");
    return path.size && !path.failed ? path.data : NULL;
}

struct trit_model_options load_options(const struct options *o)
{
    const char *isa = os_getenv("TRIT_ISA");
    const double cache_ram = number_or(o->cache_ram, 0);
    return (struct trit_model_options){
        .threads = o->threads,
        .context = o->context,
        .batch = o->batch,
        .no_quantize = o->no_quantize,
        .isa = isa && *isa ? isa : NULL,
        .log = {on_log, NULL},
        .device = number_or(o->gpu_layers, 1) ? o->device : "cpu",
        .gpu_layers = (size_t)number_or(o->gpu_layers, 0),
        .probe_program = probe_program(),
        .probe_cache = probe_cache(),
        .key_type = (enum trit_kv_type)o->key_type,
        .value_type = (enum trit_kv_type)o->value_type,
        .key_bias = o->key_bias,
        .mmproj = o->mmproj,
        .drafter = o->drafter,
        .loras = o->loras.items,
        .n_loras = o->loras.count,
        .speculation =
            number_or(o->drafts_max, 1) ? (enum trit_speculation)o->speculation : TRIT_SPEC_OFF,
        .drafts_min = o->drafts_min,
        .drafts_max = (size_t)number_or(o->drafts_max, 0),
        /* To the library 0 is its default, and one byte is as good as none. */
        .cache_ram = cache_ram < 0 ? UINT64_MAX : ((uint64_t)cache_ram << 20) + o->cache_ram.given,
        .cache_dir = o->cache_dir,
        .cache_disk = (uint64_t)o->cache_disk << 20,
    };
}

/* A model's bare name stands for its sidecar of this kind. */
static int resolve_sidecar(struct hub_model *out, const char *given, const char *kind,
                           struct trit_error *err)
{
    struct model_name name;
    struct bytes text = {0};
    int rc = name_parse(&name, given, err);
    if (rc)
        return rc;
    bytes_puts(&text, given);
    if (name.kind != NAME_PATH && !strchr(given, ':'))
        bytes_printf(&text, ":%s", kind);
    rc = text.failed ? fail_nomem(err) : load_resolve(out, text.data, err);
    bytes_free(&text);
    return rc;
}

int load_tower(struct sidecars *sidecars, struct trit_error *err)
{
    struct progress_bar bar = {.label = "downloading the vision tower", .unit = PROGRESS_BYTES};
    struct hub_options options = shown_on(&bar);
    int rc = sidecars_fetch_tower(sidecars, &options, err);
    progress_bar_end(&bar);
    return rc;
}

int load_sidecars(struct sidecars *out, const char *path, const struct options *o,
                  struct trit_error *err)
{
    if (o->no_mmproj && o->images.count)
        return fail(err, TRIT_E_ARGUMENT, "--no-mmproj: an image was also given");
    struct hub_model tower = {0}, drafter = {0};
    int rc =
        o->mmproj && !o->no_mmproj ? resolve_sidecar(&tower, o->mmproj, TOWER_PACKING, err) : 0;
    if (!rc && o->drafter)
        rc = resolve_sidecar(&drafter, o->drafter, DRAFTER_PACKING, err);
    struct trit_model_options options = load_options(o);
    options.mmproj = tower.path;
    options.drafter = drafter.path;
    if (o->command->groups & TAKES_LOGITS) /* which has no use for drafts */
        options.speculation = TRIT_SPEC_OFF;
    if (!rc)
        rc = sidecars_find(out, path, &options, !o->no_mmproj, err);
    free(tower.path);
    free(drafter.path);
    return rc || !o->images.count ? rc : load_tower(out, err);
}

int load_model_with(struct trit_model **out, const char *path, const struct sidecars *sidecars,
                    const struct options *o, struct trit_error *err)
{
    struct progress_bar bar = {.label = "loading", .unit = PROGRESS_BYTES};
    struct trit_model_options options = load_options(o);
    options.progress = progress_bar_callback(&bar);
    options.mmproj = sidecars->mmproj;
    options.drafter = sidecars->drafter;
    int rc = trit_model_open(out, path, &options, err);
    progress_bar_end(&bar);
    return rc;
}

int load_model(struct trit_model **out, const char *path, const struct options *o,
               struct trit_error *err)
{
    struct sidecars sidecars = {0};
    int rc = load_sidecars(&sidecars, path, o, err);
    if (!rc)
        rc = load_model_with(out, path, &sidecars, o, err);
    sidecars_free(&sidecars);
    return rc;
}

void load_announce(const struct trit_model *model)
{
    const struct trit_model_info *info = trit_model_info(model);
    if (info->notice)
        cli_note("note: %s", info->notice);
    cli_note("%s %s %s on %s: %s kernels, %zu thread%s, context of %zu, speculation %s",
             info->architecture, human_count(info->parameters).text, info->packing,
             engine_device_phrase(model), info->kernels, info->threads,
             info->threads == 1 ? "" : "s", info->context, info->speculation);
}

struct local_server_options load_server_options(const char *model, const struct options *o)
{
    return (struct local_server_options){
        .model = model,
        .words = o->for_server.items,
        .n_words = o->for_server.count,
        .saves_cache = o->cache_dir != NULL,
        .notes = {on_log, NULL},
    };
}
