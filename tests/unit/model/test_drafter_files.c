/* Which drafter a model gets, and which files are refused. */
#include "support.h"

#include "model/draft/draft.h"

#define DENSE "dense-1bit-Q1_0.gguf"
#define HYBRID "hybrid-1bit-Q1_0.gguf"

static struct checkpoint *open_target(const char *name)
{
    struct checkpoint *c = NULL;
    check(checkpoint_open(&c, fixture("%s", name).text, true, &err));
    return c;
}

static int probe(struct drafter_info *info, const char *target, const char *drafter,
                 enum trit_speculation wanted, struct trit_error *err)
{
    struct checkpoint *c = open_target(target);
    int rc = drafter_probe(info, c, drafter ? fixture("%s", drafter).text : NULL, wanted, err);
    checkpoint_close(c);
    return rc;
}

static void test_each_kind_is_found_and_measured(void **state)
{
    (void)state;
    static const struct {
        const char *target, *drafter, *name;
        enum trit_speculation wanted, got;
        size_t max_drafts, window;
    } cases[] = {
        {HYBRID, "hybrid-1bit-dspark.gguf", "DSpark", TRIT_SPEC_AUTO, TRIT_SPEC_DSPARK, 4, 4092},
        {HYBRID, "hybrid-1bit-dflash2.gguf", "DFlash2", TRIT_SPEC_DFLASH, TRIT_SPEC_DFLASH, 15, 0},
        {"dense-ternary-mlx", "dense-ternary-dflash.gguf", "DFlash", TRIT_SPEC_AUTO,
         TRIT_SPEC_DFLASH, 7, 0},
        {"rotated-v2-PQ2_0.gguf", "rotated-v2-dflash2.gguf", "DFlash2", TRIT_SPEC_AUTO,
         TRIT_SPEC_DFLASH, 5, 24},
        {"rotated-v2-PQ2_0.gguf", "rotated-v2-dflash2.gguf", "MTP", TRIT_SPEC_MTP, TRIT_SPEC_MTP, 8,
         0},
        {"mtp-hf", NULL, "MTP", TRIT_SPEC_AUTO, TRIT_SPEC_MTP, 8, 0},
        {"mtp-hf", NULL, NULL, TRIT_SPEC_NGRAM, TRIT_SPEC_OFF, 0, 0},
        {HYBRID, NULL, NULL, TRIT_SPEC_AUTO, TRIT_SPEC_OFF, 0, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct drafter_info info;
        struct trit_error err;
        if (probe(&info, cases[i].target, cases[i].drafter, cases[i].wanted, &err))
            fail_msg("%s", err.message);
        assert_int_equal(info.speculation, cases[i].got);
        assert_int_equal(info.max_drafts, cases[i].max_drafts);
        assert_int_equal(info.window, cases[i].window);
        assert_int_equal(info.memory_bytes > 0, cases[i].name != NULL);
        if (cases[i].name)
            assert_string_equal(info.name, cases[i].name);
    }
}

static void expect_refusal(const char *target, const char *drafter, enum trit_speculation wanted,
                           enum trit_status status, const char *reason)
{
    struct drafter_info info;
    struct trit_error err = {0};
    if (probe(&info, target, drafter, wanted, &err) != status || !strstr(err.message, reason))
        fail_msg("expected \"%s\", got status %d: %s", reason, err.status, err.message);
}

static void test_a_named_kind_must_be_there(void **state)
{
    (void)state;
    expect_refusal(HYBRID, NULL, TRIT_SPEC_MTP, TRIT_E_ARGUMENT, "no MTP head; take");
    expect_refusal(HYBRID, NULL, TRIT_SPEC_DSPARK, TRIT_E_ARGUMENT, "--model-draft");
    expect_refusal(HYBRID, "hybrid-1bit-dspark.gguf", TRIT_SPEC_DFLASH, TRIT_E_ARGUMENT,
                   "use --spec dspark");
    expect_refusal(HYBRID, "absent.gguf", TRIT_SPEC_AUTO, TRIT_E_NOT_FOUND, "absent.gguf");
    expect_refusal(HYBRID, DENSE, TRIT_SPEC_AUTO, TRIT_E_UNSUPPORTED,
                   "not a drafter: its architecture is qwen3");
}

static void test_a_drafter_for_another_model_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"dense-ternary-dspark.gguf", "another model: it is 384 wide, not 256"},
        {"refused/vocabulary.gguf", "another model: its vocabulary has 300 tokens, not 293"},
        {"refused/deep-tap.gguf", "another model: it reads the output of layer 3, and there are 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(DENSE, cases[i][0], TRIT_SPEC_AUTO, TRIT_E_ARGUMENT, cases[i][1]);
}

