/* The float kernels of every instruction set against the scalar ones. Tolerances are in units of
 * FLT_EPSILON, times the size of the terms that make a value. */
#include "harness.h"

/* Each value within `units` of its own size. Sigmoids below 1e-26 may pass for 0. */
static void expect_relative(const float *got, const float *want, size_t n, double units)
{
    for (size_t i = 0; i < n; i++)
        expect_near(got[i], want[i], units * FLT_EPSILON * fabsf(want[i]) + 1e-26, i);
}

static void expect_absolute(const float *got, const float *want, size_t n, double units,
                            double size)
{
    for (size_t i = 0; i < n; i++)
        expect_near(got[i], want[i], units * FLT_EPSILON * size, i);
}

/* Kernels on one row. Their rounds take every length to two of the widest vectors, then longer. */

enum { SHORT_ROWS = 33, ROW_ROUNDS = SHORT_ROWS + 15 };

static size_t row_length(size_t round)
{
    return round < SHORT_ROWS ? round + 1 : random_between(SHORT_ROWS, 1500);
}

/* Memory for a result, and in every other round the input too. */
static float *output_for(const float **x, size_t n, size_t round)
{
    float *out = round % 2 ? copy_floats(*x, n) : allot_floats(n);
    if (round % 2)
        *x = out;
    return out;
}

static void test_norm(void **state)
{
    (void)state;
    static const float sizes[] = {1, 0, 1e-30f, 1e-3f, 1e15f};
    for (size_t i = 0; i < ROW_ROUNDS; i++) {
        const size_t n = row_length(i);
        const float *x = random_floats(n, sizes[i % COUNT_OF(sizes)]);
        const float *weights = i % 3 ? random_floats(n, 2) : NULL, gain = 2 + random_unit();
        float *want = allot_floats(n);
        describe("length %zu", n);
        scalar.norm(want, x, weights, n, 1e-6f, gain);
        float *got = output_for(&x, n, i);
        tested.norm(got, x, weights, n, 1e-6f, gain);
        expect_relative(got, want, n, 8);
        check_guards();
    }
}

static void test_hadamard(void **state)
{
    (void)state;
    for (size_t block = 1; block <= 4096; block *= 2)
        for (size_t n = block; n <= 3 * block; n += block) {
            float *want = random_floats(n, 1), *got = copy_floats(want, n);
            describe("length %zu in blocks of %zu", n, block);
            scalar.hadamard(want, n, block);
            tested.hadamard(got, n, block);
            expect_absolute(got, want, n, 8, 1);
            check_guards();
        }
}

static void test_rope(void **state)
{
    (void)state;
    for (size_t i = 0; i < ROW_ROUNDS; i++) {
        const size_t n = row_length(i);
        const float *cos = random_floats(n, 1), *sin = random_floats(n, 1);
        float *want = random_floats(2 * n, 1), *got = copy_floats(want, 2 * n);
        describe("%zu pairs", n);
        scalar.rope(want, cos, sin, n);
        tested.rope(got, cos, sin, n);
        expect_absolute(got, want, 2 * n, 2, 1);
        check_guards();
    }
}

typedef void binary_fn(float *out, const float *x, const float *y, size_t n);

static void check_binary(const char *name, binary_fn *kernel, binary_fn *reference, double units)
{
    static const float sizes[] = {1, 8, 100, 1e4f, 0, 1e-30f, 30};
    for (size_t i = 0; i < ROW_ROUNDS; i++) {
        const size_t n = row_length(i), last = n - 1;
        const float *x = random_floats(n, 4), *y = random_floats(n, sizes[i % COUNT_OF(sizes)]);
        float *want = allot_floats(n), *alone = allot_floats(1);
        describe("%s, length %zu", name, n);
        reference(want, x, y, n);
        kernel(alone, x + last, y + last, 1);
        float *got = output_for(&x, n, i);
        kernel(got, x, y, n);
        expect_relative(got, want, n, units);
        expect_same_floats(got + last, alone, 1);
        check_guards();
    }
}

static void test_products_and_gates(void **state)
{
    (void)state;
    check_binary("multiply", tested.multiply, scalar.multiply, 0);
    check_binary("silu_gate", tested.silu_gate, scalar.silu_gate, 5);
    check_binary("sigmoid_gate", tested.sigmoid_gate, scalar.sigmoid_gate, 5);
}

static void test_blend(void **state)
{
    (void)state;
    for (size_t i = 0; i < ROW_ROUNDS; i++) {
        const size_t n = row_length(i);
        const float *x = random_floats(n, 1), *y = random_floats(n, 1);
        const float a = random_unit(), b = random_unit();
        float *want = allot_floats(n);
        describe("length %zu", n);
        scalar.blend(want, x, a, y, b, n);
        float *got = output_for(&x, n, i);
        tested.blend(got, x, a, y, b, n);
        expect_absolute(got, want, n, 2, 1);
        check_guards();
    }
}

