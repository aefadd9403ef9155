/* Operations of the back end against their definitions, in doubles. Attention has its own file. */
#include <unistd.h>

#include "seam.h"

static void check_normalize(struct backend *b, size_t width, bool layer_norm, bool in_place)
{
    enum { ROWS = 5 };
    const float eps = 0.01f;
    float *x = random_floats(ROWS * width, 2), *weights = random_floats(width, 1);
    float *bias = layer_norm ? random_floats(width, 1) : NULL;
    for (size_t i = 0; i < ROWS * width; i++)
        x[i] += 3;
    float *in = copy_floats(x, ROWS * width), *out = in_place ? in : allot_floats(ROWS * width);
    describe("width %zu, layer norm %d, in place %d", width, layer_norm, in_place);
    b->normalize(b,
                 &(struct normalization){as_rows(in, width), as_rows(out, width),
                                         as_buffer(weights), as_buffer(bias), eps},
                 ROWS);

    for (size_t first = 0; first < ROWS * width; first += width) {
        double mean = 0, squares = 0;
        for (size_t j = 0; bias && j < width; j++)
            mean += x[first + j] / (double)width;
        for (size_t j = 0; j < width; j++)
            squares += pow(x[first + j] - mean, 2) / (double)width;
        for (size_t j = 0; j < width; j++) {
            const double want = (x[first + j] - mean) / sqrt(squares + eps) * weights[j];
            expect_near(out[first + j], want + (bias ? bias[j] : 0), 4e-6, first + j);
        }
    }
    check_guards();
}

static void test_normalize(void **state)
{
    (void)state;
    static const size_t widths[] = {7, 72, 1152};
    struct backend *b = open_backend(2, (struct workload){.rows = 5, .width = 1152});
    for (size_t i = 0; i < 4 * COUNT_OF(widths); i++)
        check_normalize(b, widths[i / 4], i & 1, i & 2);
    close_backend(b);
}

static void check_mix_rows(struct backend *b, size_t taps, size_t side, bool accumulate)
{
    const size_t rows = 6, width = 96, group = 16, groups = width / group;
    float *in = random_floats(rows * width, 1), *base = random_floats(2 * taps * width, 1);
    float *delta = random_floats(rows * 2 * taps * groups, 1);
    float *before = random_floats(rows * width, 1), *out = copy_floats(before, rows * width);
    describe("%zu taps, side %zu, accumulate %d", taps, side, accumulate);
    const struct row_mixing op = {
        .in = as_rows(in, width),
        .out = as_rows(out, width),
        .delta = as_rows(delta, 2 * taps * groups),
        .base = as_buffer(base),
        .taps = taps,
        .group = group,
        .side = side,
        .accumulate = accumulate,
    };
    b->mix_rows(b, &op, rows);

    for (size_t at = 0; at < rows * width; at++) {
        const size_t i = at / width, e = at % width;
        double want = accumulate ? before[at] : 0;
        for (size_t j = 0, t = side * taps; j < taps && j <= i; j++, t++)
            want += ((double)base[t * width + e] + delta[(i * 2 * taps + t) * groups + e / group]) *
                    in[at - j * width];
        expect_near(out[at], want, 2e-6, at);
    }
    check_guards();
}

static void test_mix_rows(void **state)
{
    (void)state;
    struct backend *b = open_backend(2, (struct workload){.rows = 6, .width = 96});
    for (size_t i = 0; i < 12; i++)
        check_mix_rows(b, 1 + i / 4, i & 1, i & 2);
    close_backend(b);
}

/* Products. */

enum { WIDTH = 96, OUTPUTS = 41, TOKENS = 35 };

static struct matrix *float_matrix(struct backend *b, const float *weights)
{
    const size_t bytes = sizeof *weights * OUTPUTS * WIDTH;
    char path[] = "/tmp/trit-matrix-XXXXXX";
    const int fd = mkstemp(path);
    struct file file = {0};
    struct matrix *m = NULL;
    assert_int_equal(write(fd, weights, bytes), bytes);
    close(fd);
    assert_int_equal(file_open(&file, path, NULL), 0);
    unlink(path);
    const struct tensor t = {.packing = PACK_F32, .width = WIDTH, .rows = OUTPUTS, .file = &file};
    const struct source s = {&t, .width = WIDTH, .rows = OUTPUTS, .stored = PACK_F32,
                             .plain = PACK_F32};
    assert_int_equal(b->matrix_new(b, &m, &s, NULL), 0);
    file_close(&file);
    return m;
}

static double activated(enum activation activation, double x)
{
    if (activation == ACTIVATION_GELU_TANH)
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    return activation == ACTIVATION_GELU_ERF ? x / 2 * (1 + erf(x / sqrt(2))) : x;
}

/* The activation comes after the bias, and before the sum with what was there. */
static void check_product(struct backend *b, const struct linear *linear, const float *weights,
                          enum activation activation, size_t tokens)
{
    const float *bias = (const float *)linear->bias;
    float *x = random_floats(tokens * WIDTH, 1), *before = random_floats(tokens * OUTPUTS, 1);
    float *out = copy_floats(before, tokens * OUTPUTS);
    struct projection op = {.in = as_rows(x, WIDTH), .n_products = 1};
    op.products[0] = (struct product){linear, NULL, as_rows(out, OUTPUTS), true, activation};
    describe("activation %d, %zu tokens", activation, tokens);
    b->project(b, &op, tokens);
    for (size_t at = 0; at < tokens * OUTPUTS; at++) {
        double sum = bias[at % OUTPUTS];
        for (size_t j = 0; j < WIDTH; j++)
            sum += (double)weights[at % OUTPUTS * WIDTH + j] * x[at / OUTPUTS * WIDTH + j];
        expect_near(out[at], before[at] + activated(activation, sum), 2e-5, at);
    }
}

