#include "server/images/album.h"

#include <stdio.h>

#include "server/images/links.h"

static int decode(struct album *a, struct span source, const struct image_limits *limits,
                  struct trit_image *out, struct trit_error *err)
{
    struct image_budget *room = a->image_budget;
    struct bytes file = {0};
    bool linked = !is_data_url(source) && is_link(source);
    int rc = linked ? link_read(room->settings, source, a->presence, &file, err) : 0;
    if (!rc) {
        monitor_enter(&room->decoding);
        rc = linked ? image_load(out, bytes_span(&file), limits, err)
                    : image_load_base64(out, source, limits, err);
        monitor_leave(&room->decoding);
    }
    bytes_free(&file);
    return rc;
}

static int charge(struct album *a, const struct trit_image *image, struct trit_error *err)
{
    size_t bytes = 3 * image->width * image->height;
    a->bytes += bytes;
    if (atomic_fetch_add(&a->image_budget->bytes, bytes) + bytes <= MAX_PIXEL_BYTES)
        return 0;
    a->crowded_out = a->bytes <= MAX_PIXEL_BYTES;
    return fail(err, a->crowded_out ? TRIT_E_NOMEM : TRIT_E_ARGUMENT,
                "the server holds at most %d MiB of pixels; %s", MAX_PIXEL_BYTES >> 20,
                a->crowded_out ? "try again when a reply has ended" : "send fewer images");
}

int album_load(void *album, struct span source, struct trit_image *out, struct trit_error *err)
{
    struct album *a = album;
    if (!a->presence.report(a->presence.user, 0, 0))
        return fail(err, TRIT_E_CANCELLED, "the client left");
    int rc = decode(a, source, a->limits, out, err);
    if (!rc && (rc = charge(a, out, err)))
        image_free(out);
    return rc;
}

void album_free(struct album *a)
{
    a->image_budget->bytes -= a->bytes;
    a->bytes = 0;
}