static void test_to_half(void **state)
{
    (void)state;
    static const float edges[] = {0,          0x1p-25f,   0x1.8p-24f, 0x1p-14f,
                                  0x1.002p0f, 0x1.006p0f, HALF_MAX,   65519.996f,
                                  65520,      FLT_MAX,    INFINITY,   1e-40f};
    for (size_t i = 0; i < ROW_ROUNDS; i++) {
        const size_t n = row_length(i);
        float *x = random_floats(n, 1);
        for (size_t j = 0; j < n; j++)
            x[j] = random_bits() % 2 ? ldexpf(x[j], (int)random_between(0, 50) - 30)
                                     : copysignf(edges[random_bits() % COUNT_OF(edges)], x[j]);
        half *want = allot(n * sizeof *want, 0), *got = allot(n * sizeof *got, 2 * (i % 32));
        describe("length %zu", n);
        scalar.to_half(want, x, n);
        tested.to_half(got, x, n);
        expect_same_bytes(got, want, n * sizeof *got);
        for (size_t j = 0; j < n; j++)
            assert_true(isfinite(half_to_float(got[j])));
        check_guards();
    }
}

/* Attention. */

/* Positions that no query sees keep the filler, whose halves are NaN. */
static void fill_page(struct page_attention *a)
{
    const size_t dim = a->dim, key_bytes = dim * kv_type_bytes(a->format.keys);
    uint8_t *page = allot(kv_layer_bytes(a->format, 1, dim), 0);
    for (size_t t = a->visible[0].begin; t < a->visible[a->n_queries - 1].end; t++) {
        float x[2 * MAX_HEAD_DIM];
        for (size_t j = 0; j < 2 * dim; j++)
            x[j] = random_unit();
        kv_store_key(&scalar, a->format.keys, page, t, x, dim);
        kv_store_value(&scalar, a->format.values, page + key_bytes, t, x + dim, dim);
    }
    a->next = a->keys = page;
    a->values = page + key_bytes;
}

/* Scores are about `size`. A fresh page is its queries' first; others follow earlier pages. */
static struct page_attention make_page(struct kv_format format, size_t n_queries, size_t dim,
                                       float size, bool fresh)
{
    struct visible *visible = allot(n_queries * sizeof *visible, 0);
    size_t seen = random_bits() % 3 ? random_between(1, KV_PAGE) : KV_PAGE;
    const size_t window = random_bits() % 2 ? random_between(2, KV_PAGE) : KV_PAGE;
    struct page_attention a = {
        .queries = random_floats(n_queries * dim, 3 * size / sqrtf((float)dim)),
        .visible = visible,
        .n_queries = n_queries,
        .dim = dim,
        .format = format,
        .top = random_floats(n_queries, 3 * size),
        .total = random_floats(n_queries, 1),
        .out = random_floats(n_queries * dim, fresh ? 0 : 1),
    };
    for (size_t i = 0; i < n_queries; i++, seen += random_between(0, 2)) {
        const size_t end = min_size(seen, KV_PAGE);
        visible[i] = (struct visible){(uint8_t)(end - min_size(end, window)), (uint8_t)end};
        a.top[i] = fresh ? -INFINITY : a.top[i];
        a.total[i] = fresh ? 0 : 2 + a.total[i];
    }
    fill_page(&a);
    return a;
}

/* Runs some of the queries on a copy of their state. */
static struct page_attention attend(const struct kernels *k, struct page_attention a, size_t first,
                                    size_t count)
{
    a.queries += first * a.dim;
    a.visible += first;
    a.n_queries = count;
    a.top = copy_floats(a.top + first, count);
    a.total = copy_floats(a.total + first, count);
    a.out = copy_floats(a.out + first * a.dim, count * a.dim);
    k->attend(&a);
    return a;
}

static void check_attend(struct kv_format format, size_t most_queries, size_t dim_unit)
{
    static const float sizes[] = {1, 0, 8, 1000, 1};
    for (size_t n = 1; n <= most_queries; n++) {
        const size_t dim =
            n == 7 ? MAX_HEAD_DIM : dim_unit * random_between(1, rounds(256 / dim_unit));
        const float size = sizes[n % COUNT_OF(sizes)];
        describe("types %d and %d, %zu queries of %zu, scores near %g", format.keys, format.values,
                 n, dim, size);
        struct page_attention page = make_page(format, n, dim, size, n % 3 == 0);
        struct page_attention got = attend(&tested, page, 0, n), want = attend(&scalar, page, 0, n);

        /* An error in a score is a relative error in its weight. */
        const double units = 8 + 32 * size;
        expect_absolute(got.top, want.top, n, 32, size);
        expect_relative(got.total, want.total, n, units);
        for (size_t i = 0; i < n; i++)
            expect_absolute(got.out + i * dim, want.out + i * dim, dim, units, want.total[i]);

        const size_t queries[] = {0, random_between(0, n - 1), n - 1};
        for (size_t i = 0; i < COUNT_OF(queries); i++) {
            struct page_attention alone = attend(&tested, page, queries[i], 1);
            expect_same_floats(got.top + queries[i], alone.top, 1);
            expect_same_floats(got.total + queries[i], alone.total, 1);
            expect_same_floats(got.out + queries[i] * dim, alone.out, dim);
        }
        check_guards();
    }
}

