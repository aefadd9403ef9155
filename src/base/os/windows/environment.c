/* What surrounds the process: its variables, the user's folders and libraries. */
#include "base/os/windows/win32.h"

enum { MAX_UNITS = 32768 }; /* No variable and no path is longer. */

/* Variables */

/* A caller keeps the value of a variable without freeing it, so each is converted once and kept
 * here. The library reads no variables. */
static struct {
    struct monitor monitor;
    struct bytes values; /* This is an array of pointers. */
} known;

/* Takes over `value`, and returns the copy that is kept. */
static const char *keep(char *value)
{
    monitor_enter(&known.monitor);
    char *kept = NULL, **values = (char **)known.values.data;
    for (size_t i = 0; !kept && i < known.values.size / sizeof *values; i++)
        kept = strcmp(values[i], value) ? NULL : values[i];
    if (kept)
        free(value);
    else
        bytes_append(&known.values, &value, sizeof value);
    monitor_leave(&known.monitor);
    return kept ? kept : value;
}

const char *os_getenv(const char *name)
{
    wchar_t *wide_name, wide[MAX_UNITS];
    char *value;
    if (widen(&wide_name, name))
        return NULL;
    *wide = L'\0';
    const bool set = GetEnvironmentVariableW(wide_name, NULL, 0) != 0;
    GetEnvironmentVariableW(wide_name, wide, COUNT_OF(wide));
    free(wide_name);
    return set && !narrow(&value, wide) ? keep(value) : NULL;
}

/* Folders */

/* `count` is what the call that filled `wide` returned. Only an absolute path will do. */
static bool append_folder(struct bytes *out, wchar_t *wide, DWORD count)
{
    char *path;
    if (!count || count >= MAX_UNITS)
        return false;
    if (narrow_path(&path, wide))
        return out->failed = true;
    size_t size = strlen(path);
    size -= path[size - 1] == '/';
    const bool absolute = os_root_size(path);
    if (absolute)
        bytes_append(out, path, size);
    free(path);
    return absolute;
}

static bool append_variable(struct bytes *out, const wchar_t *name, wchar_t *room)
{
    return name && append_folder(out, room, GetEnvironmentVariableW(name, room, MAX_UNITS));
}

/* HOME is passed over, as Python and Node do, since a Unix shell may have set it to anything. */
bool os_user_folder(struct bytes *out, enum os_folder kind)
{
    static const wchar_t *const variables[][2] = {
        [OS_HOME] = {L"USERPROFILE"},
        [OS_STATE] = {L"XDG_STATE_HOME", L"LOCALAPPDATA"},
        [OS_CACHE] = {L"XDG_CACHE_HOME", L"LOCALAPPDATA"},
        [OS_CONFIG] = {L"XDG_CONFIG_HOME", L"APPDATA"},
    };
    wchar_t wide[MAX_UNITS];
    if (kind == OS_TEMPORARY)
        return append_folder(out, wide, GetTempPathW(COUNT_OF(wide), wide));
    return append_variable(out, variables[kind][0], wide) ||
           append_variable(out, variables[kind][1], wide);
}

char *os_program(void)
{
    wchar_t wide[MAX_UNITS];
    char *path = NULL;
    if (GetModuleFileNameW(NULL, wide, COUNT_OF(wide)))
        narrow_path(&path, wide);
    return path;
}

/* Libraries */

/* A library that is damaged must not bring up a dialogue. */
void *os_library_open(const char *name)
{
    wchar_t *wide;
    if (widen(&wide, name))
        return NULL;
    DWORD mode = 0;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    HMODULE library = LoadLibraryExW(wide, NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    SetThreadErrorMode(mode, NULL);
    free(wide);
    return library;
}

void *os_library_find(void *library, const char *symbol)
{
    return (void *)GetProcAddress(library, symbol);
}

void os_library_close(void *library)
{
    if (library)
        FreeLibrary(library);
}
