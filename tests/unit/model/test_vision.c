/* The vision tower, and the text that follows its rows, against transformers. The models and the
 * references are those of tests/data/vision/README.md. */
#include "support.h"

#include "model/sequence.h"
#include "model/vision/vision.h"

enum { EMBD = 256, VOCABULARY = 293, PAD = 288, MAX_ROWS = 256 };

/* The cosine of each row. */
static const double INT8_COSINE = 0.999, FLOAT_COSINE = 0.999999;

static const struct picture {
    const char *name;
    size_t width, height;
} FIRST = {"first", 320, 224}, SECOND = {"second", 192, 384}, LARGE = {"large", 480, 352};

static void *read_whole(struct test_path path, size_t size)
{
    struct file file = {0};
    void *data = size ? malloc(size) : NULL;
    assert_non_null(data);
    check(file_open(&file, path.text, &err));
    assert_int_equal(file.size, size);
    check(file_read_at(&file, 0, data, size, &err));
    file_close(&file);
    return data;
}

static float *reference(const char *name, const char *suffix, size_t count)
{
    struct test_path path;
    snprintf(path.text, sizeof path.text, "%s/vision/%s%s", TEST_DATA, name, suffix);
    return read_whole(path, count * sizeof(float));
}

struct loaded {
    struct checkpoint *checkpoint;
    struct model *model;
    struct tower *tower;
};

static struct loaded load(const char *model, const char *mmproj, struct trit_model_options options)
{
    struct loaded l = {0};
    options.device = test_device();
    const struct test_path path = fixture("vision/%s", mmproj ? mmproj : "");
    check(checkpoint_open(&l.checkpoint, fixture("vision/%s", model).text, !options.no_quantize,
                          &err));
    check(model_load(&l.model, l.checkpoint, &options, &err));
    check(tower_new(&l.tower, l.model, mmproj ? path.text : NULL, !options.no_quantize, &err));
    while (!tower_loaded(l.tower))
        check(tower_load_step(l.tower, &err));
    return l;
}

static void unload(struct loaded l)
{
    tower_free(l.tower);
    model_free(l.model);
    checkpoint_close(l.checkpoint);
}

static size_t tokens_of(struct picture p)
{
    return p.width / VISION_UNIT * (p.height / VISION_UNIT);
}

static struct trit_image pixels_of(struct picture p)
{
    return (struct trit_image){read_whole(fixture("vision/%s.rgb", p.name), 3 * p.width * p.height),
                               p.width, p.height, 0};
}

static struct encoding *encode(struct tower *tower, struct picture p)
{
    const struct trit_image image = pixels_of(p);
    struct encoding *e = NULL;
    check(encoding_new(&e, tower, &image, &err));
    while (!encoding_done(e))
        check(encoding_step(e, &err));
    free((void *)image.rgb);
    return e;
}

