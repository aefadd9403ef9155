/* What one step of a model costs on a GPU, in dispatches, submissions and bytes read back. */
#include "drivers.h"
#include "model/support.h"

#include "model/draft/draft.h"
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
            {&segment, 1, n_rows}, inputs, outputs + n_rows - n_outputs, .n_outputs = n_outputs},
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

static void test_a_selection_comes_back_with_the_pass(void **state)
{
    (void)state;
    enum { K = 40 };
    struct rig r = open_rig();
    struct ranked top[ROWS][K];
    struct selection selections[ROWS];
    struct input_row inputs[ROWS] = {0};
    struct output outputs[ROWS];
    float values[ROWS];
    for (size_t i = 0; i < ROWS; i++) {
        selections[i] = (struct selection){top[i], K, &inputs[i].token, &values[i], 1};
        outputs[i] = (struct output){i, .selection = &selections[i]};
    }
    const struct gpu_facts *facts = gpu_facts(r.m->backend), before = *facts;
    check(sequence_reserve(r.m, &r.s, ROWS, &err));
    const struct segment segment = sequence_segment(&r.s, 0, ROWS);
    check(model_forward(
        r.m, &(struct pass){{&segment, 1, ROWS}, inputs, outputs, .n_outputs = ROWS}, &err));
    assert_int_equal(facts->submissions - before.submissions, 1);
    assert_int_equal(facts->downloaded - before.downloaded, sizeof top + sizeof values);
    assert_null(model_logits(r.m, 0));
    close_rig(&r);
}

/* Returns the waits of a round for ROWS sequences, from the end of a pass to the last draft. */
static uint64_t waits_of_round(struct model *m, struct drafter *d, size_t n_drafts)
{
    struct sequence s[ROWS] = {0};
    struct segment segments[ROWS];
    struct draft_memory memories[ROWS];
    struct draft_request requests[ROWS];
    const struct input_row inputs[ROWS] = {0};
    int32_t tokens[2] = {0}, drafts[ROWS][MAX_TENTATIVE];
    for (size_t i = 0; i < ROWS; i++) {
        check(sequence_reserve(m, &s[i], 1, &err));
        check(sequence_draft_reserve(m, &s[i], d, 1 + d->scratch_rows, &err));
        segments[i] = sequence_segment(&s[i], i, 1);
        memories[i] = sequence_draft_memory(&s[i], i, 1);
        s[i].length = 1;
        requests[i] =
            (struct draft_request){tokens,        2,
                                   text_place(1), sequence_draft_memory(&s[i], 0, d->scratch_rows),
                                   n_drafts,      .drafts = drafts[i]};
    }
    check(model_forward(m, &(struct pass){{segments, ROWS, ROWS}, inputs, .observer = d->observer},
                        &err));
    gpu_of(m->backend)->most_work = INFINITY; /* so that only a result ends a submission */
    const uint64_t before = gpu_facts(m->backend)->submissions;
    check(d->ingest(d, inputs, memories, ROWS, &err));
    check(d->propose(d, requests, ROWS, &err));
    const uint64_t waits = gpu_facts(m->backend)->submissions - before;
    for (size_t i = 0; i < ROWS; i++)
        sequence_free(m, &s[i]);
    return waits;
}

static void test_a_round_of_drafts_waits_once_for_each_and_once_more(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"mtp-F16.gguf", NULL},
        {"dense-ternary-PQ2_0.gguf", "dense-ternary-dspark.gguf"},
        {"dense-ternary-PQ2_0.gguf", "dense-ternary-dflash.gguf"},
        {"rotated-v2-PQ2_0.gguf", "rotated-v2-dflash2.gguf"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct rig r = {0};
        struct drafter *d = NULL;
        check(checkpoint_open(&r.c, fixture("%s", pairs[i][0]).text, true, &err));
        check(model_load(&r.m, r.c, &(struct trit_model_options){.device = test_device()}, &err));
        check(drafter_open(&d, r.m, pairs[i][1] ? fixture("%s", pairs[i][1]).text : NULL,
                           TRIT_SPEC_AUTO, &err));
        if (!r.m || !d)
            abort();
        assert_in_range(waits_of_round(r.m, d, 2), 1, 3);
        d->free(d);
        close_rig(&r);
    }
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
        cmocka_unit_test(test_a_selection_comes_back_with_the_pass),
        cmocka_unit_test(test_a_round_of_drafts_waits_once_for_each_and_once_more),
        cmocka_unit_test(test_long_work_is_cut_into_submissions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
