/* Names, links and folders. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/posix/posix.h"

size_t os_root_size(const char *path)
{
    return *path == '/';
}

int os_real_path(char **out, const char *path)
{
    *out = realpath(path, NULL);
    return cause_of(*out ? 0 : -1);
}

int os_set_modified(const char *path, struct timespec when)
{
    return cause_of(utimensat(AT_FDCWD, path, (struct timespec[]){when, when}, 0));
}

int os_make_private(const char *path)
{
    struct stat st;
    if (stat(path, &st))
        return cause_of(-1);
    return st.st_mode & 077 ? cause_of(chmod(path, st.st_mode & 07700)) : 0;
}

int os_rename(const char *from, const char *to)
{
    return cause_of(rename(from, to));
}

int os_remove(const char *path)
{
    return cause_of(unlink(path));
}

/* Linux says EPERM on a file system without links. */
int os_make_link(const char *path, const char *target)
{
    const int cause = cause_of(symlink(target, path));
    return cause == EPERM ? ENOTSUP : cause;
}

int os_make_alias(const char *path, const char *target)
{
    return os_make_link(path, target);
}

void os_read_link(const char *path, char *out, size_t size)
{
    const ssize_t n = readlink(path, out, size);
    out[n < 0 || (size_t)n == size ? 0 : n] = '\0';
}

static int read_names(DIR *dir, struct bytes *list)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return errno;
        if (names_add(list, entry->d_name))
            return ENOMEM;
    }
}

int os_list_folder(struct os_names *out, const char *path)
{
    *out = (struct os_names){0};
    DIR *dir = opendir(path);
    if (!dir)
        return cause_of(-1);
    struct bytes list = {0};
    const int cause = read_names(dir, &list);
    closedir(dir);
    return names_finish(out, &list, cause);
}

/* A folder that exists is not made again, since a read-only disk may refuse before it looks. */
int os_make_parents(const char *path, unsigned flags)
{
    char *folder = strdup(path);
    int cause = folder ? 0 : ENOMEM;
    for (char *slash = folder; !cause && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(folder, F_OK) && mkdir(folder, flags & OS_PRIVATE ? 0700 : 0777))
            cause = errno == EEXIST ? 0 : errno;
        *slash = '/';
    }
    free(folder);
    return cause;
}

int os_make_unique_folder(char *pattern)
{
    return cause_of(mkdtemp(pattern) ? 0 : -1);
}

int os_remove_folder(const char *path)
{
    return cause_of(rmdir(path));
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void os_remove_tree(const char *path)
{
    enum { OPEN_FOLDERS = 16 };
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
