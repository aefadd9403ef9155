/* The three things that the tower knows of a patch: its pixels, a learned row for its place in the
 * image, and the angles of that place. */
#include <string.h>

#include "model/vision/vision_tower.h"

struct cell {
    size_t y, x;
};

static struct cell cell_of(const struct trit_image *image, size_t number)
{
    const size_t token = number / MERGED, columns = image->width / VISION_UNIT;
    return (struct cell){token / columns * 2 + number / 2 % 2, token % columns * 2 + number % 2};
}

void patch_values(float *out, const struct tower *t, const struct trit_image *image, size_t number)
{
    const struct tower_shape *s = &t->shape;
    const struct cell at = cell_of(image, number);
    for (size_t i = 0; i < (size_t)PATCH * PATCH; i++) {
        const size_t y = at.y * PATCH + i / PATCH, x = at.x * PATCH + i % PATCH;
        const uint8_t *pixel = image->rgb + 3 * (y * image->width + x);
        for (size_t c = 0; c < 3; c++) {
            float *first = out + c * s->strides.channel + i * s->strides.pixel;
            first[0] = first[s->strides.frame] =
                ((float)pixel[c] / 255 - s->mean[c]) / s->deviation[c];
        }
    }
}

/* A point between two entries of the table, whose corners are laid on the image's. */
struct between {
    size_t low, high;
    float share; /* of the high one */
};

static struct between locate(size_t index, size_t count, size_t grid)
{
    const size_t scaled = index * (grid - 1), low = scaled / (count - 1);
    return (struct between){low, min_size(low + 1, grid - 1),
                            (float)(scaled % (count - 1)) / (float)(count - 1)};
}

void patch_position(float *out, const struct tower *t, const struct trit_image *image,
                    size_t number)
{
    const size_t grid = t->shape.grid, embd = t->shape.embd;
    const struct cell at = cell_of(image, number);
    const struct between y = locate(at.y, image->height / PATCH, grid);
    const struct between x = locate(at.x, image->width / PATCH, grid);
    const float *above = t->positions + y.low * grid * embd;
    const float *below = t->positions + y.high * grid * embd;
    for (size_t e = 0, left = x.low * embd, right = x.high * embd; e < embd; e++, left++, right++)
        out[e] = (1 - y.share) * ((1 - x.share) * above[left] + x.share * above[right]) +
                 y.share * ((1 - x.share) * below[left] + x.share * below[right]);
}

/* Half of the pairs turn with y and the rest with x, at the same frequencies. */
void patch_angles(float *out, const struct tower *t, const struct trit_image *image, size_t number)
{
    const struct cell at = cell_of(image, number);
    const size_t n = t->rope.pairs;
    for (size_t axis = 0; axis < 2; axis++) {
        float angles[MAX_HEAD_DIM / 2];
        rope_angles(&t->rope, text_place(axis ? at.x : at.y), angles);
        memcpy(out + axis * n, angles, n * sizeof *out);
        memcpy(out + (2 + axis) * n, angles + n, n * sizeof *out);
    }
}
