/* These rules say which type a matrix gets, and what becomes of a loss. */
#include <stdarg.h>
#include <stdio.h>

#include "tools/convert/layout.h"

void conversion_lose(struct conversion *c, const char *format, ...)
{
    struct convert_layout *l = &c->parts[CONVERT_MODEL];
    char what[512];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    if (!l->rc && c->options.lossy)
        log_printf(&c->options.log, "note: %s, and is left out", what);
    else if (!l->rc)
        l->rc = fail(l->err, TRIT_E_UNSUPPORTED, "%s; --lossy leaves it out", what);
}

/* The two gates are tiny, and their errors add up along the sequence. */
enum duty duty_of(enum tensor_role role)
{
    return role == ROLE_ALPHA || role == ROLE_BETA ? DUTY_KEPT : DUTY_DECODER;
}

enum packing conversion_type(struct conversion *c, const char *name, const struct source *s,
                             enum duty duty)
{
    enum packing type = c->options.type;
    /* Its type id has another meaning now, so this packing is written only on request. */
    if (type == PACK_COUNT)
        return s->stored == PACK_Q2_0_LEGACY ? PACK_PQ2_0 : s->stored;
    /* F32 holds every value, so no quantised matrix needs to be spared. */
    if (type == PACK_F32 && packing_info(s->stored)->block_values > 1)
        return type;
    /* What a low-bit model keeps in more bits, it keeps for a reason. */
    bool spared = packing_is_low_bit(type) &&
                  (duty == DUTY_DRAFT || packing_is_low_bit(c->checkpoint->packing));
    if (!packing_is_low_bit(s->stored) && (duty == DUTY_KEPT || spared))
        return s->stored;

    struct convert_layout *l = &c->parts[CONVERT_MODEL];
    const struct packing_info *info = packing_info(type);
    if (s->width % info->block_values == 0)
        return type;
    if (packing_is_low_bit(type) && !l->rc)
        l->rc = fail(l->err, TRIT_E_UNSUPPORTED,
                     "tensor %s has rows of %zu, which %s's blocks of %zu do not divide; choose "
                     "another --type",
                     name, s->width, info->name, info->block_values);
    return s->stored;
}