static void test_activations(void **state)
{
    (void)state;
    struct backend *b = open_backend(2, (struct workload){.rows = TOKENS, .width = WIDTH});
    const float *weights = random_floats((size_t)OUTPUTS * WIDTH, 1);
    const struct linear linear = {float_matrix(b, weights),
                                  .bias = as_buffer(random_floats(OUTPUTS, 1))};
    for (enum activation a = ACTIVATION_NONE; a <= ACTIVATION_GELU_ERF; a++)
        check_product(b, &linear, weights, a, TOKENS);
    close_backend(b);
    check_guards();
}

/* Gated DeltaNet. */

enum { KEY_HEADS = 2, VALUE_HEADS = 4, DIM = 32, STEPS = 5 };
enum { INNER = VALUE_HEADS * DIM, CHANNELS = 2 * KEY_HEADS * DIM + INNER };

static const struct workload RECURRENT = {.rows = STEPS, .gdn_dim = DIM, .gdn_channels = CHANNELS};

static struct delta_net random_delta_net(void)
{
    float *a = random_floats(VALUE_HEADS, 1);
    for (size_t i = 0; i < VALUE_HEADS; i++)
        a[i] -= 1;
    return (struct delta_net){
        .qkv = as_rows(random_floats((size_t)STEPS * CHANNELS, 1), CHANNELS),
        .z = as_rows(random_floats((size_t)STEPS * INNER, 1), INNER),
        .alpha = as_rows(random_floats((size_t)STEPS * VALUE_HEADS, 1), VALUE_HEADS),
        .beta = as_rows(random_floats((size_t)STEPS * VALUE_HEADS, 1), VALUE_HEADS),
        .taps = as_buffer(random_floats((size_t)CONV_TAPS * CHANNELS, 1)),
        .a = as_buffer(a),
        .dt_bias = as_buffer(random_floats(VALUE_HEADS, 1)),
        .norm = as_buffer(random_floats(DIM, 1)),
        .key_heads = KEY_HEADS,
        .value_heads = VALUE_HEADS,
        .head_dim = DIM,
        .index = 1,
        .eps = 1e-6f,
    };
}

/* Returns the output. */
static float *run_delta_net(struct backend *b, struct delta_net op, float *state, bool tentative)
{
    float *out = allot_floats((size_t)STEPS * INNER);
    op.qkv = as_rows(copy_floats((float *)op.qkv.buffer, (size_t)STEPS * CHANNELS), CHANNELS);
    op.out = as_rows(out, INNER);
    const struct segment s = {.count = STEPS, .state = as_buffer(state), .tentative = tentative};
    b->delta_net(b, &op, &(struct batch){&s, 1, STEPS});
    return out;
}

static void check_tentative(struct backend *b)
{
    const size_t n = 2 * state_layer_floats(KEY_HEADS, VALUE_HEADS, DIM);
    const struct delta_net op = random_delta_net();
    float *before = random_floats(n, 1), *kept = copy_floats(before, n),
          *moved = copy_floats(before, n);
    describe("a tentative segment");
    const float *tried = run_delta_net(b, op, kept, true),
                *done = run_delta_net(b, op, moved, false);
    for (size_t i = 0; i < (size_t)STEPS * INNER; i++)
        assert_true(isfinite(done[i]));
    expect_same_floats(tried, done, (size_t)STEPS * INNER);
    expect_same_floats(kept, before, n);
    assert_memory_not_equal(moved, before, n * sizeof *moved);
}

static void test_tentative_segment(void **state)
{
    (void)state;
    struct backend *b = open_backend(3, RECURRENT);
    check_tentative(b);
    close_backend(b);
    check_guards();
}

/* Matrices outlive the working memory, and a smaller request takes no room away. */
static void test_reserve_only_grows(void **state)
{
    (void)state;
    struct backend *b = open_backend(2, (struct workload){.rows = 1, .width = WIDTH});
    const float *weights = random_floats((size_t)OUTPUTS * WIDTH, 1);
    const struct linear linear = {float_matrix(b, weights),
                                  .bias = as_buffer(random_floats(OUTPUTS, 1))};
    check_product(b, &linear, weights, ACTIVATION_NONE, 1);
    assert_int_equal(b->reserve(b, &(struct workload){.rows = TOKENS, .width = 32}, NULL), 0);
    assert_int_equal(b->reserve(b, &RECURRENT, NULL), 0);
    assert_int_equal(b->reserve(b, &(struct workload){.rows = 1}, NULL), 0);
    check_product(b, &linear, weights, ACTIVATION_NONE, TOKENS);
    check_tentative(b);
    close_backend(b);
    check_guards();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_normalize),          cmocka_unit_test(test_mix_rows),
        cmocka_unit_test(test_activations),        cmocka_unit_test(test_tentative_segment),
        cmocka_unit_test(test_reserve_only_grows),
    };
    return run_on_every_set(tests, COUNT_OF(tests));
}
