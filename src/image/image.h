/* Pictures on their way into a prompt: from a file's bytes to the pixels that the tower takes.
 *
 * Every function that makes a trit_image leaves `position` 0 and, after a failure, nothing to free.
 * Errors do not say which picture they mean; the caller adds that with error_prefix(). Threads may
 * call these at once.
 */
#ifndef TRIT_IMAGE_IMAGE_H
#define TRIT_IMAGE_IMAGE_H

#include "base/bytes.h"
#include "base/error.h"

enum {
    IMAGE_UNIT = 32, /* A token covers a square of this many pixels a side. */
    IMAGE_DEFAULT_TOKENS = 1024,
    IMAGE_MAX_TOKENS = 16384,
    IMAGE_MAX_BYTES = 64 << 20,   /* A file has at most this many. */
    IMAGE_MAX_PIXELS = 120000000, /* A file has at most this many. Phones go up to 108 million. */
    IMAGE_MAX_SIDE = 65535,
    IMAGE_MAX_ASPECT = 200,
};

#define IMAGE_PAD "<|image_pad|>"

/* 0 stands for a default. The checkpoint gives the first two, and the user the third, which wins.
 */
struct image_limits {
    size_t min_pixels, max_pixels;
    size_t max_tokens;
};

/* From the tower's limits, and the user's in tokens. */
static inline struct image_limits image_limits_of(size_t min_pixels, size_t max_pixels,
                                                  size_t min_tokens, size_t max_tokens)
{
    return (struct image_limits){min_tokens ? min_tokens * IMAGE_UNIT * IMAGE_UNIT : min_pixels,
                                 max_pixels, max_tokens};
}

/* JPEG, PNG, WebP, GIF or HEIC, told apart by content. The result is upright, with anything
 * transparent over white; of an animation it is the first frame. */
int image_decode(struct trit_image *out, struct span file, struct trit_error *err);

/* A copy, stretched as Qwen's processor would to a whole number of tokens within the limits. */
int image_fit(struct trit_image *out, const struct trit_image *image,
              const struct image_limits *limits, struct trit_error *err);

/* The size that image_fit() would give, with no pixels. */
int image_fit_size(struct trit_image *out, size_t width, size_t height,
                   const struct image_limits *limits, struct trit_error *err);

/* In bytes. */
struct image_cost {
    size_t pixels;  /* The fitted image takes this many bytes. */
    size_t working; /* At most this many more are held on the way. */
};

/* What image_load() would take, from the file's header. */
int image_measure(struct image_cost *out, struct span file, const struct image_limits *limits,
                  struct trit_error *err);
/* Decodes the file and fits it. */
int image_load(struct trit_image *out, struct span file, const struct image_limits *limits,
               struct trit_error *err);
/* The same for a file or a pipe. These errors do name the path. */
int image_load_path(struct trit_image *out, const char *path, const struct image_limits *limits,
                    struct trit_error *err);
/* Gives the file in base64, bare or as a data: URL, whose media type is ignored. It may be
 * URL-safe, broken into lines or short of its padding. Free `file`, which starts empty, after a
 * failure too. */
int image_unwrap_base64(struct bytes *file, struct span text, struct trit_error *err);
bool is_data_url(struct span text);

/* Frees the pixels, and zeroes the struct. */
void image_free(struct trit_image *image);

static inline size_t image_tokens(const struct trit_image *image)
{
    return image->width / IMAGE_UNIT * (image->height / IMAGE_UNIT);
}

/* Repeats each `pad` in *tokens, which is from malloc(), once for every token of the next image,
 * and sets that image's position. Fails, changing nothing, unless there is one pad for each image.
 */
int image_expand(int32_t **tokens, size_t *count, int32_t pad, struct trit_image *images,
                 size_t n_images, struct trit_error *err);
/* After that: how long the first `count` of the original tokens have become. */
size_t image_expanded_count(const struct trit_image *images, size_t n_images, size_t count);

#endif
