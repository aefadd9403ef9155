/* The memory plan against what a loaded model takes, and the choice of layers for a GPU. */
#include "support.h"

#include "model/draft/draft.h"
#include "model/sequence.h"

enum { MIB = 1 << 20, LAYERS = 8 };

static int open_hybrid(void **state)
{
    return checkpoint_open((struct checkpoint **)state, fixture("hybrid-1bit-Q1_0.gguf").text, true,
                           NULL);
}

static int close_hybrid(void **state)
{
    checkpoint_close(*state);
    return 0;
}

/* Layers 3 and 7 attend, with two KV heads of 256. The others have six recurrent heads of 128. */
static void test_each_layer_is_counted_where_it_runs(void **state)
{
    const size_t kv = sizeof(uint16_t[2][2][256]), recurrent = sizeof(float[6 * 128 + 3 * 10][128]);
    for (size_t n = 0; n <= LAYERS; n++) {
        const struct memory_plan plan = memory_plan_of(*state, &(struct trit_model_options){0}, n);
        const struct footprint *host = &plan.on[MEMORY_HOST], *gpu = &plan.on[MEMORY_GPU];
        const size_t attentions = ceil_div(n, 4);
        assert_int_equal(gpu->per_token, attentions * kv);
        assert_int_equal(host->per_token, (2 - attentions) * kv);
        assert_int_equal(gpu->state, (n - attentions) * recurrent);
        assert_int_equal(memory_plan_sequence(&plan, 65), 6 * recurrent + kv * 2 * 2 * KV_PAGE);
        assert_int_equal(gpu->weights > 0, n > 0);
        assert_int_equal(host->weights > 0, n < LAYERS);
    }
}

static size_t place(const struct checkpoint *c, struct trit_model_options options, uint64_t mib)
{
    options.context = (size_t)1 << 20; /* at which an attention layer's KV takes 2 GiB */
    const struct gpu_memory gpu = {mib * MIB, .named = options.device != NULL};
    return memory_plan_place(c, &options, &gpu).gpu_layers;
}

static void test_the_gpu_gets_the_layers_that_fit(void **state)
{
    const struct trit_model_options any = {0}, named = {.device = "cuda"};
    assert_int_equal(place(*state, any, 5000), LAYERS);
    assert_int_equal(place(*state, any, 4000), 4);
    assert_int_equal(place(*state, any, 2000), 0);
    assert_int_equal(place(*state, any, 0), 0);
    assert_int_equal(place(*state, named, 4000), 4);
    assert_int_equal(place(*state, (struct trit_model_options){.key_type = TRIT_KV_Q4_0}, 4000),
                     LAYERS);

    /* A number of layers is the most that "auto" takes, and what a named GPU must hold. */
    assert_int_equal(place(*state, (struct trit_model_options){.gpu_layers = 3}, 5000), 3);
    assert_int_equal(place(*state, (struct trit_model_options){.gpu_layers = 99}, 4000), 4);
    const struct trit_model_options fixed = {
        .device = "cuda", .context = 1 << 20, .gpu_layers = 99};
    assert_int_equal(place(*state, fixed, 4000), LAYERS);
    assert_true(memory_plan_needs(*state, &fixed).bytes > (uint64_t)4096 * MIB);
}

/* This DFlash2 has one layer with a window and one without. */
static void test_a_sequence_takes_what_was_planned(void **state)
{
    enum { LENGTH = 40 * KV_PAGE, STEP = 7 };
    const struct test_path file = fixture("hybrid-1bit-dflash2.gguf");
    struct model *m = NULL;
    struct drafter *d = NULL;
    struct sequence s = {0};
    check(model_load(
        &m, *state,
        &(struct trit_model_options){.device = "cpu", .threads = 1, .drafter = file.text}, &err));
    check(drafter_open(&d, m, file.text, TRIT_SPEC_AUTO, &err));
    if (!m || !d)
        abort();
    const struct footprint *f = &m->plan.on[MEMORY_HOST];
    assert_int_equal(f->weights - f->drafter, m->checkpoint->memory_bytes);
    for (; s.length + STEP <= LENGTH; s.length += STEP) {
        check(sequence_reserve(m, &s, STEP, &err));
        check(sequence_draft_reserve(m, &s, d, STEP, &err));
        const uint64_t planned = footprint_sequence(f, s.length + STEP);
        assert_in_range(m->pool.bytes, planned - 2 * d->near_page_bytes, planned);
    }
    assert_true(d->near_page_bytes &&
                footprint_draft(f, LENGTH) < LENGTH / KV_PAGE * d->page_bytes * 5 / 4);
    sequence_free(m, &s);
    d->free(d);
    model_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_layer_is_counted_where_it_runs),
        cmocka_unit_test(test_the_gpu_gets_the_layers_that_fit),
        cmocka_unit_test(test_a_sequence_takes_what_was_planned),
    };
    return cmocka_run_group_tests(tests, open_hybrid, close_hybrid);
}
