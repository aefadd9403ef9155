/* Which drafter a model gets. */
#include "model/draft/draft.h"

#include <inttypes.h>

#include "base/system.h"
#include "model/draft/block.h"
#include "model/draft/mtp.h"

static const char *spelling(enum trit_speculation kind)
{
    return kind == TRIT_SPEC_DSPARK ? "dspark" : "dflash";
}

static int choose_mtp(struct drafter_info *out, const struct checkpoint *target, bool needed,
                      struct trit_error *err)
{
    const struct trit_error *fault = &target->plan->mtp_fault;
    if (!fault->status)
        *out = mtp_info(target);
    if (!fault->status || !needed)
        return 0;
    if (fault->status == TRIT_E_NOT_FOUND)
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: it has no MTP head; take the model's MTP edition, or use --spec auto",
                    target->path);
    return fail(err, fault->status, "%s: its MTP head cannot be used: %s", target->path,
                fault->message);
}

/* `file` is left open if the drafter is a block drafter. The caller closes it in any case. */
static int choose(struct drafter_info *out, struct block_file *file,
                  const struct checkpoint *target, const char *path, enum trit_speculation wanted,
                  struct trit_error *err)
{
    *out = (struct drafter_info){.speculation = TRIT_SPEC_OFF};
    if (wanted == TRIT_SPEC_OFF || wanted == TRIT_SPEC_NGRAM)
        return 0;
    if (wanted == TRIT_SPEC_MTP || (wanted == TRIT_SPEC_AUTO && !path))
        return choose_mtp(out, target, wanted == TRIT_SPEC_MTP, err);
    if (!path)
        return fail(err, TRIT_E_ARGUMENT,
                    "--spec %s: this drafter is a file of its own, and none was given; name it "
                    "with --model-draft, or use --spec auto",
                    spelling(wanted));
    int rc = block_file_open(file, target, path, err);
    if (rc)
        return rc;
    *out = block_file_info(file);
    if (wanted != TRIT_SPEC_AUTO && wanted != out->speculation)
        return fail(err, TRIT_E_ARGUMENT, "%s: this is a %s drafter; use --spec %s or --spec auto",
                    path, out->name, spelling(out->speculation));
    return 0;
}

int drafter_probe(struct drafter_info *out, const struct checkpoint *target, const char *path,
                  enum trit_speculation wanted, struct trit_error *err)
{
    struct block_file file = {0};
    int rc = choose(out, &file, target, path, wanted, err);
    block_file_close(&file);
    return rc;
}

static int check_room(const struct model *target, const struct drafter_info *info,
                      struct trit_error *err)
{
    const uint64_t needed = model_host_weights(target, info->memory_bytes);
    if (!info->memory_bytes || needed <= memory_limit())
        return 0;
    return fail(err, TRIT_E_NOMEM,
                "%s: with its %s drafter the weights need %" PRIu64 " MiB, and this process may "
                "use %" PRIu64 "; use --spec ngram",
                target->checkpoint->path, info->name, needed >> 20, memory_limit() >> 20);
}

int drafter_open(struct drafter **out, struct model *target, const char *path,
                 enum trit_speculation wanted, struct trit_error *err)
{
    const enum trit_status fault = target->checkpoint->plan->mtp_fault.status;
    struct block_file file = {0};
    struct drafter_info info;
    *out = NULL;
    int rc = choose(&info, &file, target->checkpoint, path, wanted, err);
    if (!rc)
        rc = check_room(target, &info, err);
    if (!rc && file.c)
        rc = block_open(out, target, &file, err);
    else if (!rc && info.speculation == TRIT_SPEC_MTP)
        rc = mtp_open(out, target, err);
    else if (!rc && wanted == TRIT_SPEC_AUTO && fault != TRIT_E_NOT_FOUND && !target->notice)
        target->notice = "this model's MTP head cannot be used, so it drafts only n-grams; "
                         "--spec mtp gives the reason";
    block_file_close(&file);
    return rc;
}
