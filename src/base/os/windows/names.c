/* Resolving, changing and removing the name of a file. */
#include "base/os/windows/win32.h"

/* A virus scanner or an indexer opens each new file for a moment, and keeps others from moving it.
 * The pauses double, and add up to about a second. */
enum { BUSY_TRIES = 10 };

static bool pause_if_busy(int cause, int tries)
{
    if ((cause != EBUSY && cause != EACCES) || tries == BUSY_TRIES)
        return false;
    Sleep(1U << tries);
    return true;
}

static int final_path(char **out, HANDLE file)
{
    const DWORD room = GetFinalPathNameByHandleW(file, NULL, 0, 0) + 1;
    wchar_t *wide = calloc(room, sizeof *wide);
    if (!wide)
        return ENOMEM;
    const DWORD count = GetFinalPathNameByHandleW(file, wide, room, 0);
    const int cause = !count ? cause_of(FALSE) : count < room ? narrow_path(out, wide) : ENOENT;
    free(wide);
    return cause;
}

int os_real_path(char **out, const char *path)
{
    HANDLE file;
    *out = NULL;
    int cause = open_handle(&file, path, (struct opening){.flags = FILE_FLAG_BACKUP_SEMANTICS});
    if (cause)
        return cause;
    cause = final_path(out, file);
    CloseHandle(file);
    return cause;
}

/* Only the newer call replaces a file that is open, and only NTFS and ReFS have it. */
static int rename_once(HANDLE file, FILE_RENAME_INFO *to, DWORD size, bool replace)
{
    enum { REPLACE = 1, POSIX_SEMANTICS = 2 };
    to->Flags = REPLACE | POSIX_SEMANTICS;
    if (replace && SetFileInformationByHandle(file, FileRenameInfoEx, to, size))
        return 0;
    to->Flags = replace ? REPLACE : 0;
    return cause_of(SetFileInformationByHandle(file, FileRenameInfo, to, size));
}

int rename_handle(HANDLE file, const char *to, bool replace)
{
    wchar_t *wide;
    int cause = widen_path(&wide, to);
    if (cause)
        return cause;
    const size_t name_bytes = wcslen(wide) * sizeof *wide;
    FILE_RENAME_INFO *request = calloc(1, sizeof *request + name_bytes);
    cause = ENOMEM;
    if (request) {
        request->FileNameLength = (DWORD)name_bytes;
        memcpy((char *)request + offsetof(FILE_RENAME_INFO, FileName), wide,
               name_bytes + sizeof *wide);
        int tries = 0;
        do
            cause = rename_once(file, request, (DWORD)(sizeof *request + name_bytes), replace);
        while (pause_if_busy(cause, tries++));
    }
    free(request);
    free(wide);
    return cause;
}

/* This opens a link itself, and not what it leads to. */
static int open_to_delete(HANDLE *out, const char *path)
{
    const struct opening how = {.access = DELETE,
                                .flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT};
    int cause, tries = 0;
    do
        cause = open_handle(out, path, how);
    while (cause == EBUSY && pause_if_busy(cause, tries++));
    return cause;
}

int os_rename(const char *from, const char *to)
{
    HANDLE file;
    int cause = open_to_delete(&file, from);
    if (cause)
        return cause;
    cause = rename_handle(file, to, true);
    CloseHandle(file);
    return cause;
}

/* With the newer call, the name goes at once even if the file is open or marked as read-only. */
int os_remove(const char *path)
{
    enum { DO_DELETE = 1, POSIX_SEMANTICS = 2, IGNORE_READ_ONLY = 0x10 };
    DWORD newer = DO_DELETE | POSIX_SEMANTICS | IGNORE_READ_ONLY;
    struct os_info info;
    HANDLE file;
    int cause = os_link_info(path, &info);
    if (!cause)
        cause = info.kind == OS_FOLDER ? EISDIR : open_to_delete(&file, path);
    if (cause)
        return cause;
    if (!SetFileInformationByHandle(file, FileDispositionInfoEx, &newer, sizeof newer))
        cause = delete_on_close(file, true);
    CloseHandle(file);
    return cause;
}

int delete_on_close(HANDLE file, bool wanted)
{
    FILE_DISPOSITION_INFO request = {wanted};
    return cause_of(
        SetFileInformationByHandle(file, FileDispositionInfo, &request, sizeof request));
}
