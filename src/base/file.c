#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"

enum { JSON_LIMIT = 256 << 20 };

static int fail_errno(struct trit_error *err, const char *path)
{
    if (errno == ENOENT)
        return fail(err, TRIT_E_NOT_FOUND, "%s: no such file", path);
    if (errno == ENOMEM)
        return fail_nomem(err);
    return fail(err, TRIT_E_IO, "%s: %s", path, strerror(errno));
}

int file_open(struct file *file, const char *path, struct trit_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not hang us */
    if (fd < 0)
        return fail_errno(err, path);
    struct stat st;
    char *copy = NULL;
    int rc = 0;
    if (fstat(fd, &st))
        rc = fail_errno(err, path);
    else if (!S_ISREG(st.st_mode))
        rc = fail(err, TRIT_E_IO, "%s: not a regular file", path);
    else
        copy = strdup(path);
    if (!copy) {
        close(fd);
        return rc ? rc : fail_nomem(err);
    }
    *file = (struct file){.path = copy, .fd = fd, .size = (uint64_t)st.st_size};
    return 0;
}

void file_close(struct file *file)
{
    if (file->path)
        close(file->fd);
    free(file->path);
    *file = (struct file){0};
}

int file_read_at(const struct file *file, uint64_t offset, void *out, size_t size,
                 struct trit_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(file->fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (n == 0)
            return fail(err, TRIT_E_FORMAT, "%s: the file is truncated", file->path);
        if (n < 0 && errno != EINTR)
            return fail_errno(err, file->path);
        if (n > 0)
            done += (size_t)n;
    }
    return 0;
}

int file_read_stream(int fd, const char *name, size_t limit, struct bytes *out,
                     struct trit_error *err)
{
    char chunk[1 << 16];
    for (size_t total = 0;;) {
        ssize_t n = read(fd, chunk, sizeof chunk);
        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0)
            return fail_errno(err, name);
        total += (size_t)n;
        if (total > limit)
            return fail(err, TRIT_E_ARGUMENT, "%s: longer than the limit of %zu bytes", name,
                        limit);
        bytes_append(out, chunk, (size_t)n);
        if (out->failed)
            return fail_nomem(err);
        if (n == 0)
            return 0;
    }
}

int file_read_text_stream(int fd, const char *name, size_t limit, struct bytes *out,
                          struct trit_error *err)
{
    size_t start = out->size;
    int rc = file_read_stream(fd, name, limit, out, err);
    if (!rc && !strncmp(out->data + start, "\xef\xbb\xbf", 3)) {
        memmove(out->data + start, out->data + start + 3, out->size - start - 3);
        bytes_truncate(out, out->size - 3);
    }
    return rc;
}

int file_read_text(const char *path, size_t limit, struct bytes *out, struct trit_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, path);
    int rc = file_read_text_stream(fd, path, limit, out, err);
    close(fd);
    return rc;
}

int file_read_json(const char *path, json_t **out, struct trit_error *err)
{
    struct bytes text = {0};
    int rc = file_read_text(path, JSON_LIMIT, &text, err);
    if (!rc && (rc = json_parse(bytes_span(&text), JSON_ALLOW_NUL, out, err)))
        error_prefix(err, path);
    if (!rc && !json_is_object(*out)) {
        json_decref(*out);
        *out = NULL;
        rc = fail(err, TRIT_E_FORMAT, "%s: not a JSON object", path);
    }
    bytes_free(&text);
    return rc;
}

double file_read_entry(const char *folder, const char *name, const char *key, double missing)
{
    struct bytes text = {0};
    char *path = path_join(folder, name);
    char *rest = path && !file_read_text(path, 1 << 16, &text, NULL) ? text.data : NULL;
    while (rest && strncmp(rest, key, strlen(key)) != 0)
        strsep(&rest, "\n");
    double value = rest ? strtod(rest + strlen(key), NULL) : missing;
    bytes_free(&text);
    free(path);
    return value;
}

char *path_join(const char *folder, const char *name)
{
    struct bytes path = {0};
    size_t size = strlen(folder);
    bytes_printf(&path, "%s%s%s", folder, size && folder[size - 1] == '/' ? "" : "/", name);
    return path.data;
}

bool path_is_folder(const char *path)
{
    struct stat st;
    return !stat(path, &st) && S_ISDIR(st.st_mode);
}

bool path_same_file(const char *a, const char *b)
{
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}
