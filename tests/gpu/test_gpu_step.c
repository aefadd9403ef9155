/* What one step of a model costs on a GPU, in dispatches, submissions and bytes read back. */
#include "drivers.h"
#include "model/support.h"

#include "model/layer.h"
#include "model/sequence.h"

enum { ROWS = 3 };

/* Of up to ROWS rows, the last `n_outputs` give logits. */
static struct gpu_facts cost_of_step(struct model *m, struct sequence *s, size_t n_rows,
                                     size_t n_outputs)
{
    const size_t vocabulary = m->checkpoint->hp.vocabulary;
    float *logits = malloc(ROWS * vocabulary * sizeof *logits);
    struct input_row inputs[ROWS];
    struct output outputs[ROWS];
    assert_non_null(logits);
    for (size_t i = 0; i < ROWS; i++) {
        inputs[i] = (struct input_row){(int32_t)i, text_place(s->length + i), NULL};
        outputs[i] = (struct output){i, logits + i * vocabulary, NULL};
    }
    const struct gpu_facts before = *gpu_facts(m->backend);
    check(sequence_reserve(m, s, n_rows, &err));
    const struct segment segment = sequence_segment(s, 0, n_rows);
    check(model_forward(
        m,
        &(struct pass){
            {&segment, 1, n_rows}, inputs, outputs + n_rows - n_outputs, n_outputs, NULL},
        &err));
    free(logits);
    const struct gpu_facts *after = gpu_facts(m->backend);
    return (struct gpu_facts){.dispatches = after->dispatches - before.dispatches,
                              .submissions = after->submissions - before.submissions,
                              .downloaded = after->downloaded - before.downloaded};
}

struct rig {
    struct checkpoint *c;
    struct model *m;
    struct sequence s;
};

/* The model is built like the ternary 27B. TRIT_TEST_MODEL names another to count. */
static struct rig open_rig(void)
{
    const char *other = getenv("TRIT_TEST_MODEL");
    struct rig r = {0};
    check(
        checkpoint_open(&r.c, other ? other : fixture("rotated-v1-PTQ1_0.gguf").text, true, &err));
    check(model_load(&r.m, r.c,
                     &(struct trit_model_options){.device = test_device(),
                                                  .key_type = TRIT_KV_Q4_0,
                                                  .value_type = TRIT_KV_Q4_0},
                     &err));
    if (!r.c || !r.m)
        abort();
    /* Counting needs no result, and without a GPU a model of 64 layers would take long. */
    skip_kernels(r.m->backend);
    return r;
}

static void close_rig(struct rig *r)
{
    sequence_free(r->m, &r->s);
    model_free(r->m);
    checkpoint_close(r->c);
}

static void test_a_step_is_one_submission_of_few_dispatches(void **state)
{
    (void)state;
    static const size_t depths[] = {0, SPAN, 262143};
    struct rig r = open_rig();
    const struct hparams *hp = &r.c->hp;
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        check(sequence_reserve(r.m, &r.s, depths[i] - r.s.length, &err)); /* zeros will do */
        r.s.length = depths[i];
        const struct gpu_facts cost = cost_of_step(r.m, &r.s, 1, 1);
        print_message("%zu layers at position %zu: %zu dispatches\n", hp->layers, r.s.length,
                      (size_t)cost.dispatches);
        if (depths[i] <= SPAN) /* deep attention is long work, which may be cut */
            assert_int_equal(cost.submissions, 1);
        /* A driver may fold many spans in a dispatch of their own, before it merges them. */
        const size_t merged = gpu_of(r.m->backend)->tiles.merge_spans;
        const bool folds = merged && depths[i] >= merged * SPAN;
        /* A driver that splits the delta rule in three also prepares the next product there. */
        const bool splits = gpu_of(r.m->backend)->tiles.delta_columns;
        const size_t attentions = hparams_attention_layers(hp);
        assert_in_range(cost.dispatches, 1,
                        (9 + splits) * (hp->layers - attentions) + (10 + folds) * attentions + 3);
    }
    close_rig(&r);
}

static void test_only_the_logits_that_are_asked_for_come_back(void **state)
{
    (void)state;
    struct rig r = open_rig();
    const struct rows logits = r.m->stages[STAGE_MAIN].a.logits;
    for (size_t n = 0; n <= ROWS; n++) {
        const struct gpu_facts cost = cost_of_step(r.m, &r.s, ROWS, n);
        assert_int_equal(cost.submissions, 1);
        assert_int_equal(cost.downloaded,
                         n ? ((n - 1) * logits.stride + r.c->hp.vocabulary) * sizeof(float) : 0);
    }
    close_rig(&r);
}

/* The products come to four times the work of a submission, and nothing waits for a result. */
static void test_long_work_is_cut_into_submissions(void **state)
{
    (void)state;
    struct rig r = open_rig();
    struct backend *b = r.m->backend;
    const struct wiring io = {.in = r.m->stages[STAGE_MAIN].a.x,
                              .out = r.m->stages[STAGE_MAIN].a.hidden};
    const uint64_t before = gpu_facts(b)->submissions,
                   each = r.m->batch * io.in.width * io.out.width;
    const uint64_t most = 16 * each;
    for (uint64_t work = 0; work < 4 * most; work += each) {
        gpu_of(b)->most_work = (double)most; /* a driver may move it after each submission */
        multiply_rows(b, &r.m->layers[0][ROLE_UP], io, 0, r.m->batch);
    }
    assert_in_range(gpu_facts(b)->submissions - before, 3, 4);
    close_rig(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_step_is_one_submission_of_few_dispatches),
        cmocka_unit_test(test_only_the_logits_that_are_asked_for_come_back),
        cmocka_unit_test(test_long_work_is_cut_into_submissions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
