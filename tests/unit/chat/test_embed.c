/* Embeddings against transformers, and that neither company nor batch size changes their bits. */
#include "unit.h"

#include <stdio.h>

#include "base/file.h"
#include "trit.h"

enum { WIDTH = 256, CONTEXT = 120, MANY = 150 };

static struct trit_model *open_model(const char *file, size_t batch)
{
    char path[1024];
    struct trit_error err;
    struct trit_model *model = NULL;
    const struct trit_model_options options = {
        .context = CONTEXT, .batch = batch, .parallel = 1, .device = test_device()};
    snprintf(path, sizeof path, "%s/%s", getenv("TRIT_FIXTURES"), file);
    if (trit_model_open(&model, path, &options, &err))
        fail_msg("%s", err.message);
    assert_int_equal(trit_model_info(model)->embedding, WIDTH);
    return model;
}

static void embed(struct trit_model *model, struct trit_embed_request request, float *out)
{
    struct trit_error err;
    if (trit_embed(model, &request, out, &err))
        fail_msg("%s", err.message);
}

/* Both vectors have unit length, so this is also the error relative to that. */
static void assert_close(const float *vector, const json_t *expected)
{
    double squares = 0;
    assert_int_equal(json_array_size(expected), WIDTH);
    for (size_t i = 0; i < WIDTH; i++) {
        const double error = vector[i] - json_number_value(json_array_get(expected, i));
        squares += error * error;
    }
    if (!(squares < 0.05 * 0.05))
        fail_msg("the squared error is %g", squares);
}

static void test_vectors_match_transformers(void **state)
{
    (void)state;
    json_t *root = NULL, *expected;
    const char *file;
    assert_int_equal(file_read_json(TEST_DATA "/embeddings.json", &root, NULL), 0);
    const json_t *list = json_object_get(root, "texts");
    const char *texts[] = {json_string_value(json_array_get(list, 0)),
                           json_string_value(json_array_get(list, 1))};
    json_object_foreach (json_object_get(root, "models"), file, expected) {
        struct trit_model *model = open_model(file, 0);
        for (enum trit_pooling p = TRIT_POOL_DEFAULT; p <= TRIT_POOL_MEAN; p++) {
            float out[2][WIDTH];
            const json_t *vectors =
                json_object_get(expected, p == TRIT_POOL_MEAN ? "mean" : "last");
            embed(model, (struct trit_embed_request){.texts = texts, .n_texts = 2, .pooling = p},
                  *out);
            assert_close(out[0], json_array_get(vectors, 0));
            assert_close(out[1], json_array_get(vectors, 1));
        }
        trit_model_close(model);
    }
    json_decref(root);
}

static void test_company_changes_no_bit(void **state)
{
    (void)state;
    static float together[MANY][WIDTH];
    char storage[MANY][48];
    const char *texts[MANY];
    for (size_t i = 0; i < MANY; i++) {
        snprintf(storage[i], sizeof *storage, "%*zu", i % 50 ? 1 : 40, i);
        texts[i] = storage[i];
    }
    struct trit_model *wide = open_model("hybrid-1bit-Q1_0.gguf", 0);
    struct trit_model *narrow = open_model("hybrid-1bit-Q1_0.gguf", 7);
    struct trit_embed_request request = {
        .texts = texts, .n_texts = MANY, .pooling = TRIT_POOL_MEAN};
    embed(wide, request, *together);
    for (size_t i = 0; i < MANY; i += 25) {
        float alone[WIDTH];
        request.texts = &texts[i];
        request.n_texts = 1;
        embed(narrow, request, alone);
        assert_memory_equal(alone, together[i], sizeof alone);
    }
    trit_model_close(wide);
    trit_model_close(narrow);
}

static bool refuse(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return false;
}

static void test_long_texts_are_cut_only_on_request(void **state)
{
    (void)state;
    char text[CONTEXT + 2] = {0};
    float cut[2][WIDTH], whole[2][WIDTH];
    struct trit_error err;
    struct trit_model *model = open_model("llama-mixed.gguf", 0);
    const char *texts[] = {"short", memset(text, '7', CONTEXT + 1)};
    struct trit_embed_request request = {.texts = texts, .n_texts = 2};
    assert_int_equal(trit_embed(model, &request, *cut, &err), TRIT_E_CONTEXT);
    assert_string_equal(err.message, "text 1: it has 121 tokens, but the context holds only 120");
    request.truncate = true;
    embed(model, request, *cut);
    text[CONTEXT] = 0;
    request.truncate = false;
    embed(model, request, *whole);
    assert_memory_equal(cut, whole, sizeof cut);

    request.progress.report = refuse;
    assert_int_equal(trit_embed(model, &request, *cut, &err), TRIT_E_CANCELLED);
    texts[0] = "";
    assert_int_equal(trit_embed(model, &request, *cut, &err), TRIT_E_ARGUMENT);
    trit_model_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_vectors_match_transformers),
        cmocka_unit_test(test_company_changes_no_bit),
        cmocka_unit_test(test_long_texts_are_cut_only_on_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
