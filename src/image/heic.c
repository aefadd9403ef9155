/* HEIC, through the system's libheif. It is opened at run time and never shipped, because of the
 * patents on its codec. The declarations here follow the stable interface of its version 1. */
#include "base/os/os.h"
#include "image/raster.h"

static const char *const LIBRARIES[] = {"libheif.so.1", "libheif.so", "libheif.1.dylib",
                                        "/opt/homebrew/lib/libheif.1.dylib"};

enum {
    HEIF_UNSUPPORTED_FEATURE = 4, /* These two are error codes. */
    HEIF_OUT_OF_MEMORY = 6,
    HEIF_SECURITY_LIMIT = 1000, /* This is a subcode of the second. */
    HEIF_COLORSPACE_RGB = 1,
    HEIF_CHROMA_RGB = 10,
    HEIF_CHROMA_RGBA = 11,
    HEIF_CHANNEL_INTERLEAVED = 10,
};

struct heif_error {
    int code, subcode;
    const char *message;
};

/* Each entry is a result, a name without "heif_", and parameters. libheif's objects are opaque. */
#define HEIF_FUNCTIONS(X)                                                                     \
    X(void *, context_alloc, void)                                                            \
    X(void, context_free, void *)                                                             \
    X(struct heif_error, context_read_from_memory_without_copy, void *, const void *, size_t, \
      const void *)                                                                           \
    X(struct heif_error, context_get_primary_image_handle, void *, void **)                   \
    X(int, image_handle_get_width, const void *)                                              \
    X(int, image_handle_get_height, const void *)                                             \
    X(int, image_handle_has_alpha_channel, const void *)                                      \
    X(void, image_handle_release, const void *)                                               \
    X(struct heif_error, decode_image, const void *, void **, int, int, const void *)         \
    X(int, image_get_width, const void *, int)                                                \
    X(int, image_get_height, const void *, int)                                               \
    X(const uint8_t *, image_get_plane_readonly, const void *, int, int *)                    \
    X(void, image_release, const void *)

struct heif {
#define MEMBER(result, name, ...) result (*(name))(__VA_ARGS__);
    HEIF_FUNCTIONS(MEMBER)
#undef MEMBER
};

/* The library is never closed: its codecs register themselves for the life of the process. */
static bool open_libheif(struct heif *heif)
{
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(LIBRARIES); i++)
        library = os_library_open(LIBRARIES[i]);
    bool complete = library;
#define FIND(result, name, ...) \
    complete = complete &&      \
               (heif->name = (result(*)(__VA_ARGS__))os_library_find(library, "heif_" #name));
    HEIF_FUNCTIONS(FIND)
#undef FIND
    void *init = complete ? os_library_find(library, "heif_init") : NULL;
    if (init) /* Since version 1.13, this loads the codecs that are plug-ins. */
        ((struct heif_error(*)(void *))init)(NULL);
    return complete;
}

static int check(struct heif_error e, struct trit_error *err)
{
    if (!e.code)
        return 0;
    if (e.code == HEIF_OUT_OF_MEMORY && e.subcode != HEIF_SECURITY_LIMIT)
        return fail_nomem(err);
    if (e.code == HEIF_UNSUPPORTED_FEATURE || e.code == HEIF_OUT_OF_MEMORY)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "this system's libheif cannot read this HEIC file (%s); give it as JPEG",
                    e.message);
    return fail_damaged(err, "HEIC", e.message);
}

static int copy_pixels(struct raster *r, const struct heif *heif, const void *image,
                       struct trit_error *err)
{
    int stride = 0;
    const uint8_t *rows = heif->image_get_plane_readonly(image, HEIF_CHANNEL_INTERLEAVED, &stride);
    if (!rows || (size_t)heif->image_get_width(image, HEIF_CHANNEL_INTERLEAVED) != r->width ||
        (size_t)heif->image_get_height(image, HEIF_CHANNEL_INTERLEAVED) != r->height)
        return fail_damaged(err, "HEIC", "its pixels are not of the size that it states");
    const size_t row_bytes = r->width * r->channels;
    for (size_t y = 0; y < r->height; y++)
        memcpy(r->pixels + y * row_bytes, rows + y * (size_t)stride, row_bytes);
    return 0;
}

/* libheif turns the picture upright itself, so the orientation in its EXIF data must not count. */
static int read_picture(struct raster *r, const struct heif *heif, const void *handle,
                        struct trit_error *err)
{
    const bool alpha = heif->image_handle_has_alpha_channel(handle);
    void *image = NULL;
    const size_t width = (size_t)heif->image_handle_get_width(handle);
    const size_t height = (size_t)heif->image_handle_get_height(handle);
    r->decoder_bytes = 10 * width * height; /* It holds the planes, a turned copy and RGB. */
    int rc = raster_alloc(r, width, height, alpha ? 4 : 3, err);
    if (!rc)
        rc = check(heif->decode_image(handle, &image, HEIF_COLORSPACE_RGB,
                                      alpha ? HEIF_CHROMA_RGBA : HEIF_CHROMA_RGB, NULL),
                   err);
    if (!rc)
        rc = copy_pixels(r, heif, image, err);
    if (image)
        heif->image_release(image);
    return rc;
}

int decode_heic(struct raster *r, struct span file, struct trit_error *err)
{
    struct heif heif;
    if (!open_libheif(&heif))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "HEIC files need libheif; install it, or give the picture as JPEG");
    void *context = heif.context_alloc(), *handle = NULL;
    if (!context)
        return fail_nomem(err);
    int rc =
        check(heif.context_read_from_memory_without_copy(context, file.data, file.size, NULL), err);
    if (!rc)
        rc = check(heif.context_get_primary_image_handle(context, &handle), err);
    if (!rc)
        rc = read_picture(r, &heif, handle, err);
    if (handle)
        heif.image_handle_release(handle);
    heif.context_free(context);
    return rc;
}
