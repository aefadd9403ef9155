/* Image files against Pillow's reading of them, and files that must be refused. */
#include "unit.h"

#include <fcntl.h>
#include <glob.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "image/image.h"

#define GOOD TEST_DATA "/images/good/"
#define BYTES(literal) ((struct span){(literal), sizeof(literal) - 1})

static const struct image_limits SMALL = {.max_tokens = 2};

static struct bytes read_file(const char *path)
{
    struct bytes b = {0};
    const int fd = open(path, O_RDONLY);
    assert_int_equal(file_read_stream(fd, path, 1 << 20, &b, NULL), 0);
    close(fd);
    return b;
}

static void for_each_file(void (*test)(const char *path, struct bytes file))
{
    glob_t found;
    assert_int_equal(glob(GOOD "*.ppm", 0, NULL, &found), 0);
    assert_true(found.gl_pathc >= 30);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *path = found.gl_pathv[i];
        path[strlen(path) - strlen(".ppm")] = 0;
        struct bytes file = read_file(path);
        test(path, file);
        bytes_free(&file);
    }
    globfree(&found);
}

/* Other builds of the lossy decoders may round differently. */
static void expect_pixels(const char *path, const struct trit_image *image)
{
    char name[1024], header[64];
    snprintf(name, sizeof name, "%s.ppm", path);
    struct bytes ppm = read_file(name);
    const size_t start =
        (size_t)snprintf(header, sizeof header, "P6\n%zu %zu\n255\n", image->width, image->height);
    if (strncmp(ppm.data, header, start) != 0)
        fail_msg("%s: not %zu x %zu", path, image->width, image->height);
    const int allowed = strstr(path, ".jpg") || strstr(path, "/lossy");
    for (size_t i = 0; i < ppm.size - start; i++)
        if (abs(image->rgb[i] - (uint8_t)ppm.data[start + i]) > allowed)
            fail_msg("%s: byte %zu is %d, not %d", path, i, image->rgb[i],
                     (uint8_t)ppm.data[start + i]);
    bytes_free(&ppm);
}

static void decode_whole(const char *path, struct bytes file)
{
    struct trit_image image = {0};
    struct trit_error err = {0};
    if (image_decode(&image, bytes_span(&file), &err))
        fail_msg("%s: %s", path, err.message);
    expect_pixels(path, &image);
    image_free(&image);
}

static void files_match_pillow(void **state)
{
    (void)state;
    for_each_file(decode_whole);
}

/* In memory of the exact size, so that the sanitizer sees a read past the end. */
static int decode_prefix(struct trit_image *image, const char *data, size_t size,
                         struct trit_error *err)
{
    char *copy = malloc(size);
    assert_non_null(copy);
    memcpy(copy, data, size);
    int rc = image_decode(image, (struct span){copy, size}, err);
    free(copy);
    return rc;
}

static void decode_prefixes(const char *path, struct bytes file)
{
    for (size_t size = 1; size < file.size; size += size < 40 ? 1 : 13) {
        struct trit_image image = {0};
        struct trit_error err = {0};
        const int rc = decode_prefix(&image, file.data, size, &err);
        if (rc && (rc != TRIT_E_FORMAT || (size > 12 && !strstr(err.message, "cut short"))))
            fail_msg("%s, cut at %zu: %s", path, size, err.message);
        if (!rc && !strstr(path, "turned-late"))
            expect_pixels(path, &image);
        image_free(&image);
    }
}

static void a_cut_file_is_refused_unless_the_picture_is_whole(void **state)
{
    (void)state;
    for_each_file(decode_prefixes);

    struct bytes file = read_file(GOOD "baseline.jpg");
    file.size -= 2; /* the end marker */
    decode_whole(GOOD "baseline.jpg", file);
    bytes_free(&file);
}

