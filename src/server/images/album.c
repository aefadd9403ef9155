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
    return fail(err, TRIT_E_ARGUMENT, "the server holds at most %d MiB of pixels; %s",
                MAX_PIXEL_BYTES >> 20,
                a->crowded_out ? "try again when a reply has ended" : "send fewer images");
}

static int add(struct album *a, const json_t *source, const struct image_limits *limits,
               struct trit_error *err)
{
    char name[32];
    snprintf(name, sizeof name, "image %zu", a->count + 1);
    struct span text = {json_string_value(source), json_string_length(source)};
    int rc = decode(a, text, limits, &a->images[a->count], err);
    if (!rc)
        rc = charge(a, &a->images[a->count++], err);
    if (rc)
        error_prefix(err, name);
    return !rc || rc == TRIT_E_NOMEM ? rc : TRIT_E_ARGUMENT;
}

int album_load(struct album *a, const json_t *sources, const struct image_limits *limits,
               struct trit_error *err)
{
    if (json_array_size(sources) > MAX_IMAGES)
        return fail(err, TRIT_E_ARGUMENT,
                    "images: there are %zu, and a request may have %d; leave the oldest out",
                    json_array_size(sources), MAX_IMAGES);
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(sources); i++)
        rc = a->presence.report(a->presence.user, 0, 0)
                 ? add(a, json_array_get(sources, i), limits, err)
                 : fail(err, TRIT_E_CANCELLED, "the client left");
    return rc;
}

void album_free(struct album *a)
{
    while (a->count)
        image_free(&a->images[--a->count]);
    a->image_budget->bytes -= a->bytes;
    a->bytes = 0;
}
