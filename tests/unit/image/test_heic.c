/* HEIC files that heif-enc made of a known picture. */
#include "unit.h"

#include <stdlib.h>

#include "base/file.h"
#include "image/image.h"

static struct bytes read_photo(const char *name)
{
    void *library = os_library_open("libheif.so.1");
    if (!library)
        skip();
    char path[1024];
    struct bytes file = {0};
    snprintf(path, sizeof path, TEST_DATA "/images/heic/%s.heic", name);
    assert_false(file_read(path, 1 << 20, &file, NULL));
    return file;
}

/* The codec is lossy, so each quarter of the picture is judged at its middle. */
static void photos_are_upright_and_opaque(void **state)
{
    (void)state;
    enum { WIDTH = 96, HEIGHT = 64, LOSS = 8 };
    static const char *const names[] = {"plain", "clear", "turned"};
    static const uint8_t quarters[4][3] = {{255, 0, 0}, {0, 255, 0}, {0, 0, 255}, {255, 255, 255}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct bytes file = read_photo(names[i]);
        struct trit_image image = {0};
        struct trit_error err;
        if (image_decode(&image, bytes_span(&file), &err))
            fail_msg("%s: %s", names[i], err.message);
        assert_true(image.width == WIDTH && image.height == HEIGHT);
        for (size_t q = 0; q < 4; q++) {
            const size_t x = WIDTH / 4 + q % 2 * WIDTH / 2, y = HEIGHT / 4 + q / 2 * HEIGHT / 2;
            for (size_t c = 0; c < 3; c++)
                assert_in_range(abs(image.rgb[3 * (y * WIDTH + x) + c] - quarters[q][c]), 0, LOSS);
        }
        struct image_cost cost;
        assert_false(image_measure(&cost, bytes_span(&file), &(struct image_limits){0}, NULL));
        assert_true(cost.working > 2 * 3 * WIDTH * HEIGHT); /* libheif has a copy of its own. */
        image_free(&image);
        bytes_free(&file);
    }
}

static void a_cut_photo_is_refused(void **state)
{
    (void)state;
    struct bytes file = read_photo("plain");
    for (size_t size = 24; size < file.size; size += 37) {
        struct trit_error err;
        assert_true(image_decode(&(struct trit_image){0}, (struct span){file.data, size}, &err));
        assert_non_null(strstr(err.message, "HEIC"));
    }
    bytes_free(&file);
}

static void a_huge_photo_is_refused_from_its_header(void **state)
{
    (void)state;
    struct bytes file = read_photo("plain");
    struct trit_error err;
    char *extent = memmem(file.data, file.size, "ispe", 4);
    assert_non_null(extent);
    extent[10] = extent[14] = 0x3f; /* These are high bytes of the width and the height. */
    assert_int_equal(image_decode(&(struct trit_image){0}, bytes_span(&file), &err),
                     TRIT_E_ARGUMENT);
    assert_non_null(strstr(err.message, "above the limit"));
    bytes_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(photos_are_upright_and_opaque),
        cmocka_unit_test(a_cut_photo_is_refused),
        cmocka_unit_test(a_huge_photo_is_refused_from_its_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
