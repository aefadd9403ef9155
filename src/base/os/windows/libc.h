/* The string functions that trit uses and that every C library has, but for that of Windows. */
#ifndef TRIT_BASE_OS_WINDOWS_LIBC_H
#define TRIT_BASE_OS_WINDOWS_LIBC_H

#include <stdio.h>
#include <string.h>

/* The names are changed so that they cannot clash with those of a toolchain or a dependency. */
#define memmem trit_memmem
#define stpcpy trit_stpcpy
#define strcasestr trit_strcasestr
#define strndup trit_strndup
#define strsep trit_strsep

void *memmem(const void *text, size_t size, const void *part, size_t part_size);
char *stpcpy(char *out, const char *text);
char *strcasestr(const char *text, const char *part);
char *strndup(const char *text, size_t most);
char *strsep(char **rest, const char *separators);

#endif
