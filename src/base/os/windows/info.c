/* What is known of a file and of its disk. */
#include "base/os/windows/win32.h"

/* Windows counts ticks of 100 ns from the year 1601. */
enum { TICKS_PER_SECOND = 10000000, NANOSECONDS_PER_TICK = 100 };
static const int64_t SECONDS_BEFORE_1970 = 11644473600;

static struct timespec time_of(LARGE_INTEGER ticks)
{
    return (struct timespec){ticks.QuadPart / TICKS_PER_SECOND - SECONDS_BEFORE_1970,
                             (long)(ticks.QuadPart % TICKS_PER_SECOND * NANOSECONDS_PER_TICK)};
}

/* Not every reparse point is a link: a file that OneDrive keeps is one too. */
static enum os_kind kind_of(HANDLE file, DWORD attributes)
{
    FILE_ATTRIBUTE_TAG_INFO tag;
    if (attributes & FILE_ATTRIBUTE_REPARSE_POINT &&
        GetFileInformationByHandleEx(file, FileAttributeTagInfo, &tag, sizeof tag) &&
        IsReparseTagNameSurrogate(tag.ReparseTag))
        return OS_LINK;
    return attributes & FILE_ATTRIBUTE_DIRECTORY ? OS_FOLDER : OS_FILE;
}

int os_file_refresh(int fd, struct os_info *info)
{
    FILE_BASIC_INFO times;
    FILE_STANDARD_INFO sizes;
    if (!GetFileInformationByHandleEx(handle_of(fd), FileBasicInfo, &times, sizeof times) ||
        !GetFileInformationByHandleEx(handle_of(fd), FileStandardInfo, &sizes, sizeof sizes))
        return cause_of(FALSE);
    info->size = (uint64_t)sizes.EndOfFile.QuadPart;
    info->modified = time_of(times.LastWriteTime);
    info->changed = time_of(times.ChangeTime);
    info->deleted = sizes.DeletePending || !sizes.NumberOfLinks;
    return 0;
}

static int describe(struct os_info *out, HANDLE file)
{
    *out = (struct os_info){0};
    const DWORD type = GetFileType(file);
    if (type == FILE_TYPE_UNKNOWN)
        return EBADF;
    if (type != FILE_TYPE_DISK) {
        out->kind = OS_OTHER;
        return 0;
    }
    struct os_info info;
    BY_HANDLE_FILE_INFORMATION about;
    const int cause = GetFileInformationByHandle(file, &about)
                          ? os_file_refresh(descriptor_of(file), &info)
                          : cause_of(FALSE);
    if (cause)
        return cause;
    info.kind = kind_of(file, about.dwFileAttributes);
    info.device = about.dwVolumeSerialNumber;
    info.node = (uint64_t)about.nFileIndexHigh << 32 | about.nFileIndexLow;
    info.mine = is_mine(file);
    *out = info;
    return 0;
}

int os_file_info(int fd, struct os_info *out)
{
    return describe(out, handle_of(fd));
}

/* Another user's file may show its attributes and hide its owner. */
static int describe_path(struct os_info *out, const char *path, DWORD flags)
{
    struct opening how = {.access = FILE_READ_ATTRIBUTES | READ_CONTROL,
                          .flags = flags | FILE_FLAG_BACKUP_SEMANTICS};
    HANDLE file;
    *out = (struct os_info){0};
    int cause = open_handle(&file, path, how);
    how.access = FILE_READ_ATTRIBUTES;
    if (cause == EACCES)
        cause = open_handle(&file, path, how);
    if (cause)
        return cause;
    cause = describe(out, file);
    CloseHandle(file);
    return cause;
}

int os_path_info(const char *path, struct os_info *out)
{
    return describe_path(out, path, 0);
}

int os_link_info(const char *path, struct os_info *out)
{
    return describe_path(out, path, FILE_FLAG_OPEN_REPARSE_POINT);
}

/* On a folder, these two rights are those to list it and to add a file. */
int os_access(const char *path, unsigned flags)
{
    const DWORD access =
        (flags & OS_READ ? FILE_READ_DATA : 0) | (flags & OS_WRITE ? FILE_WRITE_DATA : 0);
    HANDLE file;
    const int cause = open_handle(
        &file, path, (struct opening){.access = access, .flags = FILE_FLAG_BACKUP_SEMANTICS});
    if (!cause)
        CloseHandle(file);
    return cause;
}

int os_set_modified(const char *path, struct timespec when)
{
    const uint64_t ticks = (uint64_t)((when.tv_sec + SECONDS_BEFORE_1970) * TICKS_PER_SECOND +
                                      when.tv_nsec / NANOSECONDS_PER_TICK);
    const FILETIME time = {(DWORD)ticks, (DWORD)(ticks >> 32)};
    HANDLE file;
    int cause = open_handle(
        &file, path,
        (struct opening){.access = FILE_WRITE_ATTRIBUTES, .flags = FILE_FLAG_BACKUP_SEMANTICS});
    if (cause)
        return cause;
    cause = cause_of(SetFileTime(file, NULL, &time, &time));
    CloseHandle(file);
    return cause;
}

/* Windows answers only for a folder, whose path must end with a backslash if it is a share's. */
static bool ask_disk(const char *path, ULARGE_INTEGER *available, ULARGE_INTEGER *size)
{
    struct os_info info;
    struct bytes folder = {0};
    wchar_t *wide = NULL;
    bool known = !os_path_info(path, &info);
    bytes_printf(&folder, "%s/%s", path, info.kind == OS_FOLDER ? "" : "../");
    known = known && !folder.failed && !widen_path(&wide, folder.data) &&
            GetDiskFreeSpaceExW(wide, available, size, NULL) && size->QuadPart;
    free(wide);
    bytes_free(&folder);
    return known;
}

uint64_t os_free_space(const char *path)
{
    ULARGE_INTEGER available, size;
    return ask_disk(path, &available, &size) ? available.QuadPart : UINT64_MAX;
}

uint64_t os_disk_size(const char *path)
{
    ULARGE_INTEGER available, size;
    return ask_disk(path, &available, &size) ? size.QuadPart : UINT64_MAX;
}
