/* Every fixture against transformers, on every instruction set that this CPU has, and the promise
 * that a token's logits do not depend on how the work was cut. */
#include "support.h"

#include "compute/cpu/kernels.h"
#include "model/sequence.h"

enum { TOKENS = 100, VOCABULARY = 293, LONG = 1100 };

struct fixture {
    const char *name, *files[6];
};

static const struct fixture FIXTURES[] = {
    {"dense-1bit", {"Q1_0.gguf", "mlx"}},
    {"dense-ternary", {"PQ2_0.gguf", "Q2_0.gguf", "Q2_0_legacy.gguf", "PTQ1_0.gguf", "mlx"}},
    {"hybrid-1bit", {"Q1_0.gguf", "mlx"}},
    {"rotated-v1", {"PQ2_0.gguf", "Q2_0.gguf", "PTQ1_0.gguf", "mlx"}},
    {"rotated-v2", {"PQ2_0.gguf", "Q2_0.gguf", "PTQ1_0.gguf", "mlx"}},
    {"qwen2", {"mixed.gguf"}},
    {"llama", {"mixed.gguf"}},
};

struct loaded {
    struct checkpoint *checkpoint;
    struct model *model;
};

/* An emulated run keeps to the instruction set that is named. */
static const char *emulated_isa(void)
{
    return getenv("TRIT_TEST_ISA");
}

/* A run on another back end keeps to that, and counts as emulated. */
static const char *other_device(void)
{
    return getenv("TRIT_TEST_DEVICE");
}

static bool emulated(void)
{
    return emulated_isa() || other_device();
}

/* Sanitized runs, and emulated ones but for the full tests, keep to the first tokens and to the
 * packed files. */
static bool brief(void)
{
#ifdef __SANITIZE_ADDRESS__
    return true;
#else
    return emulated() && !getenv("TRIT_TEST_FULL");
#endif
}

static size_t tokens_to_run(void)
{
    return brief() || other_device() ? 8 : TOKENS;
}

static struct loaded load(const char *name, const char *file, struct trit_model_options options)
{
    struct loaded l = {0};
    options.device = test_device();
    check(checkpoint_open(&l.checkpoint, fixture("%s-%s", name, file).text, !options.no_quantize,
                          &err));
    check(model_load(&l.model, l.checkpoint, &options, &err));
    return l;
}

static void unload(struct loaded l)
{
    model_free(l.model);
    checkpoint_close(l.checkpoint);
}

static void read_tokens(const char *name, int32_t *tokens, size_t count)
{
    read_fixture_tokens(name, tokens, min_size(count, TOKENS));
    for (size_t i = TOKENS; i < count; i++)
        tokens[i] = tokens[i * 7 % TOKENS];
}

/* Runs the tokens as `n_sequences` copies in the same passes, each `chunk` + its number at a time,
 * and returns the logits of the last. */
static float *run(struct model *m, const int32_t *tokens, size_t count, size_t chunk,
                  size_t n_sequences)
{
    struct sequence sequences[3] = {0};
    float *logits = malloc(count * VOCABULARY * sizeof *logits);
    assert_non_null(logits);
    while (sequences[n_sequences - 1].length < count) {
        struct segment segments[3];
        struct output outputs[DEFAULT_BATCH];
        struct input_row rows[DEFAULT_BATCH];
        struct batch batch = {segments, n_sequences, 0};
        size_t n = 0;
        for (size_t i = 0; i < n_sequences; i++) {
            struct sequence *s = &sequences[i];
            n = min_size(chunk + i, count - s->length);
            check(sequence_reserve(m, s, n, &err));
            segments[i] = sequence_segment(s, batch.n_rows, n);
            for (size_t j = 0; j < n; j++, s->length++, batch.n_rows++) {
                rows[batch.n_rows] = (struct input_row){
                    (tokens[s->length] + (int32_t)(n_sequences - 1 - i)) % VOCABULARY,
                    text_place(s->length), NULL};
                outputs[j] = (struct output){batch.n_rows, logits + s->length * VOCABULARY, NULL};
            }
        }
        check(model_forward(m, &(struct pass){batch, rows, outputs, .n_outputs = n}, &err));
    }
    for (size_t i = 0; i < n_sequences; i++)
        sequence_free(m, &sequences[i]);
    return logits;
}

