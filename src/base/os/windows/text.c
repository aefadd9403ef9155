/* Text and paths, between UTF-8 and the UTF-16 of Windows. */
#include <ctype.h>

#include "base/os/windows/win32.h"

/* Only a path that starts so may be long. A share's path has "UNC" in place of one backslash. */
static const wchar_t LONG_PATH[] = L"\\\\?\\", LONG_SHARE[] = L"\\\\?\\UNC", DEVICE[] = L"\\\\.\\";

int widen(wchar_t **out, const char *text)
{
    const int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    *out = count ? malloc((size_t)count * sizeof **out) : NULL;
    if (!*out)
        return count ? ENOMEM : EILSEQ;
    MultiByteToWideChar(CP_UTF8, 0, text, -1, *out, count);
    return 0;
}

int narrow(char **out, const wchar_t *text)
{
    const int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    *out = size ? malloc((size_t)size) : NULL;
    if (!*out)
        return ENOMEM;
    WideCharToMultiByte(CP_UTF8, 0, text, -1, *out, size, NULL, NULL);
    return 0;
}

void replace_wide(wchar_t *text, wchar_t old, wchar_t new)
{
    while ((text = wcschr(text, old)))
        *text++ = new;
}

static bool starts_with(const wchar_t *text, const wchar_t *start)
{
    return !wcsncmp(text, start, wcslen(start));
}

/* Resolves drives, "." and "..", and the names of devices, as every program does. */
static int full_path(wchar_t **out, const wchar_t *path)
{
    const DWORD room = GetFullPathNameW(path, 0, NULL, NULL);
    if (!room)
        return cause_of(FALSE);
    if (!(*out = calloc(room + COUNT_OF(LONG_SHARE), sizeof **out)))
        return ENOMEM;
    const DWORD count = GetFullPathNameW(path, room, *out, NULL);
    return count && count < room ? 0 : ENOENT; /* Another thread has changed the current folder. */
}

/* `path` has room for the prefix. */
static void allow_any_length(wchar_t *path)
{
    if (starts_with(path, LONG_PATH) || starts_with(path, DEVICE))
        return;
    const bool share = starts_with(path, L"\\\\");
    const wchar_t *prefix = share ? LONG_SHARE : LONG_PATH;
    wmemmove(path + wcslen(prefix), path + share, wcslen(path + share) + 1);
    wmemcpy(path, prefix, wcslen(prefix));
}

int widen_path(wchar_t **out, const char *path)
{
    wchar_t *given = NULL;
    *out = NULL;
    int cause = *path ? widen(&given, path) : ENOENT;
    if (cause)
        return cause;
    replace_wide(given, L'/', L'\\');
    cause = full_path(out, given);
    free(given);
    if (cause) {
        free(*out);
        *out = NULL;
        return cause;
    }
    allow_any_length(*out);
    return 0;
}

int narrow_path(char **out, wchar_t *path)
{
    if (starts_with(path, LONG_SHARE)) {
        path += wcslen(LONG_SHARE) - 1;
        *path = L'\\';
    } else if (starts_with(path, LONG_PATH) && wcschr(path, L':')) {
        path += wcslen(LONG_PATH);
    }
    replace_wide(path, L'\\', L'/');
    return narrow(out, path);
}

size_t os_root_size(const char *path)
{
    const size_t drive = isalpha((unsigned char)path[0]) && path[1] == ':' ? 2 : 0;
    return drive + (path[drive] == '/' || path[drive] == '\\');
}