static void test_attend(void **state)
{
    (void)state;
    check_attend((struct kv_format){TRIT_KV_F16, TRIT_KV_F16}, MAX_QUERIES, NARROW_STRIP);
    check_attend((struct kv_format){TRIT_KV_Q8_0, TRIT_KV_Q4_0}, 14, HEAD_UNIT);
    check_attend((struct kv_format){TRIT_KV_Q4_0, TRIT_KV_Q8_0}, 14, HEAD_UNIT);
}

/* The recurrent kernels, whose tokens must give the same bits together and one at a time. What
 * lies between their rows is compared too, and so must be left alone. */

static struct convolution convolve(const struct kernels *k, struct convolution c, size_t at_once)
{
    c.x = copy_floats(c.x, c.n_tokens * c.stride);
    c.history = copy_floats(c.history, (CONV_TAPS - 1) * c.channels);
    for (size_t t = 0; t < c.n_tokens; t += at_once) {
        struct convolution part = c;
        part.x += t * c.stride;
        part.n_tokens = at_once;
        k->convolve(&part);
    }
    return c;
}

static void test_convolve(void **state)
{
    (void)state;
    for (size_t n = 1; n <= 12; n++) {
        const float size = n % 3 ? 1 : 100;
        struct convolution c = {.n_tokens = n, .width = HEAD_UNIT * random_between(1, 5)};
        c.stride = c.width + random_between(0, 9);
        c.channels = c.width + HEAD_UNIT * random_between(0, 2);
        c.x = random_floats(n * c.stride, size);
        c.taps = random_floats(CONV_TAPS * c.channels, 1);
        c.history = random_floats((CONV_TAPS - 1) * c.channels, size);
        describe("%zu tokens of %zu", n, c.width);
        struct convolution got = convolve(&tested, c, n), want = convolve(&scalar, c, n);
        struct convolution stepped = convolve(&tested, c, 1);
        expect_absolute(got.x, want.x, n * c.stride, 8, size);
        expect_same_floats(got.x, stepped.x, n * c.stride);
        expect_same_floats(got.history, want.history, (CONV_TAPS - 1) * c.channels);
        expect_same_floats(stepped.history, want.history, (CONV_TAPS - 1) * c.channels);
        check_guards();
    }
}

static struct delta_rule delta_rule(const struct kernels *k, struct delta_rule d, size_t at_once)
{
    const size_t state_bytes = d.dim * d.dim * sizeof *d.state;
    d.state = memcpy(allot(state_bytes, 0), d.state, state_bytes);
    d.out = copy_floats(d.out, d.n_tokens * d.out_stride);
    for (size_t t = 0; t < d.n_tokens; t += at_once) {
        struct delta_rule part = d;
        part.q += t * d.stride;
        part.k += t * d.stride;
        part.v += t * d.stride;
        part.decay += t;
        part.beta += t;
        part.out += t * d.out_stride;
        part.n_tokens = at_once;
        k->delta_rule(&part);
    }
    return d;
}

/* From 0 to 1, and often just one of those. */
static float *random_shares(size_t n)
{
    float *x = random_floats(n, 0.7f);
    for (size_t i = 0; i < n; i++)
        x[i] = fminf(1, fmaxf(0, x[i] + 0.6f));
    return x;
}

static void test_delta_rule(void **state)
{
    (void)state;
    for (size_t n = 1; n <= 12; n++) {
        const size_t dim = HEAD_UNIT * (n == 2 ? 8 : n % 4 + 1);
        const float unit = sqrtf(3 / (float)dim); /* gives vectors a length near 1 */
        struct delta_rule d = {.n_tokens = n, .dim = dim};
        d.stride = dim + random_between(0, 9);
        d.out_stride = dim + random_between(0, 9);
        d.state = random_floats(dim * dim, n % 5 ? 1 : 0);
        d.q = random_floats(n * d.stride, unit);
        d.k = random_floats(n * d.stride, unit);
        d.v = random_floats(n * d.stride, 1);
        d.decay = random_shares(n);
        d.beta = random_shares(n);
        d.out = random_floats(n * d.out_stride, 1);
        describe("%zu tokens of %zu", n, dim);
        struct delta_rule got = delta_rule(&tested, d, n), want = delta_rule(&scalar, d, n);
        struct delta_rule stepped = delta_rule(&tested, d, 1);
        expect_absolute(got.out, want.out, n * d.out_stride, 32, 1);
        expect_absolute(got.state, want.state, dim * dim, 8, 1);
        expect_same_floats(got.out, stepped.out, n * d.out_stride);
        expect_same_floats(got.state, stepped.state, dim * dim);
        check_guards();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_norm),       cmocka_unit_test(test_hadamard),
        cmocka_unit_test(test_rope),       cmocka_unit_test(test_products_and_gates),
        cmocka_unit_test(test_blend),      cmocka_unit_test(test_to_half),
        cmocka_unit_test(test_attend),     cmocka_unit_test(test_convolve),
        cmocka_unit_test(test_delta_rule),
    };
    return run_on_every_set(tests, COUNT_OF(tests));
}
