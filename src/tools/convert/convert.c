/* Opens a conversion, which lays out its files, and closes it. */
#include <stdlib.h>

#include "tools/convert/layout.h"

static int lay_out(struct conversion *c, struct trit_error *err)
{
    struct convert_layout *model = &c->parts[CONVERT_MODEL], *tower = &c->parts[CONVERT_TOWER];
    model->err = tower->err = err;
    (c->checkpoint->container == CONTAINER_GGUF ? lay_out_gguf : lay_out_folder)(c);
    layout_finish(model);
    if (!model->rc)
        layout_finish(tower);
    int rc = model->rc ? model->rc : tower->rc;
    if (rc && err && strncmp(err->message, c->checkpoint->path, strlen(c->checkpoint->path)) != 0)
        error_prefix(err, c->checkpoint->path);
    return rc;
}

int conversion_open(struct conversion **out, const char *path,
                    const struct convert_options *options, struct trit_error *err)
{
    struct conversion *c = calloc(1, sizeof *c);
    if (!c)
        return fail_nomem(err);
    c->options = *options;
    int rc = checkpoint_open(&c->checkpoint, path, false, err);
    if (!rc)
        rc = lay_out(c, err);
    if (rc) {
        conversion_close(c);
        return rc;
    }
    *out = c;
    return 0;
}

void conversion_close(struct conversion *c)
{
    if (!c)
        return;
    for (size_t i = 0; i < COUNT_OF(c->parts); i++)
        layout_free(&c->parts[i]);
    checkpoint_close(c->checkpoint);
    free(c);
}

uint64_t conversion_bytes(const struct conversion *c, enum convert_part part)
{
    return c->parts[part].header.size + c->parts[part].writer.data_bytes;
}

enum packing conversion_packing(const struct conversion *c)
{
    return layout_packing(&c->parts[CONVERT_MODEL]);
}