/* NULL if this CPU lacks the instruction set. */
static float *check_file(const char *name, const char *file, const char *isa, bool no_quantize)
{
    static float want[TOKENS * VOCABULARY];
    char path[1024];
    struct file reference = {0};
    int32_t tokens[TOKENS];
    snprintf(path, sizeof path, TEST_DATA "/fixtures/%s.logits", name);
    check(file_open(&reference, path, &err));
    check(file_read_at(&reference, 0, want, sizeof want, &err));
    file_close(&reference);
    read_tokens(name, tokens, TOKENS);

    struct loaded l =
        load(name, file, (struct trit_model_options){.isa = isa, .no_quantize = no_quantize});
    float *got = !other_device() && strcmp(l.model->backend->kernels, isa) != 0
                     ? NULL
                     : run(l.model, tokens, tokens_to_run(), TOKENS, 1);
    unload(l);
    double error = got ? relative_error(got, want, tokens_to_run() * VOCABULARY) : 0;
    if (got)
        print_message("%-8s %s-%s%s: %.3f%%\n", isa, name, file, no_quantize ? " in floats" : "",
                      100 * error);
    assert_true(error < (no_quantize ? FLOAT_BOUND : INT8_BOUND));
    return got;
}

static bool check_fixture(const struct fixture *f, const char *isa)
{
    float *first = check_file(f->name, f->files[0], isa, false);
    const bool every_file = !(other_device() && brief());
    for (const char *const *file = f->files + 1; first && every_file && *file; file++) {
        float *other = check_file(f->name, *file, isa, false);
        /* A hybrid's MLX pack holds log(-a), whose exponential may round another way. */
        if (strcmp(*file, "mlx") != 0 || !strncmp(f->name, "dense", 5))
            assert_memory_equal(first, other, tokens_to_run() * sizeof(float[VOCABULARY]));
        free(other);
    }
    if (first && !brief()) {
        free(check_file(f->name, "hf", isa, true));
        free(check_file(f->name, "hf", isa, false));
    }
    bool ran = first != NULL;
    free(first);
    return ran;
}

static void test_fixtures_match_transformers(void **state)
{
    (void)state;
    size_t checked = 0;
    for (size_t i = 0; other_device() ? i < 1 : kernels_set_name(i) != NULL; i++)
        for (size_t j = 0; j < COUNT_OF(FIXTURES); j++) {
            if ((emulated_isa() && strcmp(emulated_isa(), kernels_set_name(i)) != 0) ||
                !check_fixture(&FIXTURES[j], other_device() ? other_device() : kernels_set_name(i)))
                break;
            checked++;
        }
    assert_true(checked >= COUNT_OF(FIXTURES));
}

static void check_same_bits(const char *name, const char *file, size_t count)
{
    static const struct {
        size_t threads, chunk, sequences;
    } ways[] = {{1, 1, 1}, {2, 3, 1}, {3, 37, 1}, {5, 7, 3}};
    int32_t tokens[LONG];
    read_tokens(name, tokens, count);
    struct trit_model_options options = {.threads = 2, .isa = emulated_isa()};
    struct loaded l = load(name, file, options);
    float *want = run(l.model, tokens, count, DEFAULT_BATCH, 1);
    unload(l);
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        options.threads = ways[i].threads;
        options.batch = (ways[i].chunk + ways[i].sequences - 1) * ways[i].sequences;
        l = load(name, file, options);
        float *got = run(l.model, tokens, count, ways[i].chunk, ways[i].sequences);
        assert_true(!memcmp((void *)got, (void *)want, count * VOCABULARY * sizeof *got));
        free(got);
        unload(l);
    }
    free(want);
}

static void test_bits_do_not_depend_on_threads_or_batches(void **state)
{
    (void)state;
    size_t count = brief() ? 5 : emulated_isa() ? 12 : other_device() ? 40 : TOKENS;
    for (size_t i = 0; i < COUNT_OF(FIXTURES); i++)
        check_same_bits(FIXTURES[i].name, FIXTURES[i].files[0], count);
    check_same_bits("rotated-v1", "PTQ1_0.gguf", count);
    if (!emulated()) /* past two spans of attention */
        check_same_bits("dense-1bit", "Q1_0.gguf", LONG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_fixtures_match_transformers),
        cmocka_unit_test(test_bits_do_not_depend_on_threads_or_batches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
