/* Measuring key means on a random-weight model. tests/e2e/test_kv_cache.py checks what they do. */
#include "unit.h"

#include <stdlib.h>

#include "engine/engine.h"
#include "engine/key_means.h"

/* Returns the result of measuring, after which the model must be as it was loaded. */
static int digest_means(struct digest *out, struct trit_model_options options,
                        struct trit_progress progress)
{
    const char *fixtures = getenv("TRIT_FIXTURES");
    if (!fixtures)
        fail_msg("set TRIT_FIXTURES to the output of tests/tools/fixtures.py");
    char *path = path_join(fixtures, "llama-mixed.gguf");
    struct checkpoint *checkpoint = NULL;
    struct tokenizer *tokenizer = NULL;
    struct model *m = NULL;
    if (checkpoint_open(&checkpoint, path, true, NULL) ||
        engine_read_tokenizer(&tokenizer, checkpoint, NULL) ||
        model_load(&m, checkpoint, &options, NULL))
        abort();
    const size_t page_bytes = m->page_bytes;
    options.progress = progress;
    const int rc = key_means_load(m, tokenizer, &options, NULL);
    assert_int_equal(m->kv.keys, options.key_type);
    assert_int_equal(m->page_bytes, page_bytes);
    assert_int_equal(m->pool.bytes, 0);
    assert_int_equal(key_means_digest(m, out, NULL), 0);
    model_free(m);
    tokenizer_free(tokenizer);
    checkpoint_close(checkpoint);
    free(path);
    return rc;
}

static void test_digest_follows_only_the_key_type(void **state)
{
    (void)state;
    static const struct trit_model_options options[] = {
        {.key_type = TRIT_KV_Q4_0, .threads = 2},
        {.key_type = TRIT_KV_Q4_0, .value_type = TRIT_KV_Q4_0, .threads = 1, .batch = 5},
        {.key_type = TRIT_KV_Q8_0, .threads = 1},
    };
    struct digest digests[COUNT_OF(options)];
    for (size_t i = 0; i < COUNT_OF(options); i++)
        assert_int_equal(digest_means(&digests[i], options[i], (struct trit_progress){0}), 0);
    assert_memory_equal(&digests[0], &digests[1], sizeof *digests);
    assert_memory_not_equal(&digests[0], &digests[2], sizeof *digests);
}

static bool stop_once_started(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    assert_true(done < total);
    return !done;
}

static void test_measuring_can_be_cancelled(void **state)
{
    (void)state;
    const struct trit_model_options options = {.key_type = TRIT_KV_Q4_0, .threads = 1};
    struct digest digest;
    assert_int_equal(
        digest_means(&digest, options, (struct trit_progress){stop_once_started, NULL}),
        TRIT_E_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_digest_follows_only_the_key_type),
        cmocka_unit_test(test_measuring_can_be_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
