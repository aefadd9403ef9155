/* What os.h promises, on the system that runs the tests. */
#include "unit.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/os/os.h"

static int enter_new_folder(void **state)
{
    char *folder = strdup("/tmp/trit-os-XXXXXX");
    *state = folder;
    return !folder || os_make_unique_folder(folder) || chdir(folder);
}

static int remove_folder(void **state)
{
    os_remove_tree(*state);
    const bool left = !access(*state, F_OK);
    free(*state);
    return chdir("/") || left;
}

static void expect_text(const char *path, const char *expected)
{
    struct bytes text = {0};
    assert_false(file_read_text(path, 1 << 10, &text, NULL));
    assert_string_equal(text.data, expected);
    bytes_free(&text);
}

static void put(const char *path, const char *data, size_t size)
{
    assert_false(os_write_file(path, &(struct span){data, size}, 1, 0));
}

static void test_a_draft_appears_whole_or_not_at_all(void **state)
{
    (void)state;
    struct os_draft d;
    put("file", "old", 3);
    assert_false(chmod("file", 0640));
    assert_false(os_draft_open(&d, "file", 0) || os_draft_write(&d, "lost", 4));
    os_draft_discard(&d);
    assert_false(os_draft_open(&d, "file", OS_SAME_MODE) || os_draft_write(&d, "new", 3));
    expect_text("file", "old");
    assert_false(os_draft_commit(&d));
    expect_text("file", "new");
    struct stat st;
    assert_true(!stat("file", &st) && (st.st_mode & 0777) == 0640);

    assert_false(os_draft_open(&d, "raced", OS_NEW) || os_draft_write(&d, "second", 6));
    put("raced", "first", 5);
    assert_int_equal(os_draft_commit(&d), EEXIST);
    expect_text("raced", "first");

    struct os_names names;
    assert_false(os_list_folder(&names, "."));
    assert_int_equal(names.count, 2);
    assert_string_equal(names.items[0], "file");
    os_names_free(&names);
}

static void test_a_lock_has_one_holder(void **state)
{
    (void)state;
    int first, second;
    assert_false(os_make_parents("a/b/lock", OS_PRIVATE));
    assert_false(os_open(&first, "a/b/lock", OS_WRITE | OS_NEW));
    assert_int_equal(os_open(&second, "a/b/lock", OS_WRITE | OS_NEW), EEXIST);
    assert_false(os_open(&second, "a/b/lock", OS_WRITE));
    assert_false(os_lock(first, OS_NO_WAIT));
    assert_int_equal(os_lock(second, OS_NO_WAIT), EWOULDBLOCK);
    os_close(first);
    assert_false(os_lock(second, OS_NO_WAIT));
    os_close(second);
}

#define PUT(path, literal) put((path), (literal), sizeof(literal) - 1)

/* The bytes are Python's encodings of the text. */
static void test_text_is_read_as_people_save_it(void **state)
{
    (void)state;
    static const char text[] = "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\n";
    PUT("little", "\xff\xfe\x61\0\xe9\0\xac\x20\x3d\xd8\0\xde\n\0");
    PUT("big", "\xfe\xff\0\x61\0\xe9\x20\xac\xd8\x3d\xde\0\0\n");
    PUT("empty", "\xff\xfe");
    expect_text("little", text);
    expect_text("big", text);
    expect_text("empty", "");

    PUT("odd", "\xff\xfe\x61\0\x62");
    PUT("lone high", "\xff\xfe\x3d\xd8\x61\0");
    PUT("lone low", "\xfe\xff\xde\0\xde\0");
    PUT("cut pair", "\xfe\xff\xd8\x3d");
    PUT("wide", "\xff\xfe\0\0\x61\0\0\0");
    static const char *const bad[] = {"odd", "lone high", "lone low", "cut pair", "wide"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct bytes out = {0};
        struct trit_error err;
        assert_int_equal(file_read_text(bad[i], 99, &out, &err), TRIT_E_FORMAT);
        assert_non_null(strstr(err.message, *bad[i] == 'w' ? "UTF-32" : "invalid UTF-16"));
        bytes_free(&out);
    }
}

