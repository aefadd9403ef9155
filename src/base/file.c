#include "base/file.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/os/os.h"
#include "base/utf8.h"

enum { JSON_LIMIT = 256 << 20, SAMPLE_PARTS = 16, SAMPLE_PART_BYTES = 256 };

int file_open(struct file *file, const char *path, struct trit_error *err)
{
    int fd, cause = os_open(&fd, path, OS_READ | OS_NO_WAIT);
    struct os_info info;
    if (!cause)
        cause = os_file_info(fd, &info);
    char *copy = !cause && info.kind == OS_FILE ? strdup(path) : NULL;
    if (copy) {
        *file = (struct file){.path = copy, .fd = fd, .size = info.size, .opened = info};
        return 0;
    }
    os_close(fd);
    if (cause)
        return os_fail(err, cause, "%s", path);
    if (info.kind != OS_FILE)
        return fail(err, TRIT_E_IO, "%s: not a regular file", path);
    return fail_nomem(err);
}

void file_close(struct file *file)
{
    if (file->path)
        os_close(file->fd);
    free(file->path);
    *file = (struct file){0};
}

/* The hash is FNV-1a, of parts that lie evenly from the file's start to its end. */
static int take_sample(const struct file *file, uint64_t *hash, struct trit_error *err)
{
    uint8_t part[SAMPLE_PART_BYTES];
    const size_t size = file->size < sizeof part ? (size_t)file->size : sizeof part;
    const uint64_t stride = (file->size - size) / (SAMPLE_PARTS - 1);
    *hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < SAMPLE_PARTS; i++) {
        const int rc = file_read_at(file, i * stride, part, size, err);
        if (rc)
            return rc;
        for (size_t at = 0; at < size; at++)
            *hash = (*hash ^ part[at]) * 0x100000001b3;
    }
    return 0;
}

int file_watch(struct file *file, struct trit_error *err)
{
    const int rc = take_sample(file, &file->sample, err);
    file->watched = !rc;
    return rc;
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_its_sample(const struct file *file)
{
    uint64_t sample;
    return !take_sample(file, &sample, NULL) && sample == file->sample;
}

static int check_same(const struct file *file, const struct os_info *now, struct trit_error *err)
{
    const struct os_info *then = &file->opened;
    if (os_same_file(then, now) && now->size == then->size &&
        same_time(now->modified, then->modified) &&
        (!file->watched || same_time(now->changed, then->changed) || has_its_sample(file)))
        return 0;
    return fail(err, TRIT_E_IO, "%s: the file has changed since it was opened; load it again",
                file->path);
}

int file_check_unchanged(const struct file *file, struct trit_error *err)
{
    struct os_info now = file->opened;
    const int cause = os_file_refresh(file->fd, &now);
    return cause ? os_fail(err, cause, "%s", file->path) : check_same(file, &now, err);
}

int file_check_same(const struct file *first, const struct file *again, struct trit_error *err)
{
    return check_same(first, &again->opened, err);
}

int file_read_at(const struct file *file, uint64_t offset, void *out, size_t size,
                 struct trit_error *err)
{
    for (size_t done = 0, got; done < size; done += got) {
        const int cause =
            os_read_at(file->fd, offset + done, (char *)out + done, size - done, &got);
        if (cause)
            return os_fail(err, cause, "%s", file->path);
        if (!got)
            return fail(err, TRIT_E_FORMAT, "%s: the file is truncated", file->path);
    }
    return 0;
}

int file_read_stream(int fd, const char *name, size_t limit, struct bytes *out,
                     struct trit_error *err)
{
    char chunk[1 << 16];
    for (size_t total = 0, got;;) {
        const int cause = os_read(fd, chunk, sizeof chunk, &got);
        if (cause)
            return os_fail(err, cause, "%s", name);
        total += got;
        if (total > limit)
            return fail(err, TRIT_E_ARGUMENT, "%s: longer than the limit of %zu bytes", name,
                        limit);
        bytes_append(out, chunk, got);
        if (out->failed)
            return fail_nomem(err);
        if (!got)
            return 0;
    }
}

int file_read(const char *path, size_t limit, struct bytes *out, struct trit_error *err)
{
    int fd, cause = os_open(&fd, path, OS_READ);
    if (cause)
        return os_fail(err, cause, "%s", path);
    int rc = file_read_stream(fd, path, limit, out, err);
    os_close(fd);
    return rc;
}

/* The text is what `out` holds from `start` on. */
static int decode_text(struct bytes *out, size_t start, const char *name, struct trit_error *err)
{
    if (strncmp(out->data + start, "\xef\xbb\xbf", 3) != 0)
        return utf8_convert_utf16(out, start, name, err);
    memmove(out->data + start, out->data + start + 3, out->size - start - 3);
    bytes_truncate(out, out->size - 3);
    return 0;
}

int file_read_text_stream(int fd, const char *name, size_t limit, struct bytes *out,
                          struct trit_error *err)
{
    const size_t start = out->size;
    const int rc = file_read_stream(fd, name, limit, out, err);
    return rc ? rc : decode_text(out, start, name, err);
}

int file_read_text(const char *path, size_t limit, struct bytes *out, struct trit_error *err)
{
    const size_t start = out->size;
    const int rc = file_read(path, limit, out, err);
    return rc ? rc : decode_text(out, start, path, err);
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

char *path_join(const char *folder, const char *name)
{
    struct bytes path = {0};
    size_t size = strlen(folder);
    const bool separated = size && path_is_separator(folder[size - 1]);
    bytes_printf(&path, "%s%s%s", folder, separated ? "" : "/", name);
    return path.data;
}

const char *path_base_name(const char *path)
{
    const char *name = path + os_root_size(path);
    for (const char *at = name; *at; at++)
        name = path_is_separator(*at) ? at + 1 : name;
    return name;
}

char *path_resolve(const char *folder, const char *name)
{
    return path_is_absolute(name) ? strdup(name) : path_join(folder, name);
}

bool path_is_absolute(const char *path)
{
    return os_root_size(path) > 0;
}

bool path_is_separator(char c)
{
    return c && strchr(OS_SEPARATORS, c);
}

bool path_is_folder(const char *path)
{
    struct os_info info;
    return !os_path_info(path, &info) && info.kind == OS_FOLDER;
}

bool path_same_file(const char *a, const char *b)
{
    struct os_info x, y;
    return !os_path_info(a, &x) && !os_path_info(b, &y) && os_same_file(&x, &y);
}