static void test_what_is_not_understood_is_refused(void **state)
{
    (void)state;
    static const struct {
        const char *file, *reason;
        enum trit_status status;
    } cases[] = {
        {"lilicorr", "LiliCorr", TRIT_E_UNSUPPORTED},
        {"rotation", "rotated weights", TRIT_E_UNSUPPORTED},
        {"gelu", "hidden_activation", TRIT_E_UNSUPPORTED},
        {"partial-rope", "partial RoPE", TRIT_E_UNSUPPORTED},
        {"scale", "attention.scale", TRIT_E_UNSUPPORTED},
        {"value-scale", "attention.value_scale", TRIT_E_UNSUPPORTED},
        {"rope-pattern", "attention.rope_pattern", TRIT_E_UNSUPPORTED},
        {"latent", "attention.kv_lora_rank", TRIT_E_UNSUPPORTED},
        {"hyper", "hyper_connection.count", TRIT_E_UNSUPPORTED},
        {"d2t", "of type I64", TRIT_E_FORMAT},
        {"d2t-twice", "token 0 twice", TRIT_E_FORMAT},
        {"d2t-outside", "token 293, which is outside", TRIT_E_FORMAT},
        {"d2t-negative", "token -1, which is outside", TRIT_E_FORMAT},
        {"d2t-headless", "output.weight is missing", TRIT_E_FORMAT},
        {"d2t-whole-head", "call for 20 x 256", TRIT_E_FORMAT},
        {"integers", "fc.weight has an unsupported type", TRIT_E_UNSUPPORTED},
        {"joint", "joint_proj.weight has no part", TRIT_E_UNSUPPORTED},
        {"bias", "blk.1.attn_k.bias has no part", TRIT_E_UNSUPPORTED},
        {"no-values", "blk.0.attn_v.weight is missing", TRIT_E_FORMAT},
        {"mask", "mask token 293", TRIT_E_FORMAT},
        {"block", "block_size cannot be 1", TRIT_E_FORMAT},
        {"group", "conv_group_size", TRIT_E_FORMAT},
        {"pattern", "sliding_window_pattern", TRIT_E_FORMAT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[64];
        snprintf(name, sizeof name, "refused/%s.gguf", cases[i].file);
        expect_refusal(DENSE, name, TRIT_SPEC_AUTO, cases[i].status, cases[i].reason);
    }
}

static void test_a_model_runs_without_its_damaged_mtp_head(void **state)
{
    (void)state;
    expect_refusal("refused/mtp.gguf", NULL, TRIT_SPEC_MTP, TRIT_E_FORMAT,
                   "blk.2.nextn.hnorm.weight is missing");
    struct checkpoint *c = open_target("refused/mtp.gguf");
    struct model *m = NULL;
    struct drafter *d = NULL;
    assert_int_equal(model_load(&m, c, &(struct trit_model_options){0}, NULL), 0);
    m->notice = NULL;
    assert_int_equal(drafter_open(&d, m, NULL, TRIT_SPEC_AUTO, NULL), 0);
    assert_null(d);
    assert_true(m->notice && strstr(m->notice, "MTP head cannot be used"));
    model_free(m);
    checkpoint_close(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_kind_is_found_and_measured),
        cmocka_unit_test(test_a_named_kind_must_be_there),
        cmocka_unit_test(test_a_drafter_for_another_model_is_refused),
        cmocka_unit_test(test_what_is_not_understood_is_refused),
        cmocka_unit_test(test_a_model_runs_without_its_damaged_mtp_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
