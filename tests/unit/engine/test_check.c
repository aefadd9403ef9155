/* The kernel self-check must notice a back end that is wrong in one place. */
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/check.h"

/* The real back end, whose products of one batch size get one wrong value. */
static struct {
    void (*project)(struct backend *b, const struct projection *op, size_t n_rows);
    size_t n_rows;
    float shift;
} fault;

static void project_wrongly(struct backend *b, const struct projection *op, size_t n_rows)
{
    fault.project(b, op, n_rows);
    struct rows last = rows_from(op->products[0].out, n_rows - 1);
    size_t at = (last.offset + last.width - 1) * sizeof(float);
    float value;
    b->read(b, &value, last.buffer, at, sizeof value);
    value += n_rows == fault.n_rows ? fault.shift : 0;
    b->write(b, last.buffer, at, &value, sizeof value);
}

static int check_with(size_t n_rows, float shift)
{
    char path[1024];
    struct checkpoint *c = NULL;
    struct backend *b = NULL;
    struct kernel_check result;
    snprintf(path, sizeof path, "%s/rotated-v1-PTQ1_0.gguf", getenv("TRIT_FIXTURES"));
    assert_int_equal(checkpoint_open(&c, path, true, NULL), 0);
    assert_int_equal(backend_open_cpu(&b, NULL, NULL, NULL), 0);
    fault.project = b->project;
    fault.n_rows = n_rows;
    fault.shift = shift;
    b->project = project_wrongly;
    int rc = check_kernels(&result, b, c, NULL);
    assert_true(rc || (result.packings[PACK_PTQ1_0] && result.packings[PACK_BF16]));
    b->free(b);
    checkpoint_close(c);
    return rc;
}

static void only_right_kernels_pass(void **state)
{
    (void)state;
    assert_int_equal(check_with(1, 0), 0);
    assert_int_equal(check_with(1, 0.02f), TRIT_E_UNSUPPORTED);
    assert_int_equal(check_with(19, 0.02f), TRIT_E_UNSUPPORTED);
    assert_int_equal(check_with(3, NAN), TRIT_E_UNSUPPORTED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_right_kernels_pass)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
