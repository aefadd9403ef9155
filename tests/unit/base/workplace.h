/* An empty folder for a test to work in, and the test's own program as a child, on any system. */
#ifndef TRIT_TESTS_WORKPLACE_H
#define TRIT_TESTS_WORKPLACE_H

#include "unit.h"

#include <math.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os/os.h"

static int enter_new_folder(void **state)
{
    struct bytes folder = {0};
    os_user_folder(&folder, OS_TEMPORARY);
    bytes_puts(&folder, "/trit-os-XXXXXX");
    *state = folder.data;
    return folder.failed || os_make_unique_folder(folder.data) || chdir(folder.data);
}

static int remove_folder(void **state)
{
    const bool stuck = chdir("/");
    os_remove_tree(*state);
    const bool left = os_access(*state, 0) != ENOENT;
    free(*state);
    return stuck || left;
}

#define TEST_IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

static inline void put(const char *path, const char *data, size_t size)
{
    assert_int_equal(os_write_file(path, &(struct span){data, size}, 1, 0), 0);
}

#define PUT(path, literal) put((path), (literal), sizeof(literal) - 1)

static inline void expect_text(const char *path, const char *expected)
{
    struct bytes text = {0};
    assert_false(file_read_text(path, 1 << 10, &text, NULL));
    assert_string_equal(text.data, expected);
    bytes_free(&text);
}

static inline struct os_info info_of(const char *path)
{
    struct os_info info;
    assert_int_equal(os_path_info(path, &info), 0);
    return info;
}

/* Children */

enum { CHILD_STATUS = 7 };

/* main() hands over to this if it has arguments. "say" prints the others in brackets, "show" prints
 * the variables that they name, and "hang" starts a draft, says so, and never ends. */
static inline int act_as_child(char **words)
{
    struct os_draft draft;
    if (!strcmp(words[0], "hang")) {
        if (os_draft_open(&draft, "never", 0) || os_draft_write(&draft, "part", 4) ||
            os_write(OS_STDOUT, "!", 1))
            return EXIT_FAILURE;
        for (;;)
            os_sleep(1);
    }
    for (char **word = words + 1; *word; word++) {
        const char *text = strcmp(words[0], "show") ? *word : os_getenv(*word);
        printf("[%s]", text ? text : "unset");
    }
    return CHILD_STATUS;
}

/* Starts the program without input, and returns a pipe from its output. */
static inline int start_child(struct os_process *child, const char *const *words,
                              const char *const *environment)
{
    int reader, writer;
    assert_int_equal(os_pipe(&reader, &writer), 0);
    const int streams[] = {OS_NO_FILE, writer, OS_STDERR};
    assert_int_equal(os_spawn(child, &(struct os_command){words, environment, streams, false}), 0);
    os_close(writer);
    return reader;
}

static inline void expect_output(const char *const *words, const char *const *environment,
                                 const char *expected)
{
    struct os_process child;
    struct bytes said = {0};
    const int reader = start_child(&child, words, environment);
    assert_false(file_read_stream(reader, "child", 1 << 16, &said, NULL));
    assert_string_equal(said.data, expected);
    assert_true(os_wait(&child, INFINITY) && !child.signal);
    assert_int_equal(child.status, CHILD_STATUS);
    os_close(reader);
    bytes_free(&said);
}

/* Starts a child that hangs, and returns its pipe once it is running. */
static inline int start_hanging(struct os_process *child, const char *program)
{
    const int reader = start_child(child, (const char *[]){program, "hang", NULL}, NULL);
    char byte;
    size_t got;
    assert_true(os_readable(reader, 120) && !os_read(reader, &byte, 1, &got) && got);
    return reader;
}

#endif
