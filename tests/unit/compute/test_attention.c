/* The attention operation against its definition, in doubles.
 *
 * Keys and values are made backwards: first what the cache should come to hold, then an input that
 * lies well within rounding of it. So the reference is exact for the quantised types too.
 */
#include "seam.h"

enum { LAYER = 1, PAIRS = 4, MAX_PAGES = 20 };

struct setting {
    size_t heads, kv_heads, dim, length;
    size_t start, window;
    bool sees_all, gated, centred;
    struct kv_format format;
};

/* One sequence's inputs, and the keys and values that its cache should stand for. */
struct sample {
    struct setting s;
    size_t q_width, kv_width, out_width;
    float *q, *k, *v, *angles, *mean;
    double *keys, *values;
};

static void walsh(double *x, size_t n, size_t block)
{
    double y[MAX_HEAD_DIM] = {0};
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < block; j++)
            y[i] += (__builtin_parityl(i % block & j) ? -1 : 1) * x[i - i % block + j];
    for (size_t i = 0; i < n; i++)
        x[i] = y[i] / sqrt((double)block);
}

static void turn(double *x, const float *angles, double direction)
{
    for (size_t i = 0; i < PAIRS; i++) {
        const double a = x[i], b = x[i + PAIRS], c = angles[i], s = direction * angles[i + PAIRS];
        x[i] = a * c - b * s;
        x[i + PAIRS] = a * s + b * c;
    }
}

/* Values that the type holds exactly, and others that round to them. */
static void make_stored(double *exact, double *near, enum trit_kv_type type, size_t dim,
                        size_t rotation)
{
    const int most = type == TRIT_KV_Q8_0 ? 127 : 7;
    for (size_t j = 0; type == TRIT_KV_F16 && j < dim; j++)
        exact[j] = near[j] = half_to_float(half_from_float(random_unit()));
    for (size_t j = 0; type != TRIT_KV_F16 && j < dim; j += 32) {
        const float sign = random_bits() % 2 ? 1 : -1;
        const double scale =
            half_to_float(half_from_float((sign + random_unit() / 2) / (float)most));
        const size_t extreme = j + random_between(0, 31);
        for (size_t i = j; i < j + 32; i++) {
            exact[i] = scale * ((int)random_between(1, 2 * (size_t)most - 1) - most);
            near[i] = exact[i] + scale * 0.45 * random_unit();
        }
        exact[extreme] = near[extreme] = scale * (type == TRIT_KV_Q8_0 ? -127 : -8);
    }
    if (type != TRIT_KV_F16 && dim % 64 == 0) {
        walsh(exact, dim, rotation);
        walsh(near, dim, rotation);
    }
}

static void make_token(struct sample *m, size_t t)
{
    const size_t dim = m->s.dim;
    float *angles = m->angles + t * 2 * PAIRS;
    for (size_t i = 0; i < PAIRS; i++) {
        const float angle = 3 * random_unit();
        angles[i] = cosf(angle);
        angles[i + PAIRS] = sinf(angle);
    }
    for (size_t head = 0; head < m->s.kv_heads; head++) {
        const size_t at = t * m->kv_width + head * dim;
        double key[MAX_HEAD_DIM] = {0}, value[MAX_HEAD_DIM] = {0};
        make_stored(m->keys + at, key, m->s.format.keys, dim, dim == 192 ? 64 : dim);
        make_stored(m->values + at, value, m->s.format.values, dim, 64);
        for (size_t j = 0; m->s.centred && j < dim; j++)
            key[j] += m->mean[head * dim + j];
        turn(key, angles, -1);
        for (size_t j = 0; j < dim; j++) {
            m->k[at + j] = (float)key[j];
            m->v[at + j] = (float)value[j];
        }
    }
}

static struct sample make_sample(struct setting s)
{
    struct sample m = {.s = s, .kv_width = s.kv_heads * s.dim, .out_width = s.heads * s.dim};
    m.q_width = s.gated ? 2 * m.out_width : m.out_width;
    m.q = random_floats(s.length * m.q_width, 4);
    m.k = allot_floats(s.length * m.kv_width);
    m.v = allot_floats(s.length * m.kv_width);
    m.angles = allot_floats(s.length * 2 * PAIRS);
    m.mean = random_floats(m.kv_width, 3);
    m.keys = allot(s.length * m.kv_width * sizeof *m.keys, 0);
    m.values = allot(s.length * m.kv_width * sizeof *m.values, 0);
    for (size_t t = 0; t < s.length; t++)
        make_token(&m, t);
    return m;
}

