/* Write, then rename. A draft has no name where the system allows that. Elsewhere it has a random
 * one, and its writer holds a lock on it, by which a sweep tells it from an abandoned draft. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/posix/posix.h"

enum { UNLOCKED_SECONDS = 60 };

/* A writer holds the lock from before its first byte, so an empty file is given time to get it. */
static void remove_if_abandoned(int folder, const char *name)
{
    struct stat st;
    const int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (!fstat(fd, &st) && S_ISREG(st.st_mode) &&
        (st.st_size || st.st_mtime + UNLOCKED_SECONDS < time(NULL)) &&
        !flock(fd, LOCK_SH | LOCK_NB))
        unlinkat(folder, name, 0);
    close(fd);
}

void os_sweep_drafts(const char *folder)
{
    DIR *dir = opendir(folder);
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (is_draft_name(entry->d_name))
            remove_if_abandoned(dirfd(dir), entry->d_name);
    closedir(dir);
}

/* Gives the draft an unused temporary name, and creates it if *fd is OS_NO_FILE. mkstemp() would
 * ignore the umask, which a thread cannot read without changing it. */
static int take_temporary_name(struct os_draft *d, int *fd, unsigned flags)
{
    int cause = EEXIST;
    for (int tries = 0; cause == EEXIST && tries < NAME_TRIES; tries++) {
        if (randomize_name(d->temporary.data))
            return EIO;
        cause = *fd < 0 ? os_open(fd, d->temporary.data, OS_WRITE | OS_NEW | flags)
                        : nameless_link(*fd, d->temporary.data);
    }
    d->named = !cause;
    return cause;
}

static int create_beside_target(struct os_draft *d, int *fd, bool private)
{
    const char *slash = strrchr(d->target, '/');
    bytes_append(&d->temporary, slash ? d->target : "./",
                 slash ? (size_t)(slash + 1 - d->target) : strlen("./"));
    if (d->temporary.failed)
        return ENOMEM;
    if (d->flags & OS_SWEEP)
        os_sweep_drafts(d->temporary.data);
    *fd = nameless_create(d->temporary.data, private ? 0600 : 0666);
    bytes_puts(&d->temporary, DRAFT_PATTERN);
    if (d->temporary.failed)
        return ENOMEM;
    return *fd < 0 ? take_temporary_name(d, fd, private ? OS_PRIVATE : 0) : 0;
}

int os_draft_open(struct os_draft *d, const char *path, unsigned flags)
{
    *d = (struct os_draft){.target = strdup(path), .flags = flags};
    struct stat old;
    const bool inherits = flags & OS_SAME_MODE && !stat(path, &old);
    int fd = OS_NO_FILE;
    int cause = d->target ? create_beside_target(d, &fd, inherits || flags & OS_PRIVATE) : ENOMEM;
    if (!cause) {
        os_lock(fd, 0); /* Where there are no locks, nothing is swept either. */
        if (inherits)
            fchmod(fd, old.st_mode & 0777); /* Not every file system has modes. */
        cause = os_open_stream(&d->stream, fd);
    }
    os_close(fd);
    if (cause)
        os_draft_discard(d);
    return cause;
}

int os_draft_write(struct os_draft *d, const void *data, size_t size)
{
    return os_write(fileno(d->stream), data, size);
}

/* A hard link claims a name in one step. On a file system without them, a look has to do. */
static int claim_target(const struct os_draft *d)
{
    struct os_info taken;
    if (!link(d->temporary.data, d->target))
        return 0;
    return os_link_info(d->target, &taken) ? os_rename(d->temporary.data, d->target) : EEXIST;
}

/* A link cannot replace a file, so a nameless draft goes straight to the target only if there is
 * none. */
static int put_in_place(struct os_draft *d)
{
    int fd = fileno(d->stream), cause = 0;
    if (!d->named) {
        cause = nameless_link(fd, d->target);
        if (cause != EEXIST || d->flags & OS_NEW)
            return cause;
        cause = take_temporary_name(d, &fd, 0);
    }
    if (cause || d->flags & OS_NEW)
        return cause ? cause : claim_target(d);
    cause = os_rename(d->temporary.data, d->target);
    d->named = cause;
    return cause;
}

/* A network file system reports a failed write when a descriptor is closed. Closing a copy gets
 * that report, and keeps the lock. */
static int flush(const struct os_draft *d)
{
    if (fflush(d->stream) || ferror(d->stream))
        return cause_of(-1);
    const int fd = fileno(d->stream);
    if (d->flags & OS_DURABLE)
        return os_sync(fd);
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return cause_of(copy < 0 ? copy : close(copy));
}

/* Signals wait while the draft changes names, so that none leaves it under the temporary one. */
int os_draft_commit(struct os_draft *d)
{
    int cause = flush(d);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (!cause)
        cause = put_in_place(d);
    os_draft_discard(d);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return cause;
}

/* The stream is closed last, since that gives up the lock. */
void os_draft_discard(struct os_draft *d)
{
    if (d->named)
        unlink(d->temporary.data);
    if (d->stream)
        fclose(d->stream);
    bytes_free(&d->temporary);
    free(d->target);
    *d = (struct os_draft){0};
}
