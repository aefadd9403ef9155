/* An MLX pack keeps its MTP head in the folder mtp/, in one of two forms. Bonsai 2 has
 * model.safetensors, with a checkpoint's names, and Bonsai 2.5 mtp-v2-head.safetensors, with those
 * of a GGUF block. Neither has a prefix or is rotated. As in mlx-vlm, names without a prefix
 * mean that the norms are plain multipliers.
 *
 * The tensors are renamed as a checkpoint would have them, and planned as if they were one.
 */
#include <stdlib.h>

#include "model/planner.h"

/* Writes what a checkpoint calls the tensor. */
static void checkpoint_name(struct bytes *out, const struct hparams *hp, const char *name)
{
    for (size_t role = 0; role < MTP_ROLE_COUNT; role++) {
        const char *stem = plan_gguf_stem(hp, role, true);
        if (span_starts_with(span_of(name), stem) && name[strlen(stem)] == '.') {
            const bool in_layer = role >= ROLE_MIXER_NORM && role < ROLE_COUNT;
            bytes_printf(out, "mtp.%s%s%s", in_layer ? "layers.0." : "",
                         plan_folder_stem(role, true), name + strlen(stem));
            return;
        }
    }
    bytes_printf(out, "mtp.%s", name);
}

static int rename_tensors(struct tensor_table *tensors, const struct hparams *hp,
                          struct trit_error *err)
{
    for (struct tensor *t = tensors->items; t < tensors->items + tensors->count; t++) {
        struct bytes name = {0};
        checkpoint_name(&name, hp, t->name);
        if (name.failed) {
            bytes_free(&name);
            return fail_nomem(err);
        }
        free(t->name);
        t->name = name.data;
    }
    return tensor_table_sort(tensors, err);
}

static int open_head(struct safetensors *head, const char *folder, struct trit_error *err)
{
    const int rc = safetensors_open_file(head, folder, "mtp-v2-head.safetensors", err);
    return rc == TRIT_E_NOT_FOUND ? safetensors_open(head, folder, err) : rc;
}

static int check_plan(const struct model_plan *plan, struct trit_error *err)
{
    if (plan->mtp_fault.status == TRIT_E_NOT_FOUND)
        return fail(err, TRIT_E_FORMAT, "it has neither fc.weight nor nextn.eh_proj.weight");
    if (plan->mtp_fault.status)
        return fail(err, plan->mtp_fault.status, "%s", plan->mtp_fault.message);
    for (size_t i = 0; i < plan->tensors->count; i++)
        if (!plan->claimed[i])
            return fail(err, TRIT_E_UNSUPPORTED, "unsupported: tensor %s has no part in it",
                        plan->tensors->items[i].name);
    return 0;
}

static int plan_head(struct checkpoint *c, bool quantize, struct trit_error *err)
{
    struct checkpoint head = {.container = CONTAINER_HF, .safetensors = c->mtp_head, .hp = c->hp};
    struct planner p = {.c = &head, .quantize = quantize, .affine = true, .prefix = "", .err = err};
    planner_start(&p);
    if (!p.rc) {
        planner_mtp(p);
        p.rc = check_plan(head.plan, err);
    }
    if (!p.rc)
        memcpy(c->plan->mtp, head.plan->mtp, sizeof c->plan->mtp);
    plan_free(head.plan);
    return p.rc;
}

static int read_head(struct checkpoint *c, const char *folder, bool quantize,
                     struct trit_error *err)
{
    int rc = open_head(&c->mtp_head, folder, err);
    if (rc)
        return rc;
    rc = rename_tensors(&c->mtp_head.tensors, &c->hp, err);
    if (!rc)
        rc = plan_head(c, quantize, err);
    if (rc)
        error_prefix(err, folder);
    return rc;
}

int plan_mtp_folder(struct checkpoint *c, bool quantize, struct trit_error *err)
{
    struct trit_error *fault = &c->plan->mtp_fault;
    if (c->container == CONTAINER_GGUF || c->hp.arch != ARCH_QWEN35 ||
        fault->status != TRIT_E_NOT_FOUND)
        return 0;
    char *folder = path_join(c->path, "mtp");
    int rc = folder ? 0 : TRIT_E_NOMEM;
    if (folder && path_is_folder(folder)) {
        rc = read_head(c, folder, quantize, fault);
        /* A folder without its files is a damaged head, and not the lack of one. */
        fault->status = rc == TRIT_E_NOT_FOUND ? TRIT_E_FORMAT : rc;
    }
    free(folder);
    return rc == TRIT_E_NOMEM ? fail_nomem(err) : 0;
}