static void decode_spoilt(const char *path, struct bytes file)
{
    for (size_t at = 0; at < file.size; at += at < 64 ? 1 : 17) {
        struct trit_image image = {0};
        struct trit_error err = {0};
        file.data[at] ^= 0x09;
        if (decode_prefix(&image, file.data, file.size, &err) ? !err.message[0] : !image.rgb)
            fail_msg("%s, spoilt at %zu: neither an image nor a reason", path, at);
        file.data[at] ^= 0x09;
        image_free(&image);
    }
}

static void damage_prints_nothing(void **state)
{
    (void)state;
    FILE *capture = tmpfile();
    assert_non_null(capture);
    const int saved = dup(STDERR_FILENO);
    dup2(fileno(capture), STDERR_FILENO);
    for_each_file(decode_spoilt);
    dup2(saved, STDERR_FILENO);
    close(saved);
    assert_int_equal(lseek(fileno(capture), 0, SEEK_END), 0);
    fclose(capture);
}

static void expect_words(int rc, const struct trit_error *err, int status, const char *words)
{
    if (rc != status || !strstr(err->message, words))
        fail_msg("got %d, \"%s\"; expected %d, \"%s\"", rc, err->message, status, words);
}

static void expect_refusal(struct span file, int status, const char *words)
{
    struct trit_error err = {0};
    expect_words(image_decode(&(struct trit_image){0}, file, &err), &err, status, words);
}

static void other_formats_are_named(void **state)
{
    (void)state;
    static const char *const saved[] = {"AVIF", "BMP", "TIFF"};
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        char path[1024];
        snprintf(path, sizeof path, TEST_DATA "/images/foreign/%s", saved[i]);
        struct bytes file = read_file(path);
        expect_refusal(bytes_span(&file), TRIT_E_UNSUPPORTED, saved[i]);
        bytes_free(&file);
    }
    expect_refusal(BYTES("<?xml version='1.0'?>\n<svg/>"), TRIT_E_UNSUPPORTED, "SVG");
    expect_refusal(BYTES("%PDF-1.7\n"), TRIT_E_UNSUPPORTED, "PDF");
    expect_refusal(BYTES("<!DOCTYPE html><html><svg/>"), TRIT_E_UNSUPPORTED, "HTML");
    expect_refusal(BYTES("BMW is a make of car"), TRIT_E_FORMAT, "not an image");
    expect_refusal(BYTES(""), TRIT_E_FORMAT, "empty");
}

/* Each has a header and next to no pixels, so any other error means that decoding began. */
static void huge_sizes_are_refused_from_the_header(void **state)
{
    (void)state;
    expect_refusal(BYTES("GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\1\0\1\0\0\2"), TRIT_E_ARGUMENT,
                   "65535 x 65535 pixels: above the limit");
    expect_refusal(
        BYTES("\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\x1e\x84\x80\0\0\0\1\x08\2\0\0\0\xbb\xa1\x49\x1e"
              "\0\0\0\1IDAT"),
        TRIT_E_ARGUMENT, "2000000 x 1 pixels: above the limit");
    expect_refusal(BYTES("RIFF\x12\0\0\0WEBPVP8L\5\0\0\0\x2f\xff\xff\xff\x0f\0"), TRIT_E_ARGUMENT,
                   "16384 x 16384 pixels: above the limit");

    struct bytes jpeg = read_file(GOOD "progressive.jpg");
    char *frame = memmem(jpeg.data, jpeg.size, "\xff\xc2", 2);
    assert_non_null(frame);
    memset(frame + 5, 0x80, 4);
    expect_refusal(bytes_span(&jpeg), TRIT_E_ARGUMENT, "32896 x 32896 pixels: above the limit");
    bytes_free(&jpeg);
}

