/* What the Windows files share. They use only the wide calls, so that neither a code page nor the
 * manifest of the program that loads the library has a say. */
#ifndef TRIT_BASE_OS_WINDOWS_WIN32_H
#define TRIT_BASE_OS_WINDOWS_WIN32_H

#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

#include "base/os/common.h"

/* causes.c */

/* Turns an error of Windows or of Winsock into a cause, which is never 0. */
int cause_from(DWORD error);

/* Turns the result of a call that gives FALSE and sets the last error into a cause. */
static inline int cause_of(BOOL succeeded)
{
    const int cause = succeeded ? 0 : cause_from(GetLastError());
    return succeeded || cause ? cause : EIO;
}

/* text.c. The caller frees each result, which is NULL on failure. */

/* EILSEQ says that the text is not UTF-8. */
int widen(wchar_t **out, const char *text);
/* Half of a surrogate pair becomes U+FFFD. */
int narrow(char **out, const wchar_t *text);
/* Gives an absolute path in the form that may be longer than MAX_PATH. */
int widen_path(wchar_t **out, const char *path);
/* Gives a path in its everyday form, with forward slashes. It may change `path`. */
int narrow_path(char **out, wchar_t *path);
void replace_wide(wchar_t *text, wchar_t old, wchar_t new);

/* files.c */

/* A descriptor is a standard stream's number or else a handle, which is a multiple of four and fits
 * in 32 bits. */
HANDLE handle_of(int fd);

static inline int descriptor_of(HANDLE handle)
{
    return (int)(intptr_t)handle;
}

struct opening {
    DWORD access;
    DWORD disposition; /* 0 stands for OPEN_EXISTING. */
    DWORD flags;
    SECURITY_ATTRIBUTES *security;
};

/* Others may go on reading, writing, renaming and deleting the file, as on POSIX. */
int open_handle(HANDLE *out, const char *path, struct opening how);
/* Appends an unused name to `folder`, which is empty or ends with a separator, and creates that. */
int create_in_folder(HANDLE *out, struct bytes *folder, struct opening how);

/* names.c */

/* The handle needs the right to delete. EEXIST says that `to` is taken and was not to be replaced.
 */
int rename_handle(HANDLE file, const char *to, bool replace);
/* This needs that right too. Until it is undone, nobody else can open the file. */
int delete_on_close(HANDLE file, bool wanted);

/* security.c */

/* It describes what only this user may open. It points into itself, and so must not move. */
struct privacy {
    SECURITY_ATTRIBUTES attributes;
    SECURITY_DESCRIPTOR descriptor;
    DWORD user[SECURITY_MAX_SID_SIZE / sizeof(DWORD)];
    DWORD list[(sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE) / sizeof(DWORD)];
};

/* What is later made inside a private folder is private too. */
int privacy_init(struct privacy *p, bool folder);
/* The handle needs READ_CONTROL. */
bool is_mine(HANDLE file);
/* Gives `file`, which needs WRITE_DAC, the permissions of `model`, where the disk has any. */
void copy_permissions(HANDLE file, const char *model);

/* console.c */

bool is_console(HANDLE handle);
/* Switches the console to UTF-8 and escape sequences, and back. */
void console_prepare(void);
void console_restore(void);
int console_read(HANDLE console, char *out, size_t size, size_t *got);
bool console_has_keys(HANDLE console);

/* command_line.c. The caller frees what either gives. */

int command_line_make(wchar_t **program, wchar_t **line, const char *const *words);
/* Gives this process's environment with the changes, as CreateProcessW() takes it.
 */
int environment_make(wchar_t **out, const char *const *changes);

/* threads.c */

/* Rounds up, and gives INFINITE only for INFINITY. */
DWORD milliseconds_of(double seconds);

#endif
