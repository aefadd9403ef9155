/* The kernel self-check must pass right kernels, and notice a back end that is wrong in one place.
 */
#include "support.h"

#include "model/model.h"

/* The real back end, whose products of one batch size get one wrong value. */
static struct {
    void (*project)(struct backend *b, const struct projection *op, size_t n_rows);
    size_t n_rows;
    float shift;
} fault;

static void project_wrongly(struct backend *b, const struct projection *op, size_t n_rows)
{
    fault.project(b, op, n_rows);
    if (n_rows != fault.n_rows)
        return;
    struct rows last = rows_from(op->products[0].out, n_rows - 1);
    size_t at = (last.offset + last.width - 1) * sizeof(float);
    float value;
    b->read(b, &value, last.buffer, at, sizeof value);
    value += fault.shift;
    b->write(b, last.buffer, at, &value, sizeof value);
}

static void test_only_right_kernels_pass(void **state)
{
    (void)state;
    static const struct {
        size_t n_rows;
        float shift;
    } faults[] = {{0, 0}, {1, 0.02f}, {131, 0.02f}, {7, NAN}};
    struct checkpoint *c = NULL;
    struct model *m = NULL;
    struct backend *scalar = NULL;
    check(checkpoint_open(&c, fixture("rotated-v1-PTQ1_0.gguf").text, true, &err));
    check(model_load(&m, c, &(struct trit_model_options){.device = test_device(), .threads = 1},
                     &err));
    check(backend_open_cpu(&scalar, NULL, "scalar", &err));
    if (!m)
        abort();
    struct model_kernels kernels = plan_kernels(c, m->kv);
    assert_true(kernels.products[PACK_PTQ1_0].rotation && kernels.products[PACK_BF16].width);
    fault.project = m->backend->project;
    m->backend->project = project_wrongly;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        fault.n_rows = faults[i].n_rows;
        fault.shift = faults[i].shift;
        assert_int_equal(check_model_kernels(&kernels, m->backend, scalar, NULL, NULL),
                         i ? TRIT_E_UNSUPPORTED : 0);
        kernels.products[PACK_BF16].width = 0; /* from now on one packing will do */
    }
    scalar->free(scalar);
    model_free(m);
    checkpoint_close(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_only_right_kernels_pass)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
