/* Links. A user may make symbolic ones only in Developer Mode or as an administrator. */
#include "base/os/windows/win32.h"

#include <winioctl.h>

/* This is the start of what a symbolic link or a junction holds; only drivers' headers declare it.
 * A symbolic link has four bytes of flags before its names. Offsets and sizes count bytes. */
union reparse_data {
    struct {
        DWORD tag;
        WORD size, reserved; /* The size is that of all that follows these. */
        WORD target_offset, target_size, shown_offset, shown_size;
        wchar_t names[(MAXIMUM_REPARSE_DATA_BUFFER_SIZE - 16) / sizeof(wchar_t)];
    };
    char bytes[MAXIMUM_REPARSE_DATA_BUFFER_SIZE];
};

enum { AS_IT_IS = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT };

/* Symbolic links */

/* A link to a folder is of its own kind, and a relative target starts at the link's folder. */
static bool leads_to_folder(const char *path, const char *target)
{
    struct bytes whole = {0};
    struct os_info info;
    if (!os_root_size(target))
        bytes_printf(&whole, "%s/../", path);
    bytes_puts(&whole, target);
    const bool folder = !whole.failed && !os_path_info(whole.data, &info) && info.kind == OS_FOLDER;
    bytes_free(&whole);
    return folder;
}

/* Wine reports success and makes nothing, so this looks. */
int os_make_link(const char *path, const char *target)
{
    struct os_info info;
    wchar_t *wide_path = NULL, *wide_target = NULL;
    int cause = os_link_info(path, &info) ? widen_path(&wide_path, path) : EEXIST;
    if (!cause)
        cause = widen(&wide_target, target);
    if (!cause) {
        const DWORD flags = SYMBOLIC_LINK_FLAG_ALLOW_UNPRIVILEGED_CREATE |
                            (leads_to_folder(path, target) ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0);
        replace_wide(wide_target, L'/', L'\\');
        cause = cause_of(CreateSymbolicLinkW(wide_path, wide_target, flags));
    }
    free(wide_target);
    free(wide_path);
    return cause == EPERM || (!cause && os_link_info(path, &info)) ? ENOTSUP : cause;
}

/* Returns the target as it is shown to users, inside `data`; or NULL. */
static wchar_t *shown_target(union reparse_data *data)
{
    if (data->tag != IO_REPARSE_TAG_SYMLINK && data->tag != IO_REPARSE_TAG_MOUNT_POINT)
        return NULL;
    const size_t flags = data->tag == IO_REPARSE_TAG_SYMLINK ? sizeof(DWORD) : 0;
    const size_t start = (flags + data->shown_offset) / sizeof(wchar_t);
    const size_t end = start + data->shown_size / sizeof(wchar_t);
    if (end >= COUNT_OF(data->names))
        return NULL;
    data->names[end] = L'\0';
    return data->names + start;
}

void os_read_link(const char *path, char *out, size_t size)
{
    HANDLE file;
    *out = '\0';
    if (open_handle(&file, path, (struct opening){.flags = AS_IT_IS}))
        return;
    union reparse_data data;
    DWORD got;
    const bool is_reparse_point =
        DeviceIoControl(file, FSCTL_GET_REPARSE_POINT, NULL, 0, &data, sizeof data, &got, NULL);
    CloseHandle(file);
    wchar_t *wide = is_reparse_point ? shown_target(&data) : NULL;
    char *target = NULL;
    if (wide && !narrow_path(&target, wide) && strlen(target) < size)
        memcpy(out, target, strlen(target) + 1);
    free(target);
}

/* What stands in for them */

/* The target is stored as the kernel names it, with \??\ for \\?\, and again for show. Returns the
 * size of the data, or 0 if it does not fit. */
static DWORD describe_junction(union reparse_data *data, const wchar_t *target)
{
    enum { PREFIX = 4 };
    const size_t count = wcslen(target), both = count + 1 + count - PREFIX + 1;
    if (both > COUNT_OF(data->names))
        return 0;
    const size_t size = offsetof(union reparse_data, names) + both * sizeof *target;
    *data = (union reparse_data){
        .tag = IO_REPARSE_TAG_MOUNT_POINT,
        .size = (WORD)(size - offsetof(union reparse_data, target_offset)),
        .target_size = (WORD)(count * sizeof *target),
        .shown_offset = (WORD)((count + 1) * sizeof *target),
        .shown_size = (WORD)((count - PREFIX) * sizeof *target),
    };
    wmemcpy(data->names, target, count + 1);
    wmemcpy(data->names + count + 1, target + PREFIX, count - PREFIX + 1);
    data->names[1] = L'?';
    return (DWORD)size;
}

static int make_junction(const char *path, const wchar_t *wide_path, const wchar_t *target)
{
    union reparse_data data;
    DWORD size = describe_junction(&data, target);
    int cause = size ? cause_of(CreateDirectoryW(wide_path, NULL)) : ENAMETOOLONG;
    if (cause)
        return cause;
    HANDLE folder;
    cause =
        open_handle(&folder, path, (struct opening){.access = GENERIC_WRITE, .flags = AS_IT_IS});
    if (!cause) {
        cause = cause_of(
            DeviceIoControl(folder, FSCTL_SET_REPARSE_POINT, &data, size, NULL, 0, &size, NULL));
        CloseHandle(folder);
    }
    if (cause)
        RemoveDirectoryW(wide_path);
    return cause;
}

int os_make_alias(const char *path, const char *target)
{
    int cause = os_make_link(path, target);
    if (cause != ENOTSUP)
        return cause;
    wchar_t *from = NULL, *to = NULL;
    cause = widen_path(&from, path);
    if (!cause)
        cause = widen_path(&to, target);
    if (!cause && leads_to_folder(path, target))
        cause = make_junction(path, from, to);
    else if (!cause)
        cause = cause_of(CreateHardLinkW(from, to, NULL) || CopyFileW(to, from, TRUE));
    free(from);
    free(to);
    return cause;
}
