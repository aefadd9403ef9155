/* Embeddings against transformers, and that neither company nor batch size changes their bits. */
#include "unit.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "engine/engine.h"
#include "engine/request.h"
#include "engine/scratch.h"
#include "model/model.h"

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

/* Runs one pass of a held engine, and lets it go on with memory for only one text. */
static bool squeeze(void *user, uint64_t done, uint64_t total)
{
    struct trit_model *model = user;
    (void)total;
    if (done || engine_stats(model).set_aside)
        return true;
    engine_step(model);
    engine_limit_memory(model, memory_plan_sequence(&engine_weights(model)->plan, CONTEXT));
    engine_step(model);
    engine_hold(model, false);
    return true;
}

/* The third pass takes the shorter text first, and the younger is the one to be set aside. */
static void test_a_text_that_is_set_aside_changes_no_bit(void **state)
{
    (void)state;
    char text[CONTEXT] = {0};
    const char *texts[] = {memset(text, '7', CONTEXT - 1), text + 20};
    float alone[2][WIDTH], cramped[2][WIDTH];
    struct trit_model *model = open_model("hybrid-1bit-Q1_0.gguf", CONTEXT / 2);
    struct trit_embed_request one = {.texts = texts, .n_texts = 1, .pooling = TRIT_POOL_MEAN};
    struct trit_embed_request both = one;
    both.n_texts = 2;
    both.progress = (struct trit_progress){squeeze, model};
    embed(model, one, alone[0]);
    engine_hold(model, true);
    embed(model, both, *cramped);
    assert_true(engine_stats(model).rows > 2 * strlen(texts[0]) + strlen(texts[1]));
    one.texts++;
    embed(model, one, alone[1]);
    assert_memory_equal(alone, cramped, sizeof alone);
    trit_model_close(model);
}

/* Gives up after a minute, since the engine reports ten times a second. */
static bool is_patient(void *polls, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return ++*(size_t *)polls < 600;
}

/* Nobody reads the reply, as when its stream's callback embeds a text, so it pauses. */
static void test_a_reply_that_keeps_the_only_place_holds_up_no_text(void **state)
{
    (void)state;
    const char *text = "one";
    float alone[WIDTH], beside[WIDTH];
    size_t polls = 0;
    struct trit_model *model = open_model("mtp-rotated.gguf", 0);
    struct trit_embed_request request = {.texts = &text, .n_texts = 1};
    embed(model, request, alone);
    request.progress = (struct trit_progress){is_patient, &polls};

    struct engine_request *reply = NULL;
    struct engine_submission submission = engine_submission_defaults();
    submission.prompt = (struct trit_prompt){.tokens = (const int32_t[]){1, 2}, .count = 2};
    submission.options.ignore_eos = true;
    submission.n_choices = 8;
    engine_hold(model, true);
    assert_int_equal(engine_submit(&reply, model, &submission, NULL), 0);
    while (engine_step(model))
        continue;
    assert_int_equal(engine_stats(model).running, 1);
    engine_hold(model, false);
    embed(model, request, beside);
    assert_memory_equal(alone, beside, sizeof alone);
    engine_request_free(reply);
    trit_model_close(model);
}

/* The folder is made of links to a fixture's files. */
static void test_a_folder_names_its_pooling(void **state)
{
    (void)state;
    static const struct {
        const char *config;
        enum trit_pooling means;
    } cases[] = {
        {"{\"pooling_mode\": \"mean\", \"include_prompt\": true}", TRIT_POOL_MEAN},
        {"{\"pooling_mode\": \"lasttoken\"}", TRIT_POOL_LAST},
        {"{\"pooling_mode_mean_tokens\": true, \"pooling_mode_lasttoken\": false}", TRIT_POOL_MEAN},
        {"{\"pooling_mode_cls_token\": true, \"pooling_mode_mean_tokens\": true}",
         TRIT_POOL_DEFAULT},
        {"{\"pooling_mode\": \"cls\"}", TRIT_POOL_DEFAULT},
    };
    const struct scratch folder = scratch_new();
    char path[1024];
    glob_t files;
    snprintf(path, sizeof path, "%s/llama-hf/*", getenv("TRIT_FIXTURES"));
    assert_int_equal(glob(path, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        char *target = realpath(files.gl_pathv[i], NULL);
        snprintf(path, sizeof path, "%s/%s", folder.path, path_base_name(files.gl_pathv[i]));
        assert_int_equal(symlink(target, path), 0);
        free(target);
    }
    globfree(&files);
    struct trit_model *model = NULL;
    assert_int_equal(
        trit_model_open(&model, folder.path, &(struct trit_model_options){.device = "cpu"}, NULL),
        0);
    snprintf(path, sizeof path, "%s/1_Pooling", folder.path);
    assert_int_equal(mkdir(path, 0700), 0);
    char *config = path_join(path, "config.json");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        float named[WIDTH], chosen[WIDTH];
        struct trit_embed_request request = {.texts = &cases[i].config, .n_texts = 1};
        FILE *file = fopen(config, "w");
        assert_true(file && fputs(cases[i].config, file) >= 0 && !fclose(file));
        assert_int_equal(trit_embed(model, &request, named, NULL),
                         cases[i].means ? 0 : TRIT_E_UNSUPPORTED);
        request.pooling = cases[i].means;
        if (!request.pooling)
            continue;
        embed(model, request, chosen);
        assert_memory_equal(named, chosen, sizeof named);
    }
    char *modules = path_join(folder.path, "modules.json");
    for (int dense = 0; dense <= 1; dense++) {
        float vector[WIDTH];
        const struct trit_embed_request request = {
            .texts = &cases[0].config, .n_texts = 1, .pooling = TRIT_POOL_LAST};
        FILE *file = fopen(modules, "w");
        assert_non_null(file);
        fprintf(file, "[{\"type\": \"sentence_transformers.models.%s\"}]",
                dense ? "Dense" : "Pooling");
        assert_int_equal(fclose(file), 0);
        assert_int_equal(trit_embed(model, &request, vector, NULL), dense ? TRIT_E_UNSUPPORTED : 0);
    }
    free(modules);
    trit_model_close(model);
    assert_true(!unlink(config) && !rmdir(path));
    free(config);
    scratch_free(&folder);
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
        cmocka_unit_test(test_a_text_that_is_set_aside_changes_no_bit),
        cmocka_unit_test(test_a_reply_that_keeps_the_only_place_holds_up_no_text),
        cmocka_unit_test(test_a_folder_names_its_pooling),
        cmocka_unit_test(test_long_texts_are_cut_only_on_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
