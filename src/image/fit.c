/* Choosing the size at which the tower sees an image, and stretching it to that with the same
 * arithmetic as Pillow's bicubic filter, on which the model was trained. */
#include <math.h>
#include <stdlib.h>

#include "image/image.h"

enum {
    TOKEN_PIXELS = IMAGE_UNIT * IMAGE_UNIT,
    DEFAULT_MIN_TOKENS = 64,
    WEIGHT_BITS = 22,
};

/* In tokens. */
struct grid {
    double columns, rows;
};

static struct grid shrink(double width, double height, double pixels)
{
    const double by = sqrt(width * height / pixels), tokens = floor(pixels / TOKEN_PIXELS);
    /* A thin image is one token across, however thin, and so may need cutting in length too. */
    return (struct grid){fmax(1, fmin(floor(width / by / IMAGE_UNIT), tokens)),
                         fmax(1, fmin(floor(height / by / IMAGE_UNIT), tokens))};
}

/* As Qwen's processor chooses, except where that would pass the upper limit. */
static struct grid choose_grid(double width, double height, const struct image_limits *limits)
{
    const size_t tokens = limits->max_tokens ? limits->max_tokens : IMAGE_DEFAULT_TOKENS;
    size_t most = min_size(tokens, IMAGE_MAX_TOKENS) * TOKEN_PIXELS;
    if (limits->max_pixels && !limits->max_tokens)
        most = min_size(most, limits->max_pixels);
    const size_t least =
        min_size(most, limits->min_pixels ? limits->min_pixels : DEFAULT_MIN_TOKENS * TOKEN_PIXELS);

    struct grid g = {nearbyint(width / IMAGE_UNIT), nearbyint(height / IMAGE_UNIT)};
    if (g.columns * g.rows * TOKEN_PIXELS < (double)least) {
        const double by = sqrt((double)least / (width * height));
        g = (struct grid){ceil(width * by / IMAGE_UNIT), ceil(height * by / IMAGE_UNIT)};
    }
    return g.columns * g.rows * TOKEN_PIXELS > (double)most ? shrink(width, height, (double)most)
                                                            : g;
}

/* Keys's, with a = -0.5. */
static double cubic(double x)
{
    x = fabs(x);
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/* The inputs along an axis that make one output, and their weights in fixed point. */
struct window {
    size_t first, count;
    int32_t *weights;
};

static void place_window(struct window *w, size_t index, size_t from, size_t to)
{
    const double ratio = (double)from / (double)to, spread = fmax(ratio, 1), inverse = 1 / spread;
    const double centre = ((double)index + 0.5) * ratio;
    w->first = (size_t)fmax(0, centre - 2 * spread + 0.5);
    w->count = min_size(from, (size_t)(centre + 2 * spread + 0.5)) - w->first;
    double total = 0;
    for (size_t i = 0; i < w->count; i++)
        total += cubic(((double)(w->first + i) - centre + 0.5) * inverse);
    for (size_t i = 0; i < w->count; i++) {
        const double weight = cubic(((double)(w->first + i) - centre + 0.5) * inverse) / total;
        w->weights[i] = (int32_t)lround(weight * (1 << WEIGHT_BITS));
    }
}

/* `step` is the distance in bytes between the window's pixels. */
static void blend_pixel(uint8_t *out, const uint8_t *in, size_t step, const struct window *w)
{
    int32_t red = 1 << (WEIGHT_BITS - 1), green = red, blue = red;
    in += w->first * step;
    for (size_t i = 0; i < w->count; i++, in += step) {
        red += in[0] * w->weights[i];
        green += in[1] * w->weights[i];
        blue += in[2] * w->weights[i];
    }
    const int32_t sums[] = {red, green, blue};
    for (size_t c = 0; c < 3; c++)
        out[c] = sums[c] < 0 ? 0 : (uint8_t)min_size(255, (size_t)sums[c] >> WEIGHT_BITS);
}

/* One for each output, with their weights behind them in the same block; NULL if memory ran out. */
static struct window *windows_new(size_t from, size_t to)
{
    const size_t most = 4 * ceil_div(from, to) + 1;
    struct window *windows = malloc(to * (sizeof *windows + most * sizeof(int32_t)));
    for (size_t i = 0; windows && i < to; i++) {
        windows[i].weights = (int32_t *)(windows + to) + i * most;
        place_window(&windows[i], i, from, to);
    }
    return windows;
}

/* Across and then down, rounding to bytes in between. */
static bool stretch(uint8_t *out, size_t width, size_t height, const struct trit_image *image)
{
    struct window *across = windows_new(image->width, width);
    struct window *down = windows_new(image->height, height);
    uint8_t *half_way = calloc(width * image->height, 3);
    const bool ok = across && down && half_way;
    for (size_t y = 0; ok && y < image->height; y++)
        for (size_t x = 0; x < width; x++)
            blend_pixel(half_way + 3 * (y * width + x), image->rgb + 3 * y * image->width, 3,
                        &across[x]);
    for (size_t y = 0; ok && y < height; y++)
        for (size_t x = 0; x < width; x++)
            blend_pixel(out + 3 * (y * width + x), half_way + 3 * x, 3 * width, &down[y]);
    free(half_way);
    free(down);
    free(across);
    return ok;
}

int image_fit_size(struct trit_image *out, size_t width, size_t height,
                   const struct image_limits *limits, struct trit_error *err)
{
    const size_t longer = max_size(width, height);
    if (!longer || longer > IMAGE_MAX_ASPECT * min_size(width, height))
        return fail(err, TRIT_E_ARGUMENT,
                    "image of %zu x %zu pixels: one side is over %d times the other; crop it",
                    width, height, IMAGE_MAX_ASPECT);
    const struct grid g = choose_grid((double)width, (double)height, limits);
    *out =
        (struct trit_image){NULL, (size_t)g.columns * IMAGE_UNIT, (size_t)g.rows * IMAGE_UNIT, 0};
    return 0;
}

int image_fit(struct trit_image *out, const struct trit_image *image,
              const struct image_limits *limits, struct trit_error *err)
{
    struct trit_image size;
    int rc = image_fit_size(&size, image->width, image->height, limits, err);
    if (rc)
        return rc;
    const size_t width = size.width, height = size.height;
    uint8_t *rgb = malloc(width * height * 3);
    if (!rgb || !stretch(rgb, width, height, image)) {
        free(rgb);
        return fail_nomem(err);
    }
    *out = (struct trit_image){rgb, width, height, 0};
    return 0;
}
