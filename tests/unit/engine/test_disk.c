/* Prompts outlive the model, with the same bits, and no file can do worse than cost its reuse. */
#include "texts.h"

#include <sys/stat.h>

#include "scratch.h"

struct subject {
    struct texts *texts;
    struct scratch folder;
    struct trit_model_options options;
    struct trit_model *model;
    struct bytes log;
};

static void note(void *user, const char *line)
{
    bytes_printf(user, "%s\n", line);
}

/* Closing writes all that is unsaved. */
static void restart(struct subject *s)
{
    trit_model_close(s->model);
    bytes_truncate(&s->log, 0);
    s->model = open_model(s->texts->file, s->options);
}

static int open_subject(void **state)
{
    struct subject *s = calloc(1, sizeof *s);
    assert_non_null(s);
    s->texts = texts_new(*state, (struct trit_model_options){0});
    s->folder = scratch_new();
    s->options = (struct trit_model_options){.cache_dir = s->folder.path, .log = {note, &s->log}};
    bytes_puts(&s->log, "");
    restart(s);
    *state = s;
    return 0;
}

static int close_subject(void **state)
{
    struct subject *s = *state;
    trit_model_close(s->model);
    scratch_free(&s->folder);
    bytes_free(&s->log);
    free(s->texts);
    free(s);
    return 0;
}

static bool logged(const struct subject *s, const char *words)
{
    return s->log.data && strstr(s->log.data, words);
}

static size_t count_files(const struct subject *s, const char *pattern, uint64_t *bytes)
{
    glob_t files = scratch_files(&s->folder, pattern);
    const size_t count = files.gl_pathc;
    for (size_t i = 0; i < count; i++) {
        struct stat st;
        assert_int_equal(stat(files.gl_pathv[i], &st), 0);
        assert_int_equal(st.st_mode & 0777, 0600);
        if (bytes)
            *bytes += (uint64_t)st.st_size;
    }
    globfree(&files);
    return count;
}

static void test_prompts_are_restored(void **state)
{
    struct subject *s = *state;
    const bool recurrent = engine_weights(s->model)->state_bytes;
    ask(s->model, s->texts, 0, 128);
    ask(s->model, s->texts, 0, 150);
    ask(s->model, s->texts, 1, 140);
    restart(s);
    assert_int_equal(count_files(s, "*.page", NULL), 3); /* the first is shared */
    assert_int_equal(ask(s->model, s->texts, 0, 130), recurrent ? 128 : 129);
    assert_int_equal(ask(s->model, s->texts, 0, 150), recurrent ? 150 : 149);
    assert_int_equal(ask(s->model, s->texts, 1, LENGTH), 140);
    assert_int_equal(engine_stats(s->model).restored_tokens,
                     recurrent ? 148 + 140 : 148 + 140 - FORKS[1]);
    assert_int_equal(s->log.size, 0);
}

static void test_eviction_reaches_the_disk(void **state)
{
    struct subject *s = *state;
    ask(s->model, s->texts, 0, 150);
    ask(s->model, s->texts, 1, 140);
    restart(s);
    assert_int_equal(evict(s->model, s->texts, 1, 110), 140 - FORKS[1]);
    assert_int_equal(count_files(s, "*.page", NULL), 2);
    restart(s);
    assert_int_equal(ask(s->model, s->texts, 1, 141), FORKS[1]);
    assert_int_equal(ask(s->model, s->texts, 0, 151), 150);
    evict(s->model, s->texts, 0, 0);
    assert_int_equal(count_files(s, "*.p*", NULL), 0);
}

/* Flips a byte, or with a negative offset cuts the file there. */
static void spoil(const struct subject *s, const char *pattern, long offset)
{
    glob_t files = scratch_files(&s->folder, pattern);
    assert_true(files.gl_pathc > 0);
    FILE *file = fopen(files.gl_pathv[0], "r+");
    assert_non_null(file);
    if (offset < 0) {
        assert_int_equal(ftruncate(fileno(file), -offset), 0);
    } else {
        fseek(file, offset, SEEK_SET);
        const int byte = fgetc(file);
        fseek(file, offset, SEEK_SET);
        fputc(byte ^ 0x40, file);
    }
    fclose(file);
    globfree(&files);
}

