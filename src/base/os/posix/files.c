/* Open files, and what is known of a file. */
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/os/posix/posix.h"

bool os_out_of_room(int cause)
{
    return cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
}

int os_open(int *fd, const char *path, unsigned flags)
{
    const bool writes = flags & (OS_WRITE | OS_APPEND);
    const int how = (writes ? flags & OS_READ ? O_RDWR : O_WRONLY : O_RDONLY) | O_CLOEXEC |
                    (flags & OS_APPEND ? O_APPEND : 0) | (flags & OS_CREATE ? O_CREAT : 0) |
                    (flags & OS_NEW ? O_CREAT | O_EXCL : 0) | (flags & OS_NO_WAIT ? O_NONBLOCK : 0);
    do
        *fd = open(path, how, flags & OS_PRIVATE ? 0600 : 0666);
    while (*fd < 0 && errno == EINTR);
    return cause_of(*fd);
}

int os_open_stream(FILE **out, int fd)
{
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    *out = copy < 0 ? NULL : fdopen(copy, "w");
    const int cause = cause_of(*out ? 0 : -1);
    if (cause)
        os_close(copy);
    return cause;
}

/* macOS has no pipe2(). */
int os_pipe(int *reader, int *writer)
{
    int ends[2] = {OS_NO_FILE, OS_NO_FILE};
    const int cause = cause_of(pipe(ends));
    for (size_t i = 0; !cause && i < COUNT_OF(ends); i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    *reader = ends[0];
    *writer = ends[1];
    return cause;
}

void os_close(int fd)
{
    if (fd >= 0)
        close(fd);
}

/* macOS refuses to move more than this in one call. */
static size_t one_transfer(size_t size)
{
    return min_size(size, INT_MAX);
}

int os_read(int fd, void *out, size_t size, size_t *got)
{
    ssize_t n;
    do
        n = read(fd, out, one_transfer(size));
    while (n < 0 && errno == EINTR);
    *got = n < 0 ? 0 : (size_t)n;
    return cause_of(n);
}

int os_read_at(int fd, uint64_t offset, void *out, size_t size, size_t *got)
{
    ssize_t n;
    do
        n = pread(fd, out, one_transfer(size), (off_t)offset);
    while (n < 0 && errno == EINTR);
    *got = n < 0 ? 0 : (size_t)n;
    return cause_of(n);
}

bool os_readable(int fd, double seconds)
{
    const double deadline = clock_seconds() + seconds;
    int ready;
    do {
        const double milliseconds = ceil(1e3 * (deadline - clock_seconds()));
        ready = poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1,
                     (int)fmin(fmax(milliseconds, 0), INT_MAX));
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}

int os_write(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t n = write(fd, (const char *)data + done, one_transfer(size - done));
        if (n < 0 && errno != EINTR)
            return cause_of(n);
        done += n < 0 ? 0 : (size_t)n;
    }
    return 0;
}

int os_truncate(int fd, uint64_t size)
{
    return cause_of(ftruncate(fd, (off_t)size));
}

/* On macOS, fsync() leaves the data in the drive's own cache. Not every file system can do more. */
int os_sync(int fd)
{
#ifdef __APPLE__
    if (!fcntl(fd, F_FULLFSYNC))
        return 0;
#endif
    return cause_of(fsync(fd));
}

int os_lock(int fd, unsigned flags)
{
    int cause;
    do
        cause = cause_of(flock(fd, LOCK_EX | (flags & OS_NO_WAIT ? LOCK_NB : 0)));
    while (cause == EINTR);
    return cause;
}

static enum os_kind kind_of(mode_t mode)
{
    return S_ISREG(mode) ? OS_FILE : S_ISDIR(mode) ? OS_FOLDER : S_ISLNK(mode) ? OS_LINK : OS_OTHER;
}

/* `result` is that of the call which filled *st. */
static int describe(struct os_info *out, int result, const struct stat *st)
{
    *out = (struct os_info){0};
    if (result)
        return cause_of(result);
    *out = (struct os_info){
        .kind = kind_of(st->st_mode),
        .size = (uint64_t)st->st_size,
        .device = (uint64_t)st->st_dev,
        .node = st->st_ino,
        .mine = st->st_uid == geteuid(),
        .deleted = !st->st_nlink,
    };
#ifdef __APPLE__
    out->modified = st->st_mtimespec;
    out->changed = st->st_ctimespec;
#else
    out->modified = st->st_mtim;
    out->changed = st->st_ctim;
#endif
    return 0;
}

int os_file_info(int fd, struct os_info *out)
{
    struct stat st;
    return describe(out, fstat(fd, &st), &st);
}

int os_file_refresh(int fd, struct os_info *info)
{
    return os_file_info(fd, info);
}

int os_path_info(const char *path, struct os_info *out)
{
    struct stat st;
    return describe(out, stat(path, &st), &st);
}

int os_link_info(const char *path, struct os_info *out)
{
    struct stat st;
    return describe(out, lstat(path, &st), &st);
}

/* A folder is of use only if it can also be entered. */
int os_access(const char *path, unsigned flags)
{
    struct os_info info;
    const bool folder = flags && !os_path_info(path, &info) && info.kind == OS_FOLDER;
    return cause_of(access(path, (flags & OS_READ ? R_OK : 0) | (flags & OS_WRITE ? W_OK : 0) |
                                     (folder ? X_OK : 0)));
}

/* Some file systems, such as those of FUSE, report no size at all. */
uint64_t os_free_space(const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) || !disk.f_blocks)
        return UINT64_MAX;
    return (uint64_t)disk.f_bavail * disk.f_frsize;
}

uint64_t os_disk_size(const char *path)
{
    struct statvfs disk;
    if (statvfs(path, &disk) || !disk.f_blocks)
        return UINT64_MAX;
    return (uint64_t)disk.f_blocks * disk.f_frsize;
}