static void check_head(const struct sample *m, const float *got, size_t t, size_t head)
{
    const struct setting *s = &m->s;
    const size_t dim = s->dim, kv = head / (s->heads / s->kv_heads) * dim;
    const float *input = m->q + t * m->q_width + head * (m->q_width / s->heads);
    double q[MAX_HEAD_DIM] = {0}, sum[MAX_HEAD_DIM] = {0}, total = 0;
    for (size_t j = 0; j < dim; j++)
        q[j] = input[j];
    turn(q, m->angles + t * 2 * PAIRS, 1);
    for (size_t p = s->start; p < (s->sees_all ? s->length : t + 1); p++) {
        if (s->window && p + s->window <= t)
            continue;
        double score = 0;
        for (size_t j = 0; j < dim; j++)
            score += q[j] * m->keys[p * m->kv_width + kv + j];
        const double weight = exp(score / sqrt((double)dim));
        total += weight;
        for (size_t j = 0; j < dim; j++)
            sum[j] += weight * m->values[p * m->kv_width + kv + j];
    }
    for (size_t j = 0; j < dim; j++) {
        const double gate = s->gated ? 1 / (1 + exp(-(double)input[dim + j])) : 1;
        expect_near(got[j], sum[j] / total * gate, 2e-5, t * m->out_width + head * dim + j);
    }
}

/* Running. */

/* An operation on copies of the inputs, and pages full of NaN. */
struct run {
    struct attention op;
    struct buffer *pages[MAX_PAGES];
    struct segment segment;
    float *out;
};

static void start_run(struct run *r, const struct sample *m)
{
    const struct setting *s = &m->s;
    const size_t bytes = (LAYER + 1) * kv_layer_bytes(s->format, s->kv_heads, s->dim);
    const size_t n_pages = ceil_div(s->length, KV_PAGE);
    uint8_t *memory = allot(n_pages * bytes, 0);
    *r = (struct run){.out = allot_floats(s->length * m->out_width)};
    for (size_t i = s->start / KV_PAGE; i < n_pages; i++)
        r->pages[i] = as_buffer(memory + i * bytes);
    r->segment = (struct segment){.pages = r->pages, .start = s->start};
    r->segment.end = s->sees_all ? s->length : 0;
    r->op = (struct attention){
        .q = as_rows(copy_floats(m->q, s->length * m->q_width), m->q_width),
        .k = as_rows(copy_floats(m->k, s->length * m->kv_width), m->kv_width),
        .v = as_rows(m->v, m->kv_width),
        .out = as_rows(r->out, m->out_width),
        .angles = as_rows(m->angles, (size_t)2 * PAIRS),
        .heads = s->heads,
        .kv_heads = s->kv_heads,
        .head_dim = s->dim,
        .gated = s->gated,
        .index = LAYER,
        .format = s->format,
        .key_mean = s->centred ? as_buffer(m->mean) : NULL,
        .window = s->window,
    };
}

static struct segment part_of(const struct run *r, size_t first, size_t count)
{
    struct segment s = r->segment;
    s.row = s.position = first;
    s.count = count;
    return s;
}

enum mode { BOTH, STORE, ATTEND };

static void run_part(struct backend *b, struct run *r, enum mode mode, size_t first, size_t count)
{
    const struct segment s = part_of(r, first, count);
    struct attention op = r->op;
    if (mode == STORE)
        op.q = op.out = (struct rows){0};
    if (mode == ATTEND)
        op.k = op.v = (struct rows){0};
    b->attend(b, &op, &(struct batch){&s, 1, count});
}

static struct backend *backend_for(const struct setting *s, size_t threads, size_t rows)
{
    return open_backend(threads,
                        (struct workload){.rows = rows, .heads = s->heads, .head_dim = s->dim});
}

/* The last `n` tokens attend: all at once, and again in small chunks on more threads. */
static void check_setting(struct setting s, size_t n)
{
    describe("%zu/%zu heads of %zu, types %d and %d, positions %zu to %zu, window %zu", s.heads,
             s.kv_heads, s.dim, s.format.keys, s.format.values, s.start, s.length, s.window);
    const struct sample m = make_sample(s);
    const size_t first = s.length - n;
    struct backend *one = backend_for(&s, 1, n), *several = backend_for(&s, 3, 7);
    struct run whole, chunked;

    start_run(&whole, &m);
    run_part(one, &whole, STORE, s.start, first - s.start);
    run_part(one, &whole, BOTH, first, n);
    for (size_t t = first; t < s.length; t++)
        for (size_t head = 0; head < s.heads; head++)
            check_head(&m, whole.out + t * m.out_width + head * s.dim, t, head);

    start_run(&chunked, &m);
    run_part(several, &chunked, STORE, s.start, s.length - s.start);
    for (size_t t = first, count; t < s.length; t += count) {
        for (size_t i = 0; s.window && (i + 1) * KV_PAGE + s.window <= t + 1; i++)
            chunked.pages[i] = NULL;
        count = min_size(random_between(1, 7), s.length - t);
        run_part(several, &chunked, ATTEND, t, count);
    }
    expect_same_floats(chunked.out, whole.out, s.length * m.out_width);
    close_backend(one);
    close_backend(several);
    check_guards();
}