static double dot(const float *a, const float *b, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void expect_rows(const struct encoding *e, struct picture p, double least)
{
    float *expected = reference(p.name, ".embeddings", tokens_of(p) * EMBD);
    double worst = 1;
    for (size_t i = 0; i < tokens_of(p); i++) {
        const float *a = encoding_rows(e) + i * EMBD, *b = expected + i * EMBD;
        worst = fmin(worst, dot(a, b, EMBD) / sqrt(dot(a, a, EMBD) * dot(b, b, EMBD)));
        assert_true(fabs(sqrt(dot(a, a, EMBD) / dot(b, b, EMBD)) - 1) < 0.01);
    }
    print_message("%s: least cosine %.8f\n", p.name, worst);
    assert_true(worst >= least);
    free(expected);
}

struct prompt {
    struct input_row rows[MAX_ROWS];
    size_t count;
};

/* With `flat`, an image's tokens stand in a line, which is wrong. */
static void lay_out(struct prompt *prompt, struct encoding *const *encodings, bool flat)
{
    const struct picture *const pictures[] = {&FIRST, &SECOND};
    struct bytes text = {0};
    check(file_read_text(fixture("vision/tokens").text, 4096, &text, &err));
    uint32_t p = 0;
    size_t image = 0;
    for (char *at = text.data; *at; at += *at == ',') {
        const int32_t token = (int32_t)strtol(at, &at, 10);
        if (token != PAD || image == COUNT_OF(pictures)) {
            prompt->rows[prompt->count++] = (struct input_row){token, text_place(p++), NULL};
            continue;
        }
        const uint32_t nx = pictures[image]->width / VISION_UNIT;
        const uint32_t ny = pictures[image]->height / VISION_UNIT;
        for (uint32_t i = 0; i < nx * ny; i++)
            prompt->rows[prompt->count++] = (struct input_row){
                PAD, flat ? text_place(p) : (struct place){p, p + i / nx, p + i % nx},
                encoding_rows(encodings[image]) + (size_t)i * EMBD};
        p += nx > ny ? nx : ny;
        image++;
    }
    bytes_free(&text);
}

/* The largest error of a text token's logits. */
static double logit_error(struct model *m, struct encoding *const *encodings, bool flat)
{
    static float logits[MAX_ROWS][VOCABULARY];
    struct prompt prompt = {0};
    struct output outputs[MAX_ROWS];
    size_t n = 0;
    lay_out(&prompt, encodings, flat);
    for (size_t i = 0; i < prompt.count; i++)
        if (prompt.rows[i].token != PAD) {
            outputs[n] = (struct output){i, logits[n], NULL};
            n++;
        }
    struct sequence s = {0};
    check(sequence_reserve(m, &s, prompt.count, &err));
    const struct segment segment = sequence_segment(&s, 0, prompt.count);
    const struct pass pass = {{&segment, 1, prompt.count}, prompt.rows, outputs, .n_outputs = n};
    check(model_forward(m, &pass, &err));
    sequence_free(m, &s);

    float *expected = reference("even", ".logits", n * VOCABULARY);
    double worst = 0;
    for (size_t i = 0; i < n; i++) {
        const float *a = logits[i], *b = expected + i * VOCABULARY;
        const double size = dot(b, b, VOCABULARY);
        const double error = fabs(dot(a, a, VOCABULARY) - 2 * dot(a, b, VOCABULARY) + size) / size;
        assert_true(isfinite(error));
        worst = fmax(worst, sqrt(error));
    }
    print_message("logits%s: largest error %.5f\n", flat ? " without y and x" : "", worst);
    free(expected);
    return worst;
}

static void expect_reference(const char *model, const char *mmproj, bool floats, double cosine,
                             double bound)
{
    struct loaded l =
        load(model, mmproj, (struct trit_model_options){.batch = MAX_ROWS, .no_quantize = floats});
    struct encoding *encodings[] = {encode(l.tower, FIRST), encode(l.tower, SECOND)};
    expect_rows(encodings[0], FIRST, cosine);
    expect_rows(encodings[1], SECOND, cosine);
    assert_true(logit_error(l.model, encodings, false) < bound);
    if (bound == FLOAT_BOUND)
        assert_true(logit_error(l.model, encodings, true) > 5 * FLOAT_BOUND);
    encoding_free(encodings[0]);
    encoding_free(encodings[1]);
    unload(l);
}

static void folders_match_transformers(void **state)
{
    (void)state;
    expect_reference("hf", NULL, true, FLOAT_COSINE, FLOAT_BOUND);
    expect_reference("hf", NULL, false, INT8_COSINE, INT8_BOUND);
    expect_reference("mlx", NULL, true, FLOAT_COSINE, INT8_BOUND);
}

static void converted_files_match_transformers(void **state)
{
    (void)state;
    expect_reference("hf", "mmproj-F16.gguf", true, FLOAT_COSINE, FLOAT_BOUND);
    expect_reference("model-PQ2_0.gguf", "mmproj-BF16.gguf", true, FLOAT_COSINE, INT8_BOUND);
    expect_reference("model-PQ2_0.gguf", "mmproj-BF16.gguf", false, INT8_COSINE, INT8_BOUND);
    expect_reference("model-PQ2_0.gguf", "mmproj-Q8_0.gguf", false, INT8_COSINE, INT8_BOUND);
}

/* Short enough for a software GPU. */
static void a_small_tower_matches_transformers(void **state)
{
    (void)state;
    struct loaded l = load("model-PQ2_0.gguf", "mmproj-Q8_0.gguf", (struct trit_model_options){0});
    struct encoding *e = encode(l.tower, FIRST);
    expect_rows(e, FIRST, INT8_COSINE);
    encoding_free(e);
    unload(l);
}

static void heads_of_72_match_transformers(void **state)
{
    (void)state;
    for (int floats = 0; floats < 2; floats++) {
        struct loaded l = load("wide", NULL, (struct trit_model_options){.no_quantize = floats});
        struct encoding *e = encode(l.tower, LARGE);
        expect_rows(e, LARGE, floats ? FLOAT_COSINE : INT8_COSINE);
        encoding_free(e);
        unload(l);
    }
}

static void run_a_token(struct model *m)
{
    struct sequence s = {0};
    check(sequence_reserve(m, &s, 1, &err));
    const struct segment segment = sequence_segment(&s, 0, 1);
    const struct pass pass = {{&segment, 1, 1}, .inputs = &(struct input_row){.token = 7}};
    check(model_forward(m, &pass, &err));
    sequence_free(m, &s);
}

static void rows_do_not_depend_on_threads_or_other_work(void **state)
{
    (void)state;
    struct loaded one = load("hf", NULL, (struct trit_model_options){.threads = 1});
    struct loaded two = load("hf", NULL, (struct trit_model_options){.threads = 2});
    struct encoding *alone = encode(one.tower, FIRST), *mixed = NULL, *abandoned = NULL;
    const struct trit_image first = pixels_of(FIRST), second = pixels_of(SECOND);
    check(encoding_new(&mixed, two.tower, &first, &err));
    check(encoding_new(&abandoned, two.tower, &second, &err));
    for (size_t i = 0; !encoding_done(mixed); i++) {
        check(encoding_step(mixed, &err));
        run_a_token(two.model);
        if (i % 2)
            check(encoding_step(abandoned, &err));
    }
    assert_false(encoding_done(abandoned));
    assert_memory_equal(encoding_rows(mixed), encoding_rows(alone),
                        tokens_of(FIRST) * EMBD * sizeof(float));
    encoding_free(alone);
    encoding_free(mixed);
    encoding_free(abandoned);
    free((void *)first.rgb);
    free((void *)second.rgb);
    unload(one);
    unload(two);
}

static void sizes_must_be_whole_tokens(void **state)
{
    (void)state;
    static const uint8_t black[3 * VISION_UNIT * VISION_UNIT];
    static const size_t wrong[][2] = {{0, 32}, {32, 0}, {48, 32}, {32, 33}, {4096, 4128}};
    struct loaded l = load("hf", NULL, (struct trit_model_options){0});
    struct encoding *e = NULL;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        const struct trit_image image = {black, wrong[i][0], wrong[i][1], 0};
        assert_int_equal(encoding_new(&e, l.tower, &image, NULL), TRIT_E_ARGUMENT);
    }
    check(
        encoding_new(&e, l.tower, &(struct trit_image){black, VISION_UNIT, VISION_UNIT, 0}, &err));
    while (!encoding_done(e))
        check(encoding_step(e, &err));
    assert_true(dot(encoding_rows(e), encoding_rows(e), EMBD) > 0);
    encoding_free(e);
    unload(l);
}

