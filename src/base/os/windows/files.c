/* Open files and pipes. */
#include <fcntl.h>
#include <io.h>
#include <math.h>

#include "base/os/windows/win32.h"

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, PIPE_BYTES = 64 << 10 };
static const double LONGEST_PAUSE = 0.02;

HANDLE handle_of(int fd)
{
    static const DWORD standard[] = {STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE};
    /* As a handle, OS_NO_FILE would stand for this process. */
    return fd < 0 ? NULL : fd <= OS_STDERR ? GetStdHandle(standard[fd]) : LongToHandle(fd);
}

/* Opening */

static bool is_folder(const wchar_t *path)
{
    const DWORD attributes = GetFileAttributesW(path);
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

int open_handle(HANDLE *out, const char *path, struct opening how)
{
    wchar_t *wide;
    *out = INVALID_HANDLE_VALUE;
    int cause = widen_path(&wide, path);
    if (cause)
        return cause;
    *out = CreateFileW(wide, how.access, SHARE_ALL, how.security,
                       how.disposition ? how.disposition : OPEN_EXISTING, how.flags, NULL);
    cause = cause_of(*out != INVALID_HANDLE_VALUE);
    if (cause == EACCES && !(how.flags & FILE_FLAG_BACKUP_SEMANTICS) && is_folder(wide))
        cause = how.disposition == CREATE_NEW ? EEXIST : EISDIR;
    free(wide);
    return cause;
}

/* A handle appends if that is its only right to write. It must also be able to read, to lock. */
static DWORD access_of(unsigned flags)
{
    if (flags & OS_APPEND)
        return FILE_GENERIC_READ | (FILE_GENERIC_WRITE & ~FILE_WRITE_DATA);
    if (flags & OS_WRITE)
        return GENERIC_WRITE | FILE_READ_ATTRIBUTES | (flags & OS_READ ? GENERIC_READ : 0);
    return GENERIC_READ;
}

int os_open(int *fd, const char *path, unsigned flags)
{
    struct privacy privacy;
    const struct opening how = {
        .access = access_of(flags),
        .disposition = flags & OS_NEW      ? CREATE_NEW
                       : flags & OS_CREATE ? OPEN_ALWAYS
                                           : OPEN_EXISTING,
        .security = flags & OS_PRIVATE ? &privacy.attributes : NULL,
    };
    HANDLE file = NULL;
    int cause = how.security ? privacy_init(&privacy, false) : 0;
    if (!cause)
        cause = open_handle(&file, path, how);
    *fd = cause ? OS_NO_FILE : descriptor_of(file);
    return cause;
}

int create_in_folder(HANDLE *out, struct bytes *folder, struct opening how)
{
    bytes_puts(folder, DRAFT_PATTERN);
    int cause = folder->failed ? ENOMEM : EEXIST;
    for (int tries = 0; cause == EEXIST && tries < NAME_TRIES; tries++)
        cause = randomize_name(folder->data) ? EIO : open_handle(out, folder->data, how);
    return cause;
}

/* Windows keeps a temporary file in memory for as long as it has room. */
int os_open_scratch(int *fd)
{
    struct privacy privacy;
    const struct opening how = {GENERIC_READ | GENERIC_WRITE, CREATE_NEW,
                                FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE,
                                &privacy.attributes};
    struct bytes path = {0};
    const bool has_folder = os_user_folder(&path, OS_TEMPORARY);
    bytes_puts(&path, "/");
    HANDLE file = NULL;
    int cause = has_folder ? privacy_init(&privacy, false) : ENOENT;
    if (!cause)
        cause = create_in_folder(&file, &path, how);
    bytes_free(&path);
    *fd = cause ? OS_NO_FILE : descriptor_of(file);
    return cause;
}

int os_open_stream(FILE **out, int fd)
{
    HANDLE self = GetCurrentProcess(), copy;
    *out = NULL;
    if (!DuplicateHandle(self, handle_of(fd), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return cause_of(FALSE);
    const int own = _open_osfhandle((intptr_t)copy, _O_WRONLY | _O_BINARY | _O_NOINHERIT);
    *out = own < 0 ? NULL : _fdopen(own, "wb");
    if (own < 0)
        CloseHandle(copy);
    else if (!*out)
        _close(own);
    return *out ? 0 : EMFILE;
}

int os_pipe(int *reader, int *writer)
{
    HANDLE ends[2];
    const int cause = cause_of(CreatePipe(&ends[0], &ends[1], NULL, PIPE_BYTES));
    *reader = cause ? OS_NO_FILE : descriptor_of(ends[0]);
    *writer = cause ? OS_NO_FILE : descriptor_of(ends[1]);
    return cause;
}

/* The C library holds the standard streams' handles too, and so has to know. */
void os_close(int fd)
{
    if (fd > OS_STDERR)
        CloseHandle(handle_of(fd));
    else if (fd >= 0)
        _close(fd);
}

/* Reading and writing */

/* The kernel locks a whole buffer in memory, and a network share refuses a very large one. */
static DWORD one_transfer(size_t size)
{
    return (DWORD)min_size(size, 16 << 20);
}

static OVERLAPPED at_offset(uint64_t offset)
{
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

/* Windows reports the end as an error. From an open pipe, no bytes are only an empty write. */
static int read_some(HANDLE file, OVERLAPPED *at, void *out, size_t size, size_t *got)
{
    DWORD n = 0;
    BOOL done;
    do
        done = ReadFile(file, out, one_transfer(size), &n, at);
    while (done && size && !n && !at && PeekNamedPipe(file, NULL, 0, NULL, NULL, NULL));
    *got = n;
    return cause_of(done || GetLastError() == ERROR_HANDLE_EOF ||
                    GetLastError() == ERROR_BROKEN_PIPE);
}

/* While a thread waits in ReadFile(), every other call on that pipe waits too. A GPU's driver asks
 * about standard input as it is loaded, and would hang. So this waits outside the call. */
int os_read(int fd, void *out, size_t size, size_t *got)
{
    HANDLE file = handle_of(fd);
    if (is_console(file))
        return console_read(file, out, size, got);
    if (fd == OS_STDIN)
        os_readable(fd, INFINITY);
    return read_some(file, NULL, out, size, got);
}

int os_read_at(int fd, uint64_t offset, void *out, size_t size, size_t *got)
{
    OVERLAPPED at = at_offset(offset);
    return read_some(handle_of(fd), &at, out, size, got);
}

static bool would_block(HANDLE file)
{
    DWORD waiting;
    if (is_console(file))
        return !console_has_keys(file);
    return GetFileType(file) == FILE_TYPE_PIPE &&
           PeekNamedPipe(file, NULL, 0, NULL, &waiting, NULL) && !waiting;
}

/* An anonymous pipe cannot be waited for. The pauses start short, for a writer that is busy. */
bool os_readable(int fd, double seconds)
{
    const double start = clock_seconds();
    while (would_block(handle_of(fd))) {
        const double waited = clock_seconds() - start;
        if (waited >= seconds)
            return false;
        os_sleep(fmin(waited, LONGEST_PAUSE));
    }
    return true;
}

int os_write(int fd, const void *data, size_t size)
{
    DWORD n;
    for (size_t done = 0; done < size; done += n)
        if (!WriteFile(handle_of(fd), (const char *)data + done, one_transfer(size - done), &n,
                       NULL))
            return cause_of(FALSE);
    return 0;
}

/* A handle that appends has no right to truncate, so that takes a second one. */
int os_truncate(int fd, uint64_t size)
{
    HANDLE writer = ReOpenFile(handle_of(fd), GENERIC_WRITE, SHARE_ALL, 0);
    if (writer == INVALID_HANDLE_VALUE)
        return cause_of(FALSE);
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)size};
    const int cause =
        cause_of(SetFileInformationByHandle(writer, FileEndOfFileInfo, &end, sizeof end));
    CloseHandle(writer);
    return cause;
}

int os_sync(int fd)
{
    return cause_of(FlushFileBuffers(handle_of(fd)));
}

/* Windows keeps others from reading a locked byte, so the lock is on one far past the end of any
 * file. Python's filelock takes the first byte instead. */
int os_lock(int fd, unsigned flags)
{
    const uint64_t far_byte = (uint64_t)1 << 62;
    const uint64_t first = flags & OS_LOCK_FILE ? 0 : far_byte, count = far_byte + 1 - first;
    OVERLAPPED at = at_offset(first);
    const DWORD how =
        LOCKFILE_EXCLUSIVE_LOCK | (flags & OS_NO_WAIT ? LOCKFILE_FAIL_IMMEDIATELY : 0);
    const int cause =
        cause_of(LockFileEx(handle_of(fd), how, 0, (DWORD)count, (DWORD)(count >> 32), &at));
    return cause == EBUSY ? EWOULDBLOCK : cause;
}