static void paths_are_named(void **state)
{
    (void)state;
    struct trit_image image = {0};
    struct trit_error err = {0};
    expect_words(image_load_path(&image, GOOD "absent.png", &SMALL, &err), &err, TRIT_E_NOT_FOUND,
                 "absent.png: ");
    expect_words(image_load_path(&image, GOOD, &SMALL, &err), &err, TRIT_E_IO, "good/: ");
    expect_words(image_load_path(&image, TEST_DATA "/images/foreign/BMP", &SMALL, &err), &err,
                 TRIT_E_UNSUPPORTED, "foreign/BMP: trit cannot read BMP");
    expect_words(image_load_path(&image, "/dev/zero", &SMALL, &err), &err, TRIT_E_ARGUMENT,
                 "longer than the limit");
}

struct spelling {
    const char *prefix, *plus, *slash, *padding, *line_end;
};

static void spell(struct bytes *out, const char *base64, struct spelling how)
{
    bytes_puts(out, how.prefix);
    for (size_t i = 0; base64[i]; i++) {
        const char c = base64[i], same[] = {c, 0};
        bytes_puts(out, c == '+' ? how.plus : c == '/' ? how.slash : c == '=' ? how.padding : same);
        bytes_puts(out, i % 76 == 75 ? how.line_end : "");
    }
}

static int load_base64(struct trit_image *out, struct span text, struct trit_error *err)
{
    struct bytes file = {0};
    int rc = image_unwrap_base64(&file, text, err);
    if (!rc)
        rc = image_load(out, bytes_span(&file), &SMALL, err);
    bytes_free(&file);
    return rc;
}

static void base64_has_many_spellings(void **state)
{
    (void)state;
    static const struct spelling spellings[] = {
        {"", "+", "/", "=", ""},
        {"", "-", "_", "", ""},
        {"data:image/png;base64,", "+", "/", "=", "\r\n"},
        {" DATA:image/jpeg;charset=utf-8;BASE64, ", "+", "/", "", "\n  "},
        {"data:;base64,", "%2B", "%2f", "%3D", "%0A"},
    };
    struct bytes file = read_file(GOOD "plain.png");
    struct trit_image expected = {0}, image = {0};
    assert_int_equal(image_load_path(&expected, GOOD "plain.png", &SMALL, NULL), 0);
    for (int padded = 0; padded < 3; padded++, bytes_puts(&file, "x")) {
        unsigned char base64[4096];
        assert_true(file.size < sizeof base64 / 2);
        EVP_EncodeBlock(base64, (unsigned char *)file.data, (int)file.size);
        for (size_t i = 0; i < COUNT_OF(spellings); i++) {
            struct bytes text = {0};
            spell(&text, (char *)base64, spellings[i]);
            assert_int_equal(is_data_url(bytes_span(&text)), i >= 2);
            assert_int_equal(load_base64(&image, bytes_span(&text), NULL), 0);
            assert_memory_equal(image.rgb, expected.rgb, 3 * expected.width * expected.height);
            image_free(&image);
            bytes_free(&text);
        }
    }
    image_free(&expected);
    bytes_free(&file);
}

static void bad_base64_is_explained(void **state)
{
    (void)state;
    static const struct {
        const char *text, *words;
        int status;
    } cases[] = {
        {"iVBO*w0K", "byte 0x2a at offset 4", TRIT_E_FORMAT},
        {"data:image/png;base64", "no comma", TRIT_E_FORMAT},
        {"data:image/png;base64,", "empty", TRIT_E_FORMAT},
        {"data:image/svg+xml,%3Csvg/%3E", "SVG", TRIT_E_UNSUPPORTED},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trit_error err = {0};
        int rc = load_base64(&(struct trit_image){0}, span_of(cases[i].text), &err);
        expect_words(rc, &err, cases[i].status, cases[i].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_match_pillow),
        cmocka_unit_test(a_cut_file_is_refused_unless_the_picture_is_whole),
        cmocka_unit_test(damage_prints_nothing),
        cmocka_unit_test(other_formats_are_named),
        cmocka_unit_test(huge_sizes_are_refused_from_the_header),
        cmocka_unit_test(paths_are_named),
        cmocka_unit_test(base64_has_many_spellings),
        cmocka_unit_test(bad_base64_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