static int probe(struct vision_info *info, const char *model, const char *mmproj,
                 struct trit_error *why)
{
    struct checkpoint *c = NULL;
    const struct test_path path = fixture("vision/%s", mmproj ? mmproj : "");
    check(checkpoint_open(&c, fixture("vision/%s", model).text, true, &err));
    int rc = vision_probe(info, c, mmproj ? path.text : NULL, true, why);
    checkpoint_close(c);
    return rc;
}

static void probing_gives_limits_and_sizes(void **state)
{
    (void)state;
    struct vision_info folder = {0}, file = {0};
    check(probe(&folder, "hf", NULL, &err));
    check(probe(&file, "model-PQ2_0.gguf", "mmproj-Q8_0.gguf", &err));
    assert_int_equal(folder.min_pixels, 65536);
    assert_int_equal(folder.max_pixels, 16777216);
    assert_int_equal(file.min_pixels + file.max_pixels, 0);

    struct file mmproj = {0};
    check(file_open(&mmproj, fixture("vision/mmproj-Q8_0.gguf").text, &err));
    assert_in_range(file.memory_bytes, mmproj.size * 9 / 10, mmproj.size * 3 / 2);
    file_close(&mmproj);
}

static void probing_says_why_not(void **state)
{
    (void)state;
    static const struct {
        const char *model, *mmproj, *words;
    } cases[] = {
        {"model-PQ2_0.gguf", NULL, "no vision tower came with this model"},
        {"../hybrid-1bit-hf", NULL, "no vision tower came with this model"},
        {"../dense-1bit-Q1_0.gguf", NULL, "takes text only"},
        {"../dense-1bit-Q1_0.gguf", "mmproj-F16.gguf", "a qwen3 model cannot take images"},
        {"../rotated-v1-PQ2_0.gguf", "mmproj-F16.gguf", "of width 256, not 512"},
        {"model-PQ2_0.gguf", "model-PQ2_0.gguf", "not a vision tower"},
        {"model-PQ2_0.gguf", "absent.gguf", "absent.gguf: no such file"},
        {"model-PQ2_0.gguf", "bad-projector.gguf", "unsupported projector \"qwen2vl_merger\""},
        {"model-PQ2_0.gguf", "bad-deepstack.gguf", "deepstack layers"},
        {"model-PQ2_0.gguf", "bad-patch.gguf", "other patches"},
        {"model-PQ2_0.gguf", "bad-heads.gguf", "of width 96 with 5 heads"},
        {"model-PQ2_0.gguf", "bad-shape.gguf", "v.blk.0.ffn_up.weight is 112 x 96, but"},
        {"model-PQ2_0.gguf", "bad-missing.gguf", "v.blk.2.ln1.weight is missing"},
        {"model-PQ2_0.gguf", "bad-stray.gguf", "v.blk.1.attn_out.bias has no part"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct trit_error err = {0};
        assert_true(probe(&(struct vision_info){0}, cases[i].model, cases[i].mmproj, &err) < 0);
        if (!strstr(err.message, cases[i].words))
            fail_msg("\"%s\" lacks \"%s\"", err.message, cases[i].words);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folders_match_transformers),
        cmocka_unit_test(converted_files_match_transformers),
        cmocka_unit_test(a_small_tower_matches_transformers),
        cmocka_unit_test(heads_of_72_match_transformers),
        cmocka_unit_test(rows_do_not_depend_on_threads_or_other_work),
        cmocka_unit_test(sizes_must_be_whole_tokens),
        cmocka_unit_test(probing_gives_limits_and_sizes),
        cmocka_unit_test(probing_says_why_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
