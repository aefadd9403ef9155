#include "cli/own_adapter.h"

#include "cli/lora_option.h"

static void on_notice(void *user, const char *line)
{
    (void)user;
    cli_note("%s", line);
}

int own_adapter_spell_out(struct options *o, struct hub_model *parts, struct trit_error *err)
{
    /* These two pass on MODEL as it was typed: launch to a server of its own, which spells it out,
     * and eval to hub_resolve, which refuses it. */
    const bool passes_on = o->command == &command_launch || o->command == &command_eval;
    if (!o->model || passes_on || !(o->command->groups & (TAKES_ENGINE | TAKES_BENCH)) ||
        !hub_may_have_adapter(o->model))
        return 0;
    const struct hub_options options = {.notice = on_notice, .takes_adapter = true};
    const int rc = hub_resolve(parts, o->model, &options, err);
    if (rc || !parts->adapter)
        return rc;
    if (!o->serve.alias)
        o->serve.alias = o->model;
    o->model = parts->path;
    o->layers = &parts->layers;
    return loras_add(&o->loras, parts->adapter, false, err);
}
