/* What only Windows has: drives and shares, access lists, batch files and jobs. */
#include "base/workplace.h"

#include <windows.h>

#include <aclapi.h>

#include "base/os/windows/win32.h"

/* Paths */

static void expect_wide(const char *path, const wchar_t *expected, const char *everyday)
{
    wchar_t *wide;
    char *back;
    assert_int_equal(widen_path(&wide, path), 0);
    assert_memory_equal(wide, expected, (wcslen(expected) + 1) * sizeof *wide);
    assert_int_equal(narrow_path(&back, wide), 0);
    assert_string_equal(back, everyday);
    free(wide);
    free(back);
}

/* None of these is opened. */
static void test_drives_shares_and_devices(void **state)
{
    (void)state;
    expect_wide("C:/a\\b/../\xc3\xa9", L"\\\\?\\C:\\a\\\u00e9", "C:/a/\xc3\xa9");
    expect_wide("\\\\host\\share/a//b", L"\\\\?\\UNC\\host\\share\\a\\b", "//host/share/a/b");
    expect_wide("\\\\?\\C:\\a/b", L"\\\\?\\C:\\a\\b", "C:/a/b");
    expect_wide("NUL", L"\\\\.\\NUL", "//./NUL");
    wchar_t *wide;
    assert_int_equal(widen_path(&wide, "\xff"), EILSEQ);

    static const char *const absolute[] = {"C:\\a\\m", "c:/m", "C:m", "\\m", "\\\\host\\share\\m"};
    for (size_t i = 0; i < COUNT_OF(absolute); i++) {
        assert_true(path_is_absolute(absolute[i]));
        assert_string_equal(path_base_name(absolute[i]), "m");
    }
    assert_false(path_is_absolute("a\\m") || path_is_absolute("model:Q2_0"));
}

static void test_backslashes_and_any_case_reach_a_file(void **state)
{
    (void)state;
    assert_false(os_make_parents("One\\two/three\\file", 0));
    PUT("one\\TWO\\three\\file", "here");
    expect_text("One/two/three/FILE", "here");
    assert_true(path_same_file("ONE\\two\\", "one/two"));
    assert_int_equal(info_of("NUL").kind, OS_OTHER);
    assert_int_equal(os_access("what?", 0), ENOENT);
}

/* Access lists */

/* Wine makes the list up from the Unix mode, and always lets the system in. */
static bool admits_others(const char *path)
{
    PSID owner;
    ACL *list;
    void *descriptor;
    const DWORD wanted = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    assert_false(GetNamedSecurityInfoA(path, SE_FILE_OBJECT, wanted, &owner, NULL, &list, NULL,
                                       &descriptor));
    bool others = !list;
    ACCESS_ALLOWED_ACE *entry;
    for (DWORD i = 0; list && GetAce(list, i, (void **)&entry); i++)
        others |= !EqualSid(&entry->SidStart, owner) &&
                  !IsWellKnownSid(&entry->SidStart, WinLocalSystemSid);
    LocalFree(descriptor);
    return others;
}

static void test_private_files_admit_only_their_user(void **state)
{
    (void)state;
    int fd;
    assert_false(os_open(&fd, "log", OS_APPEND | OS_NEW | OS_PRIVATE));
    os_close(fd);
    assert_false(os_write_file("draft", NULL, 0, OS_PRIVATE));
    assert_false(os_write_file("draft", NULL, 0, OS_SAME_MODE));
    assert_false(os_make_parents("folder/", OS_PRIVATE));
    assert_false(admits_others("log") || admits_others("draft") || admits_others("folder"));

    SECURITY_DESCRIPTOR everyone;
    InitializeSecurityDescriptor(&everyone, SECURITY_DESCRIPTOR_REVISION);
    SetSecurityDescriptorDacl(&everyone, TRUE, NULL, FALSE);
    assert_true(CreateDirectoryA(
        "shared", &(SECURITY_ATTRIBUTES){sizeof(SECURITY_ATTRIBUTES), &everyone, FALSE}));
    assert_true(admits_others("shared"));
    assert_false(os_make_private("shared"));
    assert_false(admits_others("shared"));
}

/* Batch files */

/* Writes what npm would, to run this program. */
static void write_shim(const char *path)
{
    char *self = os_program();
    struct bytes text = {0};
    for (char *slash = self; (slash = strchr(slash, '/'));)
        *slash = '\\';
    bytes_printf(&text, "@ECHO off\r\n\"%s\" %%*\r\n", self);
    assert_false(os_make_parents(path, 0));
    put(path, text.data, text.size);
    bytes_free(&text);
    free(self);
}

