#include "cli/load.h"

#include <stdlib.h>

static void on_hub_notice(void *user, const char *line)
{
    progress_bar_end(user);
    cli_note("%s", line);
}

int load_resolve(struct hub_model *out, const char *model, struct trit_error *err)
{
    struct progress_bar bar = {.label = "downloading", .unit = PROGRESS_BYTES};
    struct hub_options options = {.progress = progress_bar_callback(&bar), .notice = on_hub_notice};
    int rc = hub_resolve(out, model, &options, err);
    progress_bar_end(&bar);
    return rc;
}

static void on_log(void *user, const char *line)
{
    (void)user;
    flockfile(stderr);
    cli_note("%s", line);
    funlockfile(stderr);
}

struct trit_model_options load_options(const struct options *o)
{
    const char *isa = getenv("TRIT_ISA");
    const double cache_ram = number_or(o->cache_ram, 0);
    return (struct trit_model_options){
        .threads = o->threads,
        .context = o->context,
        .batch = o->batch,
        .no_quantize = o->no_quantize,
        .isa = isa && *isa ? isa : NULL,
        .log = {on_log, NULL},
        .device = o->device,
        .key_type = (enum trit_kv_type)o->key_type,
        .value_type = (enum trit_kv_type)o->value_type,
        .key_bias = o->key_bias,
        .mmproj = o->mmproj,
        .drafter = o->drafter,
        .speculation = (enum trit_speculation)o->speculation,
        /* To the library 0 is its default, and one byte is as good as none. */
        .cache_ram = cache_ram < 0 ? UINT64_MAX : ((uint64_t)cache_ram << 20) + o->cache_ram.given,
        .cache_dir = o->cache_dir,
        .cache_disk = (uint64_t)o->cache_disk << 20,
    };
}

int load_model(struct trit_model **out, const char *path, const struct options *o,
               struct trit_error *err)
{
    struct progress_bar bar = {.label = "loading", .unit = PROGRESS_BYTES};
    struct trit_model_options options = load_options(o);
    options.progress = progress_bar_callback(&bar);
    int rc = trit_model_open(out, path, &options, err);
    progress_bar_end(&bar);
    return rc;
}

void load_announce(const struct trit_model *model)
{
    const struct trit_model_info *info = trit_model_info(model);
    if (info->notice)
        cli_note("note: %s", info->notice);
    cli_note("%s %s %s on %s%s: %s kernels, %zu thread%s, context of %zu", info->architecture,
             human_count(info->parameters).text, info->packing,
             strcmp(info->device, "CPU") ? "" : "the ", info->device, info->kernels, info->threads,
             info->threads == 1 ? "" : "s", info->context);
}