static void test_damage_costs_only_the_reuse(void **state)
{
    static const struct {
        const char *pattern;
        long offset;
        const char *complaint;
    } cases[] = {
        {"*.prompt", 0, "not a cache file"}, {"*.prompt", 20, "another model"},
        {"*.prompt", 127, "its name says"},  {"*.prompt", 200, "its name says"},
        {"*.prompt", 3000, "checksum"},      {"*.prompt", -10, "not a cache file"},
        {"*.page", 500, "checksum"},         {"*.page", -500, "cut short"},
        {"*.prompt", 8, "version 65"},
    };
    struct subject *s = *state;
    ask(s->model, s->texts, 0, 100);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        trit_model_close(s->model);
        s->model = NULL;
        spoil(s, cases[i].pattern, cases[i].offset);
        restart(s);
        assert_int_equal(ask(s->model, s->texts, 0, 100), 0);
        assert_true(logged(s, cases[i].complaint));
    }
    restart(s); /* it has been written again */
    assert_int_equal(ask(s->model, s->texts, 0, 101), 100);
}

static void test_other_settings_have_other_files(void **state)
{
    struct subject *s = *state;
    ask(s->model, s->texts, 0, 100);
    s->options.value_type = TRIT_KV_Q8_0;
    restart(s);
    assert_true(logged(s, "skipping 1 cached prompt of another model"));
    struct trit_session *session = open_session(s->model);
    size_t reused = 1;
    const struct trit_prompt prompt = {.tokens = s->texts->tokens[0], .count = 101};
    assert_int_equal(trit_session_prefill(session, &prompt, &reused, NULL), 0);
    assert_int_equal(reused, 0);
    trit_session_free(session);

    s->options.value_type = TRIT_KV_F16;
    s->options.batch = 7; /* which changes no bit */
    restart(s);
    assert_int_equal(ask(s->model, s->texts, 0, 101), 100);
}

static void test_the_folder_keeps_to_its_size(void **state)
{
    struct subject *s = *state;
    uint64_t one = 0, bytes = 0;
    char stranger[600];
    ask(s->model, s->texts, 0, 150);
    restart(s);
    count_files(s, "*", &one);
    snprintf(stranger, sizeof stranger, "%s/notes.page", s->folder.path);
    assert_int_equal(symlink("nowhere", stranger), 0);

    s->options.cache_disk = one + 100;
    restart(s);
    ask(s->model, s->texts, 3, 150);
    restart(s);
    assert_int_equal(unlink(stranger), 0);
    count_files(s, "*", &bytes);
    assert_true(bytes <= s->options.cache_disk);
    assert_int_equal(ask(s->model, s->texts, 3, 151), 150);
    assert_true(ask(s->model, s->texts, 0, 151) <= FORKS[3]);

    s->options.cache_disk = 1000;
    restart(s);
    ask(s->model, s->texts, 0, 150);
    trit_model_close(s->model);
    s->model = NULL;
    assert_true(logged(s, "cached only in memory"));
}

/* Each pass reads the embedding from the model's file. */
static void test_a_model_that_is_written_to_fails_and_caches_nothing(void **state)
{
    struct subject *s = *state;
    struct trit_model *model = NULL;
    struct trit_error err;
    struct bytes content = {0};
    char path[600];
    snprintf(path, sizeof path, "%s/model.gguf", s->folder.path);
    check(file_read(fixture_path(s->texts->file).text, SIZE_MAX, &content, &err), &err);
    assert_int_equal(os_write_file(path, &(struct span){content.data, content.size}, 1, 0), 0);
    assert_int_equal(os_set_modified(path, (struct timespec){.tv_sec = 1}), 0);
    check(trit_model_open(&model, path, &s->options, &err), &err);

    FILE *file = fopen(path, "r+");
    assert_true(file && fputc(content.data[0], file) != EOF && !fclose(file));
    struct trit_session *session = open_session(model);
    const struct trit_prompt prompt = {.tokens = s->texts->tokens[0], .count = 100};
    assert_int_equal(trit_session_prefill(session, &prompt, NULL, &err), TRIT_E_IO);
    assert_non_null(strstr(err.message, "has changed since it was opened"));
    trit_session_free(session);
    trit_model_close(model);
    assert_int_equal(count_files(s, "*.p*", NULL), 0);
    bytes_free(&content);
}

#define ON(test, file) \
    cmocka_unit_test_prestate_setup_teardown(test, open_subject, close_subject, file)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON(test_prompts_are_restored, DENSE),
        ON(test_prompts_are_restored, SMALL_HYBRID),
        ON(test_eviction_reaches_the_disk, DENSE),
        ON(test_damage_costs_only_the_reuse, DENSE),
        ON(test_damage_costs_only_the_reuse, SMALL_HYBRID),
        ON(test_other_settings_have_other_files, SMALL_HYBRID),
        ON(test_the_folder_keeps_to_its_size, DENSE),
        ON(test_the_folder_keeps_to_its_size, SMALL_HYBRID),
        ON(test_a_model_that_is_written_to_fails_and_caches_nothing, DENSE),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