static void test_a_batch_file_gets_its_arguments_as_text(void **state)
{
    (void)state;
    static const char *const texts[] = {"",
                                        "a b",
                                        "a&echo>made",
                                        "\"&echo>made&\"",
                                        "a|b<c>d^e(f)",
                                        "!PATH!",
                                        "c:\\path\\",
                                        "\\\"",
                                        "a=b,c;d",
                                        "{name=\"t\", url=\"http://a/\"}",
                                        "\xc3\xa9\xe6\xa8\xa1"};
    write_shim("Program Files (x86)/a & b/agent.CMD");
    const char *words[COUNT_OF(texts) + 3] = {"Program Files (x86)/a & b/agent.CMD", "say"};
    struct bytes expected = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        bytes_printf(&expected, "[%s]", words[2 + i] = texts[i]);
    expect_output(words, NULL, expected.data);
    assert_int_equal(os_access("made", 0), ENOENT);
    bytes_free(&expected);

    struct os_process child;
    words[2] = "two\nlines";
    assert_int_equal(os_spawn(&child, &(struct os_command){.words = words}), EILSEQ);
    words[2] = "%PATH%";
    assert_int_equal(os_spawn(&child, &(struct os_command){.words = words}), EILSEQ);
    char long_word[9000] = {0};
    words[2] = memset(long_word, 'a', sizeof long_word - 1);
    assert_int_equal(os_spawn(&child, &(struct os_command){.words = words}), E2BIG);
}

/* The pipe ends only once the batch file's own child has gone too. */
static void test_stopping_a_batch_file_stops_its_program(void **state)
{
    (void)state;
    write_shim("bin/agent.cmd");
    struct os_process child;
    const int reader = start_hanging(&child, "bin/agent.cmd");
    os_stop(&child, 0);
    assert_true(os_readable(reader, 120));
    os_close(reader);
}

static void expect_found(const char *name, const char *expected)
{
    char *path;
    assert_int_equal(os_find_program(&path, name), expected ? 0 : ENOENT);
    if (expected)
        assert_string_equal(path, expected);
    free(path);
}

static void test_programs_are_found_by_pathext(void **state)
{
    (void)state;
    static const char *const files[] = {"./here.exe",  "a;b/npm",     "a;b/npm.ps1", "a;b/npm.js",
                                        "a;b/npm.cmd", "c/d/npm.exe", "c/d/two.cmd", "c/d/two.exe"};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_false(os_make_parents(files[i], 0) || os_write_file(files[i], NULL, 0, 0));
    assert_false(putenv("Path=;\"a;b\";;c\\d") || putenv("PATHEXT=.JS;.EXE;.CMD"));
    expect_found("npm", "a;b/npm.CMD");
    expect_found("two", "c/d/two.EXE");
    expect_found("here", NULL);
}

/* Libraries */

static void test_libraries_come_only_from_the_system(void **state)
{
    (void)state;
    char system[MAX_PATH];
    GetSystemDirectoryA(system, sizeof system);
    char *original = path_join(system, "version.dll");
    assert_true(CopyFileA(original, "planted.dll", TRUE));
    assert_null(os_library_open("planted.dll"));
    void *library = os_library_open("version.dll");
    assert_non_null(os_library_find(library, "VerQueryValueW"));
    os_library_close(library);
    free(original);
}

/* strstr() is the oracle, on every short text of two letters. */
static void test_memmem_agrees_with_strstr(void **state)
{
    (void)state;
    char words[255][8] = {0};
    for (unsigned n = 1; n <= COUNT_OF(words); n++)
        for (unsigned bits = n, i = 0; bits > 1; bits >>= 1)
            words[n - 1][i++] = bits & 1 ? 'a' : '\xff';
    for (size_t i = 0; i < COUNT_OF(words); i++)
        for (size_t j = 0; j < COUNT_OF(words); j++)
            assert_ptr_equal(memmem(words[i], strlen(words[i]), words[j], strlen(words[j])),
                             strstr(words[i], words[j]));
    assert_string_equal(strcasestr("Model-MMproj", "mmPROJ"), "MMproj");
    assert_null(strcasestr("mmpro", "mmproj"));
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return act_as_child(os_start_program(argv) + 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_drives_shares_and_devices),
        TEST_IN_FOLDER(test_backslashes_and_any_case_reach_a_file),
        TEST_IN_FOLDER(test_private_files_admit_only_their_user),
        TEST_IN_FOLDER(test_a_batch_file_gets_its_arguments_as_text),
        TEST_IN_FOLDER(test_stopping_a_batch_file_stops_its_program),
        TEST_IN_FOLDER(test_programs_are_found_by_pathext),
        TEST_IN_FOLDER(test_libraries_come_only_from_the_system),
        cmocka_unit_test(test_memmem_agrees_with_strstr),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