static void test_a_child_gets_its_streams_and_environment(void **state)
{
    (void)state;
    assert_false(setenv("KEPT", "1", 1) || setenv("GONE", "2", 1) || setenv("NEW", "3", 1));
    char *shell;
    int reader, writer;
    assert_false(os_find_program(&shell, "sh"));
    assert_false(os_pipe(&reader, &writer));
    const struct os_command command = {
        .words = (const char *[]){shell, "-c", "cat; echo $KEPT ${GONE-no} $NEW; exit 7", NULL},
        .environment = (const char *[]){"NEW=4", "GONE", "NEW=5", NULL},
        .streams = (const int[]){OS_NO_FILE, writer, OS_STDERR},
    };
    struct os_process child;
    struct bytes said = {0};
    assert_false(os_spawn(&child, &command));
    os_close(writer);
    assert_false(file_read_stream(reader, "child", 99, &said, NULL));
    assert_string_equal(said.data, "1 no 5\n");
    assert_true(os_wait(&child, INFINITY) && child.status == 7 && !child.signal);
    os_close(reader);
    bytes_free(&said);
    free(shell);
}

static void test_a_child_that_does_not_end_is_killed(void **state)
{
    (void)state;
    struct os_process child;
    const char *const words[] = {"/bin/sh", "-c", "exec sleep 600", NULL}, *const none[] = {
                                                                               "/no/such", NULL};
    assert_false(os_spawn(&child, &(struct os_command){.words = words, .detached = true}));
    assert_false(os_wait(&child, 0));
    os_stop(&child, 0.01);
    assert_true(!child.id && child.status == 128 + 9 && child.signal);
    assert_int_equal(os_spawn(&child, &(struct os_command){.words = none}), ENOENT);
}

/* malloc() could not give back a freed block that lies between two which are still in use. */
static void test_a_freed_page_of_kv_leaves_the_process(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    char *blocks[3];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_non_null(blocks[i] = block_alloc(16 << 10));
    char *page = blocks[1] - (uintptr_t)blocks[1] % os_page_size();
    assert_false(msync(page, 1, MS_ASYNC));
    block_free(blocks[1]);
    assert_true(msync(page, 1, MS_ASYNC) && errno == ENOMEM);
    block_free(blocks[0]);
    block_free(blocks[2]);
}

static void test_the_peak_outlasts_the_memory(void **state)
{
    (void)state;
    enum { SIZE = 96 << 20 };
    const uint64_t before = os_peak_memory();
    volatile char *block = malloc(SIZE);
    assert_non_null(block);
    for (size_t i = 0; i < SIZE; i += 1024)
        block[i] = 1;
    free((void *)block);
    os_trim_memory();
    assert_in_range(os_peak_memory() - before, SIZE / 2, 2 * (uint64_t)SIZE);
}

static void test_random_bytes_differ(void **state)
{
    (void)state;
    uint8_t first[256] = {0}, second[256] = {0};
    assert_false(os_random(first, sizeof first, NULL));
    assert_false(os_random(second, sizeof second, NULL));
    assert_memory_not_equal(first + 240, second + 240, 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_draft_appears_whole_or_not_at_all, enter_new_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(test_a_lock_has_one_holder, enter_new_folder,
                                        remove_folder),
        cmocka_unit_test_setup_teardown(test_text_is_read_as_people_save_it, enter_new_folder,
                                        remove_folder),
        cmocka_unit_test(test_a_child_gets_its_streams_and_environment),
        cmocka_unit_test(test_a_child_that_does_not_end_is_killed),
        cmocka_unit_test(test_a_freed_page_of_kv_leaves_the_process),
        cmocka_unit_test(test_the_peak_outlasts_the_memory),
        cmocka_unit_test(test_random_bytes_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