static void test_head_sizes(void **state)
{
    (void)state;
    static const size_t dims[] = {8, 16, 24, 40, 64, 72, 120, MAX_HEAD_DIM};
    for (size_t i = 0; i < COUNT_OF(dims); i++)
        check_setting((struct setting){2 + 2 * (i % 3), 2, dims[i], 70, .gated = i % 2}, 9);
}

static void test_what_is_seen(void **state)
{
    (void)state;
    check_setting((struct setting){2, 1, 8, 67, .start = 0}, 67);
    check_setting((struct setting){2, 2, 72, 75, .sees_all = true}, 75);
    check_setting((struct setting){3, 1, 8, 1040, .sees_all = true}, 30);
    check_setting((struct setting){2, 1, 8, 1040, .start = 590}, 30);
    check_setting((struct setting){2, 1, 8, 200, .start = 135}, 65);
    check_setting((struct setting){1, 1, 8, 150, .window = 1}, 150);
    check_setting((struct setting){2, 1, 8, 660, .window = 100}, 170);
    check_setting((struct setting){1, 1, 8, 1100, .start = 470, .window = 600, .sees_all = true},
                  70);
}

/* So many heads that the spans do not all fit at once. */
static void test_waves(void **state)
{
    (void)state;
    check_setting((struct setting){48, 1, 8, 1030, .start = 500}, 9);
    check_setting((struct setting){48, 1, 8, 1240, .start = 0}, 7);
}

static void test_types(void **state)
{
    (void)state;
    static const size_t dims[] = {64, 96, 128, 192};
    for (size_t i = 1; i < 9; i++)
        check_setting((struct setting){2 * (1 + i % 3), 2, dims[i % 4], 75, .start = i % 2 * 37,
                                       .gated = i % 2, .centred = i / 3 == TRIT_KV_Q4_0,
                                       .format = {i / 3, i % 3}},
                      7);
    check_setting((struct setting){6, 1, 32, 530, .format = {TRIT_KV_Q4_0, TRIT_KV_Q4_0}}, 22);
}

/* More segments than run together, at depths of one to three spans. */
static void test_segments_together(void **state)
{
    (void)state;
    enum { N = 40, STEP = 27 };
    const struct setting s = {16, 2, 8, (size_t)N * STEP, .start = 0};
    const struct sample m = make_sample(s);
    struct backend *b = backend_for(&s, 2, (size_t)2 * N);
    struct segment segments[N];
    struct run together, alone;
    describe("%d segments", N);
    start_run(&together, &m);
    start_run(&alone, &m);
    run_part(b, &together, STORE, 0, s.length);
    run_part(b, &alone, STORE, 0, s.length);
    for (size_t i = 0; i < N; i++) {
        segments[i] = part_of(&together, i * 7 % N * STEP, i % 5 ? 2 : 1);
        run_part(b, &alone, ATTEND, segments[i].position, segments[i].count);
    }
    together.op.k = (struct rows){0};
    b->attend(b, &together.op, &(struct batch){segments, N, s.length});
    expect_same_floats(together.out, alone.out, s.length * m.out_width);
    close_backend(b);
    check_guards();
}

/* Zeros, subnormals and values beyond the range of a scale all give finite results. */
static void test_extreme_values(void **state)
{
    (void)state;
    static const float sizes[] = {0, 1e-42f, 1e-7f, 1e9f};
    for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
        const struct setting s = {1, 1, 64, 3, .format = {i % 3, i % 3}};
        struct sample m = make_sample(s);
        struct backend *b = backend_for(&s, 1, s.length);
        struct run r;
        describe("type %zu, values near %g", i % 3, sizes[i / 3]);
        m.k = random_floats(s.length * s.dim, sizes[i / 3]);
        m.v = random_floats(s.length * s.dim, sizes[i / 3]);
        start_run(&r, &m);
        run_part(b, &r, BOTH, 0, s.length);
        for (size_t j = 0; j < s.length * s.dim; j++)
            expect_near(r.out[j], 0, 8 * sizes[i / 3], j);
        close_backend(b);
        check_guards();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_head_sizes),     cmocka_unit_test(test_types),
        cmocka_unit_test(test_extreme_values), cmocka_unit_test(test_what_is_seen),
        cmocka_unit_test(test_waves),          cmocka_unit_test(test_segments_together),
    };
    /* The last two are about sharing out the work, which no instruction set changes. */
    return run_on_every_set(tests, COUNT_OF(tests) - (getenv("TRIT_TEST_EMULATOR") ? 2 : 0));
}
