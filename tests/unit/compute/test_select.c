/* The selection of logits against a full sort, on the CPU or on TRIT_TEST_DEVICE. */
#include "model/support.h"

#include "compute/check/trial.h"
#include "compute/gpu/open.h"

enum { NAMED = 5 };

static struct backend *open_device(struct pool *workers)
{
    struct gpu_options gpu = {.workers = workers};
    struct backend *b = NULL;
    check(gpu_parse_name(test_device(), &gpu) ? backend_open_gpu(&b, &gpu, &err)
                                              : backend_open_cpu(&b, workers, NULL, &err));
    if (!b)
        abort();
    return b;
}

/* Rows take turns at being random, full of ties, mostly NaN, rising, and without a finite value. */
static float value_at(size_t row, size_t column, uint32_t *random)
{
    const float x = random_float(random);
    switch (row % 5) {
    case 0:
        return column % 97 == 3 ? NAN : x;
    case 1:
        return column % 701 == 700 ? INFINITY : roundf(x); /* with zeros of both signs */
    case 2:
        return x > 0.99f ? -x : NAN;
    case 3:
        return (float)column;
    default:
        return x > 0 ? -INFINITY : NAN;
    }
}

static int by_rank(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return a->column < b->column ? -1 : 1;
}

static void expect_selection(const struct selection *s, const float *row, size_t width)
{
    struct ranked *sorted = calloc(width, sizeof *sorted);
    assert_non_null(sorted);
    for (size_t i = 0; i < width; i++)
        sorted[i] = (struct ranked){isnan(row[i]) ? -INFINITY : row[i], (uint32_t)i};
    qsort(sorted, width, sizeof *sorted, by_rank);
    assert_memory_equal(s->top, sorted, s->k * sizeof *sorted);
    assert_int_equal(s->top[s->k].column, UINT32_MAX);
    for (size_t i = 0; i < s->n_named; i++)
        assert_memory_equal(&s->values[i], &row[s->named[i]], sizeof(float));
    free(sorted);
}

struct answer {
    struct ranked top[MAX_TOP + 1];
    int32_t named[NAMED];
    float values[NAMED];
};

/* Each row has its own k and names its own number of columns, of which some are 0. */
static void check_rows(struct backend *b, size_t n_rows, size_t width, size_t k)
{
    const size_t stride = width + 3, offset = 5, floats = offset + n_rows * stride;
    float *x = calloc(floats, sizeof *x);
    struct answer *answers = calloc(n_rows, sizeof *answers);
    struct selection *selections = calloc(n_rows, sizeof *selections);
    struct buffer *buffer = b->buffer_new(b, floats * sizeof *x);
    uint32_t random = 1;
    if (!x || !answers || !selections || !buffer)
        abort();
    for (size_t row = 0; row < n_rows; row++) {
        struct answer *a = &answers[row];
        for (size_t i = 0; i < stride; i++)
            x[offset + row * stride + i] = i < width ? value_at(row, i, &random) : INFINITY;
        for (size_t i = 0; i < NAMED; i++)
            a->named[i] = (int32_t)(i ? random_word(&random) % width : width - 1);
        memset(a->top, 0xff, sizeof a->top);
        selections[row] = (struct selection){a->top, row < 5 ? k : row % (k + 1), a->named,
                                             a->values, (row + 1) % (NAMED + 1)};
    }
    check(b->reserve(b, &(struct workload){.rows = 1, .width = 32, .vocabulary = width}, &err));
    b->write(b, buffer, 0, x, floats * sizeof *x);
    b->select(b, (struct rows){buffer, offset, width, stride}, selections, n_rows);
    check(b->finish(b, &err));
    for (size_t row = 0; row < n_rows; row++)
        expect_selection(&selections[row], x + offset + row * stride, width);
    b->buffer_free(b, buffer);
    free(selections);
    free(answers);
    free(x);
}

static void test_selections_equal_a_full_sort(void **state)
{
    (void)state;
    struct pool *workers = NULL;
    check(pool_new(&workers, 2, &err));
    struct backend *b = open_device(workers);
    check_rows(b, 5, 1, 1);
    check_rows(b, 5, MAX_TOP, MAX_TOP);
    check_rows(b, 70, 293, 40); /* more rows than a GPU sorts or gathers at once */
    check_rows(b, 5, 1025, 1);
    check_rows(b, 3, 40, 0);
    check_rows(b, 6, 4500, MAX_TOP); /* three rounds on a GPU */
    b->free(b);
    pool_free(workers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_selections_equal_a_full_sort)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
