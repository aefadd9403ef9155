/* What the tests of models and of the GPU share. */
#ifndef TRIT_TESTS_MODEL_SUPPORT_H
#define TRIT_TESTS_MODEL_SUPPORT_H

#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

/* Of the relative error of logits: where inputs are rounded to integers, and where nothing is. */
#define INT8_BOUND 0.06
#define FLOAT_BOUND 0.005

/* The call names its error `err`. */
#define check(call)                      \
    do {                                 \
        struct trit_error err = {0};     \
        if (call)                        \
            fail_msg("%s", err.message); \
    } while (0)

struct test_path {
    char text[1024];
};

/* A file in the folder of fixtures. */
__attribute__((format(printf, 1, 2))) static inline struct test_path fixture(const char *format,
                                                                             ...)
{
    const char *folder = getenv("TRIT_FIXTURES");
    if (!folder)
        fail_msg("set TRIT_FIXTURES to build/fixtures, which `make test` writes");
    struct test_path path;
    snprintf(path.text, sizeof path.text, "%s/", folder);
    const size_t used = strlen(path.text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + used, sizeof path.text - used, format, arguments);
    va_end(arguments);
    return path;
}

/* The first `count` tokens of a fixture model's text. */
static inline void read_fixture_tokens(const char *name, int32_t *tokens, size_t count)
{
    struct bytes text = {0};
    check(file_read_text(fixture("%s.tokens", name).text, 4096, &text, &err));
    char *at = text.data;
    for (size_t i = 0; i < count; i++)
        tokens[i] = (int32_t)strtol(at + (i > 0), &at, 10);
    bytes_free(&text);
}

/* The RMS of the difference over that of `want`. */
static inline double relative_error(const float *got, const float *want, size_t count)
{
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += pow(got[i] - want[i], 2);
        size += pow(want[i], 2);
    }
    return sqrt(error / size);
}

#endif
