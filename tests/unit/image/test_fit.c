/* Sizes and pixels against Qwen's processor, and the room that images take in a prompt. */
#include "unit.h"

#include <stdlib.h>

#include "base/digest.h"
#include "base/file.h"
#include "image/image.h"

static const size_t TOKEN_PIXELS = (size_t)IMAGE_UNIT * IMAGE_UNIT;

/* As in remake_images.py. */
static struct trit_image pattern(size_t width, size_t height)
{
    uint8_t *rgb = malloc(3 * width * height + 1);
    assert_non_null(rgb);
    for (size_t i = 0; i < 3 * width * height; i++) {
        const size_t c = i % 3, x = i / 3 % width, y = i / 3 / width;
        const size_t noise = (x * x + 3 * x * y + 7 * y + 50 * c) % 251 * (y / 9 % 2);
        rgb[i] = (x / 7 + y / 5) % 3 == c ? 255 : (uint8_t)noise;
    }
    return (struct trit_image){rgb, width, height, 0};
}

static int fit(struct trit_image *out, size_t width, size_t height, struct image_limits limits)
{
    struct trit_image image = pattern(width, height);
    int rc = image_fit(out, &image, &limits, NULL);
    image_free(&image);
    return rc;
}

static void pixels_equal_the_processors(void **state)
{
    (void)state;
    struct bytes text = {0};
    assert_int_equal(file_read_text(TEST_DATA "/images/fitted.txt", 1 << 16, &text, NULL), 0);
    assert_true(text.size > 0);
    for (char *at = text.data; *at; at = strchr(at, '\n') + 1) {
        size_t n[6];
        for (size_t i = 0; i < COUNT_OF(n); i++)
            n[i] = strtoul(at, &at, 10);
        struct trit_image image = {0};
        struct digest digest;
        assert_int_equal(
            fit(&image, n[0], n[1], (struct image_limits){n[2] * TOKEN_PIXELS, 0, n[3]}), 0);
        assert_int_equal(image.width, n[4]);
        assert_int_equal(image.height, n[5]);
        assert_int_equal(digest_bytes(&digest, image.rgb, 3 * n[4] * n[5], NULL), 0);
        if (strncmp(at + 1, digest_hex(&digest).text, 2 * (size_t)DIGEST_BYTES) != 0)
            fail_msg("%zu x %zu: other pixels", n[0], n[1]);
        image_free(&image);
    }
    bytes_free(&text);
}

static size_t tokens_for(size_t width, size_t height, struct image_limits limits)
{
    struct trit_image image = {0};
    assert_int_equal(fit(&image, width, height, limits), 0);
    const size_t tokens = image_tokens(&image);
    image_free(&image);
    return tokens;
}

static void the_users_limit_always_holds(void **state)
{
    (void)state;
    static const size_t sizes[][2] = {{150, 100}, {1, 1}, {1000, 5}, {9, 1800}, {400, 401}};
    static const size_t limits[] = {1, 2, 7, 64, 65};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (size_t j = 0; j < COUNT_OF(limits); j++)
            assert_in_range(
                tokens_for(sizes[i][0], sizes[i][1], (struct image_limits){0, 0, limits[j]}),
                ceil_div(limits[j], 3), limits[j]);

    assert_int_equal(tokens_for(1100, 1100, (struct image_limits){0}), IMAGE_DEFAULT_TOKENS);
    assert_int_equal(tokens_for(16, 16, (struct image_limits){0}), 64);
    assert_int_equal(tokens_for(640, 640, (struct image_limits){0, 100 * TOKEN_PIXELS, 0}), 100);
    assert_int_equal(tokens_for(640, 640, (struct image_limits){0, 100 * TOKEN_PIXELS, 400}), 400);
}

static void slivers_are_refused(void **state)
{
    (void)state;
    struct trit_image image = {0};
    assert_int_equal(fit(&image, 201, 1, (struct image_limits){0}), TRIT_E_ARGUMENT);
    assert_int_equal(fit(&image, 2, 401, (struct image_limits){0}), TRIT_E_ARGUMENT);
    assert_int_equal(fit(&image, 0, 0, (struct image_limits){0}), TRIT_E_ARGUMENT);
}

static void pads_expand_and_marks_follow(void **state)
{
    (void)state;
    static const int32_t before[] = {9, 1, 9, 9, 2}, after[] = {9, 9, 9, 1, 9, 9, 9, 2};
    static const size_t counts[] = {0, 3, 4, 5, 7, 8};
    struct trit_image images[] = {{NULL, 96, 32, 0}, {NULL, 32, 32, 0}, {NULL, 32, 64, 0}};
    size_t count = COUNT_OF(before);
    int32_t *tokens = malloc(sizeof before);
    assert_non_null(tokens);
    memcpy(tokens, before, sizeof before);

    assert_int_equal(image_expand(&tokens, &count, 9, images, 2, NULL), TRIT_E_ARGUMENT);
    assert_int_equal(image_expand(&tokens, &count, 1, images, 3, NULL), TRIT_E_ARGUMENT);
    assert_int_equal(image_expand(&tokens, &count, 7, NULL, 0, NULL), 0);
    assert_int_equal(image_expand(&tokens, &count, 9, images, 3, NULL), 0);
    assert_int_equal(count, COUNT_OF(after));
    assert_memory_equal(tokens, after, sizeof after);
    assert_true(images[0].position == 0 && images[1].position == 4 && images[2].position == 5);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        assert_int_equal(image_expanded_count(images, 3, i), counts[i]);
    free(tokens);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pixels_equal_the_processors),
        cmocka_unit_test(the_users_limit_always_holds),
        cmocka_unit_test(slivers_are_refused),
        cmocka_unit_test(pads_expand_and_marks_follow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
