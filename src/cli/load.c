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

struct trit_model_options load_options(const struct options *o)
{
    const char *isa = getenv("TRIT_ISA");
    return (struct trit_model_options){
        .threads = o->threads,
        .context = o->context,
        .batch = o->batch,
        .no_quantize = o->no_quantize,
        .isa = isa && *isa ? isa : NULL,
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
    cli_note("%s %s %s on the CPU: %s kernels, %zu thread%s, context of %zu", info->architecture,
             human_count(info->parameters).text, info->packing, info->kernels, info->threads,
             info->threads == 1 ? "" : "s", info->context);
}
