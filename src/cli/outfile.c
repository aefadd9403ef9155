#include "cli/outfile.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/platform.h"

static const char PATTERN[] = ".trit-unfinished-XXXXXX";
enum { RANDOM_LETTERS = 6, UNLOCKED_SECONDS = 60 };

/* What to remove if the program is told to stop. A signal handler can reach only a global. */
static const char *_Atomic unfinished;

static void remove_and_stop(int number)
{
    const char *path = atomic_load(&unfinished);
    if (path)
        unlink(path);
    raise(number); /* the default action is back */
}

/* Signals that are ignored or handled do not end the program, and are left alone. */
static void remove_on_signals(const char *path)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP};
    atomic_store(&unfinished, path);
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) || action.sa_handler != SIG_DFL)
            continue;
        action.sa_handler = remove_and_stop;
        action.sa_flags = SA_RESETHAND;
        sigaction(fatal[i], &action, NULL);
    }
}

static int fail_write(const struct outfile *f, struct trit_error *err)
{
    return fail(err, TRIT_E_IO, "%s: cannot be written: %s", f->name, strerror(errno));
}

/* A writer holds the lock from before its first byte, so an empty file is given time to get it. */
static void remove_if_abandoned(int folder, const char *name)
{
    struct stat st;
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return;
    if (!fstat(fd, &st) && S_ISREG(st.st_mode) &&
        (st.st_size || st.st_mtime + UNLOCKED_SECONDS < time(NULL)) &&
        !flock(fd, LOCK_SH | LOCK_NB))
        unlinkat(folder, name, 0);
    close(fd);
}

/* What killed processes left. */
static void sweep(const char *folder)
{
    DIR *dir = opendir(folder);
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (strlen(entry->d_name) == strlen(PATTERN) &&
            !strncmp(entry->d_name, PATTERN, strlen(PATTERN) - RANDOM_LETTERS))
            remove_if_abandoned(dirfd(dir), entry->d_name);
    closedir(dir);
}

/* In the target's folder, and with no name where that can be. */
static int create_beside(struct outfile *f)
{
    const char *slash = strrchr(f->target, '/');
    char *folder = slash ? strndup(f->target, (size_t)(slash + 1 - f->target)) : strdup("./");
    if (!folder)
        return -1;
    sweep(folder);
    bytes_printf(&f->temporary, "%s%s", folder, PATTERN);
    int fd = f->temporary.failed ? -1 : platform_create_nameless(folder);
    free(folder);
    f->nameless = fd >= 0;
    return f->nameless || f->temporary.failed ? fd : mkstemp(f->temporary.data);
}

/* A link cannot replace a file, so it goes to the target only if there is none. */
static int give_name(struct outfile *f)
{
    if (!platform_name_file(fileno(f->stream), f->target))
        return 0;
    int unused = errno == EEXIST ? mkstemp(f->temporary.data) : -1;
    if (unused < 0)
        return -1;
    close(unused);
    f->nameless = false;
    remove_on_signals(f->temporary.data);
    unlink(f->temporary.data);
    return platform_name_file(fileno(f->stream), f->temporary.data);
}

/* `old` describes the file that is to be replaced, if there is one. */
static int create_temporary(struct outfile *f, const struct stat *old, mode_t mode)
{
    f->target = old ? realpath(f->name, NULL) : strdup(f->name);
    if (!f->target || (old && access(f->target, W_OK)))
        return -1;
    int fd = create_beside(f);
    if (fd < 0) {
        bytes_truncate(&f->temporary, 0);
        return -1;
    }
    flock(fd, LOCK_EX); /* where there are no locks, nothing is swept either */
    if (!f->nameless)
        remove_on_signals(f->temporary.data);
    mode_t mask = umask(0);
    umask(mask);
    fchmod(fd, old ? old->st_mode & 0777 : mode & ~mask); /* not every file system has modes */
    return fd;
}

/* A name such as /dev/stdout may lead to a regular file, which the shell holds open. */
static bool is_standard_output(const struct stat *file)
{
    struct stat out;
    return !fstat(STDOUT_FILENO, &out) && out.st_dev == file->st_dev && out.st_ino == file->st_ino;
}

int outfile_open(struct outfile *f, const char *path, mode_t mode, struct trit_error *err)
{
    bool dash = !strcmp(path, "-");
    *f = (struct outfile){.name = dash ? "standard output" : path};
    struct stat old;
    bool exists = !stat(path, &old);
    int fd;
    if (dash || (exists && S_ISREG(old.st_mode) && is_standard_output(&old)))
        fd = dup(STDOUT_FILENO);
    else if (exists && !S_ISREG(old.st_mode))
        fd = open(path, O_WRONLY | O_CLOEXEC);
    else
        fd = create_temporary(f, exists ? &old : NULL, mode);
    f->stream = fd < 0 ? NULL : fdopen(fd, "w");
    int rc = f->stream ? 0 : fail_write(f, err);
    if (rc && fd >= 0)
        close(fd);
    return rc;
}

int outfile_write(struct outfile *f, const void *data, size_t size, struct trit_error *err)
{
    return fwrite(data, 1, size, f->stream) == size ? 0 : fail_write(f, err);
}

int outfile_close(struct outfile *f, int rc, struct trit_error *err)
{
    bool renames = f->temporary.size;
    if (!rc && (fflush(f->stream) || ferror(f->stream) || (renames && fsync(fileno(f->stream)))))
        rc = fail_write(f, err);
    if (!rc && f->nameless && give_name(f))
        rc = fail_write(f, err);
    renames &= !f->nameless;
    if (!rc && renames && rename(f->temporary.data, f->target))
        rc = fail_write(f, err);
    if (rc && renames)
        unlink(f->temporary.data);
    if (f->stream && fclose(f->stream) && !rc) /* last, for it gives up the lock */
        rc = fail_write(f, err);
    atomic_store(&unfinished, NULL);
    bytes_free(&f->temporary);
    free(f->target);
    *f = (struct outfile){0};
    return rc;
}
