/* What os.h promises, on the system that runs the tests. */
#include "workplace.h"

#include <sys/stat.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include "base/digest.h"
#include "base/memory.h"
#include "base/system.h"

/* Files */

static void test_a_draft_appears_whole_or_not_at_all(void **state)
{
    (void)state;
    struct os_draft d;
    put("file", "old", 3);
    assert_false(os_draft_open(&d, "file", 0) || os_draft_write(&d, "lost", 4));
    os_draft_discard(&d);
    assert_false(os_draft_open(&d, "file", OS_SAME_MODE) || os_draft_write(&d, "new", 3));
    expect_text("file", "old");
    assert_false(os_draft_commit(&d));
    expect_text("file", "new");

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

/* On Windows, test_windows.c looks at the access lists instead. */
static void test_a_draft_can_keep_the_mode(void **state)
{
    (void)state;
#ifdef _WIN32
    skip();
#endif
    struct stat st;
    PUT("file", "old");
    assert_false(chmod("file", 0640));
    assert_false(os_write_file("file", NULL, 0, OS_SAME_MODE));
    assert_true(!stat("file", &st) && (st.st_mode & 0777) == 0640 && !st.st_size);
}

static void test_a_sweep_removes_only_abandoned_drafts(void **state)
{
    (void)state;
    struct os_draft d;
    PUT(".trit-unfinished-abcdef", "left by a power cut");
    assert_false(os_draft_open(&d, "file", 0) || os_draft_write(&d, "new", 3));
    os_sweep_drafts(".");
    assert_int_equal(os_access(".trit-unfinished-abcdef", 0), ENOENT);
    assert_false(os_draft_commit(&d));
    expect_text("file", "new");
}

/* This is what a download does to its partial file. */
static void test_a_locked_file_can_be_cut_read_and_renamed(void **state)
{
    (void)state;
    int fd;
    struct os_info open;
    PUT("part", "one\r\n\x1a");
    assert_false(os_open(&fd, "part", OS_APPEND | OS_CREATE) || os_lock(fd, OS_NO_WAIT));
    assert_false(os_write(fd, "two\n", 4));
    expect_text("part", "one\r\n\x1atwo\n");
    assert_false(os_truncate(fd, 2) || os_write(fd, "ly", 2) || os_sync(fd));
    PUT("whole", "older");
    assert_false(os_file_info(fd, &open) || os_rename("part", "whole"));
    const struct os_info named = info_of("whole");
    assert_true(os_same_file(&open, &named) && !open.deleted);
    assert_int_equal(named.size, 4);
    assert_true(named.mine);
    expect_text("whole", "only");
    assert_false(os_remove("whole"));
    os_close(fd);
    assert_int_equal(os_access("whole", 0), ENOENT);
}

static void test_offsets_pass_32_bits(void **state)
{
    (void)state;
    const uint64_t offset = (uint64_t)5 << 30;
    int fd;
    char text[8] = {0};
    size_t got;
    assert_false(os_open(&fd, "large", OS_READ | OS_APPEND | OS_NEW));
    assert_false(os_truncate(fd, offset) || os_write(fd, "end", 3));
    assert_false(os_read_at(fd, offset, text, sizeof text, &got));
    assert_string_equal(text, "end");
    assert_true(!os_read_at(fd, offset + 3, text, sizeof text, &got) && !got);
    os_close(fd);
    assert_int_equal(info_of("large").size, offset + 3);
}

static void test_paths_may_be_long_and_in_any_script(void **state)
{
    (void)state;
    static const char name[] = "mod\xc3\xa8le \xe6\xa8\xa1\xe5\x9e\x8b \xf0\x9f\x8c\xb3";
    struct bytes path = {0};
    for (int depth = 0; depth < 30; depth++)
        bytes_printf(&path, "%s%s", depth ? "/" : "", name);
    assert_false(os_make_parents(path.data, 0));
    PUT(path.data, "deep");
    char *top, *real;
    assert_false(os_real_path(&top, name)); /* Wine cannot resolve a long path. */
    assert_true(path_is_absolute(top) && !path_is_absolute(name));
    assert_string_equal(path_base_name(top), name);
    real = path_join(top, path.data + sizeof name);
    expect_text(real, "deep");
    struct os_names names;
    assert_false(os_list_folder(&names, name));
    assert_true(names.count == 1 && !strcmp(names.items[0], name));
    assert_true(os_free_space(real) <= os_disk_size(name) && os_disk_size(name) < UINT64_MAX);
    os_names_free(&names);
    free(top);
    free(real);
    bytes_free(&path);
}

static void test_failures_have_the_same_causes_everywhere(void **state)
{
    (void)state;
    int fd;
    struct os_names names;
    assert_false(os_make_parents("folder/", 0));
    PUT("folder/file", "");
    assert_int_equal(os_open(&fd, "no/file", OS_READ), ENOENT);
    assert_int_equal(os_open(&fd, "", OS_READ), ENOENT);
    assert_int_equal(os_open(&fd, "folder", OS_WRITE), EISDIR);
    assert_int_equal(os_open(&fd, "folder", OS_WRITE | OS_NEW), EEXIST);
    assert_int_equal(os_list_folder(&names, "folder/file"), ENOTDIR);
    assert_int_equal(os_list_folder(&names, "no"), ENOENT);
    assert_int_equal(os_remove_folder("folder"), ENOTEMPTY);
    assert_int_equal(os_remove("no"), ENOENT);
    assert_int_not_equal(os_remove("folder"), 0);
    assert_int_equal(os_write(OS_NO_FILE, "x", 1), EBADF);
}

static void test_a_date_can_be_set(void **state)
{
    (void)state;
    PUT("file", "");
    assert_false(os_set_modified("file", (struct timespec){1234567890, 123456700}));
    const struct timespec when = info_of("file").modified;
    assert_true(when.tv_sec == 1234567890 && when.tv_nsec == 123456700);
    struct tm parts;
    assert_true(clock_calendar(&parts, when.tv_sec, true));
    assert_true(parts.tm_year == 109 && parts.tm_yday == 43 && parts.tm_hour == 23);
}

/* Wine has neither symbolic links nor junctions. */
static void test_removing_a_tree_spares_what_its_aliases_lead_to(void **state)
{
    char *folder = path_join(*state, "kept"), *file = path_join(*state, "kept/file");
    assert_false(os_make_parents(file, 0) || os_make_parents("tree/", 0));
    PUT(file, "precious");
    assert_int_equal(os_make_alias("tree/file", file), 0);
    assert_int_equal(os_make_alias("tree/file", file), EEXIST);
    expect_text("tree/file", "precious");
    const int cause = os_make_alias("tree/folder", folder);
    if (cause == ENOTSUP)
        assert_int_equal(os_access("tree/folder", 0), ENOENT);
    else
        expect_text("tree/folder/file", "precious");
    os_remove_tree("tree");
    assert_int_equal(os_access("tree", 0), ENOENT);
    expect_text(file, "precious");
    free(folder);
    free(file);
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
    assert_int_equal(os_lock(second, OS_NO_WAIT | OS_LOCK_FILE), EWOULDBLOCK);
    os_close(first);
    assert_false(os_lock(second, OS_NO_WAIT));
    os_close(second);
}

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

/* Children */

static void test_a_child_gets_its_arguments_and_environment(void **state)
{
    (void)state;
    skip_under_qemu();
    char *self = os_program();
    expect_output(
        (const char *[]){self, "say", "", "a b", "\"", "c:\\d\\", "\\\"e\\\\\"", "f\ng\t",
                         "%PATH% $HOME *", "\xc3\xa9\xf0\x9f\x8c\xb3", NULL},
        NULL,
        "[][a b][\"][c:\\d\\][\\\"e\\\\\"][f\ng\t][%PATH% $HOME *][\xc3\xa9\xf0\x9f\x8c\xb3]");
    assert_false(putenv("KEPT=1") || putenv("GONE=2") || putenv("NEW=3"));
    expect_output((const char *[]){self, "show", "KEPT", "GONE", "NEW", "NEWER", "EMPTY", NULL},
                  (const char *[]){"NEW=4", "GONE", "NEWER=\xc3\xa9=", "NEW=5", "EMPTY=", NULL},
                  "[1][unset][5][\xc3\xa9=][]");
    free(self);
}

static void test_a_child_that_does_not_end_is_killed(void **state)
{
    (void)state;
    skip_under_qemu();
    char *self = os_program();
    struct os_process child;
    const int reader = start_hanging(&child, self);
    assert_false(os_wait(&child, 0) || os_readable(reader, 0.01));
    os_stop(&child, 0.01);
    assert_true(!child.id && child.status == 128 + 9 && child.signal);
    assert_true(os_readable(reader, 120));
    assert_int_equal(os_access("never", 0), ENOENT);
    const char *const none[] = {"/no/such", NULL};
    assert_int_equal(os_spawn(&child, &(struct os_command){.words = none}), ENOENT);
    os_close(reader);
    free(self);
}

/* Threads and memory */

struct deep_thread {
    struct monitor monitor;
    struct thread self;
};

static void *use_much_stack(void *arg)
{
    struct deep_thread *t = arg;
    volatile char room[4 << 20];
    for (size_t left = sizeof room; left; left -= 1024)
        room[left - 1] = 1;
    monitor_enter(&t->monitor);
    t->self = thread_self();
    monitor_notify(&t->monitor);
    monitor_leave(&t->monitor);
    return NULL;
}

static void test_a_thread_has_a_large_stack(void **state)
{
    (void)state;
    struct deep_thread t = {.monitor = MONITOR_INIT};
    struct thread thread;
    monitor_enter(&t.monitor);
    assert_false(thread_start(&thread, use_much_stack, &t));
    while (!t.self.id)
        monitor_wait(&t.monitor, INFINITY);
    monitor_wait(&t.monitor, 0.001);
    monitor_leave(&t.monitor);
    assert_true(t.self.id == thread.id && !thread_is_self(thread));
    thread_join(thread);
    monitor_destroy(&t.monitor);
}

static void test_the_machine_is_known(void **state)
{
    (void)state;
    assert_in_range(os_fast_cores(), 1, usable_cpus());
    assert_in_range(usable_cpus(), 1, os_online_cpus());
    assert_in_range(memory_available(), 1 << 20, memory_limit());
}

static bool is_mapped(char *page)
{
#ifdef _WIN32
    return !IsBadReadPtr(page, 1);
#else
    return !msync(page, 1, MS_ASYNC);
#endif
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
    assert_true(is_mapped(page));
    block_free(blocks[1]);
    assert_false(is_mapped(page));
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

/* Hashes and random bytes */

/* The digests are the examples of FIPS 180. */
static void test_hashes_are_the_standard_ones(void **state)
{
    (void)state;
    static const char *const expected[] = {
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "a9993e364706816aba3e25717850c26c9cd0d89d"};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        struct hasher h = {.sha1 = i};
        struct digest digest = {0};
        hasher_add(&h, "a", 1);
        hasher_add(&h, "bc", 2);
        assert_false(hasher_finish(&h, &digest, NULL));
        assert_memory_equal(digest_hex(&digest).text, expected[i], strlen(expected[i]));
    }
}

static void test_random_bytes_differ(void **state)
{
    (void)state;
    uint8_t first[256] = {0}, second[256] = {0};
    assert_false(os_random(first, sizeof first, NULL));
    assert_false(os_random(second, sizeof second, NULL));
    assert_memory_not_equal(first + 240, second + 240, 16);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return act_as_child(os_start_program(argv) + 1);
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(test_a_draft_appears_whole_or_not_at_all),
        TEST_IN_FOLDER(test_a_draft_can_keep_the_mode),
        TEST_IN_FOLDER(test_a_sweep_removes_only_abandoned_drafts),
        TEST_IN_FOLDER(test_a_locked_file_can_be_cut_read_and_renamed),
        TEST_IN_FOLDER(test_offsets_pass_32_bits),
        TEST_IN_FOLDER(test_paths_may_be_long_and_in_any_script),
        TEST_IN_FOLDER(test_failures_have_the_same_causes_everywhere),
        TEST_IN_FOLDER(test_a_date_can_be_set),
        TEST_IN_FOLDER(test_removing_a_tree_spares_what_its_aliases_lead_to),
        TEST_IN_FOLDER(test_a_lock_has_one_holder),
        TEST_IN_FOLDER(test_text_is_read_as_people_save_it),
        cmocka_unit_test(test_a_child_gets_its_arguments_and_environment),
        TEST_IN_FOLDER(test_a_child_that_does_not_end_is_killed),
        cmocka_unit_test(test_a_thread_has_a_large_stack),
        cmocka_unit_test(test_the_machine_is_known),
        cmocka_unit_test(test_a_freed_page_of_kv_leaves_the_process),
        cmocka_unit_test(test_the_peak_outlasts_the_memory),
        cmocka_unit_test(test_hashes_are_the_standard_ones),
        cmocka_unit_test(test_random_bytes_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
