#include "engine/cache/disk_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"

enum { VERSION = 1, OWNER_DIGITS = 16, NAME_DIGITS = 2 * DIGEST_BYTES, STALE_SECONDS = 600 };

static const char MAGIC[8] = "TRITKVC\n", HEX[] = "0123456789abcdef", TEMPORARY[] = ".part-";
static const char *const SUFFIXES[RECORD_KINDS] = {".page", ".prompt", ".model"};

struct header {
    char magic[sizeof MAGIC];
    uint32_t version, kind;
    struct digest owner, name;
    uint64_t size;
    struct digest checksum; /* of the payload */
};

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const struct folder *f, struct record r)
{
    struct path p;
    snprintf(p.text, sizeof p.text, "%s/%.*s-%s%s", f->path, OWNER_DIGITS,
             digest_hex(&f->owner).text, digest_hex(&r.name).text, SUFFIXES[r.kind]);
    return p;
}

/* What follows the digits, or NULL if the file is not ours. */
static const char *suffix_of(const char *name)
{
    if (strspn(name, HEX) != OWNER_DIGITS || name[OWNER_DIGITS] != '-' ||
        strspn(name + OWNER_DIGITS + 1, HEX) != NAME_DIGITS)
        return NULL;
    const char *suffix = name + OWNER_DIGITS + 1 + NAME_DIGITS;
    for (size_t i = 0; i < RECORD_KINDS; i++)
        if (!strncmp(suffix, SUFFIXES[i], strlen(SUFFIXES[i])))
            return suffix;
    return NULL;
}

/* The folder */

int folder_open(struct folder *f, const char *path, uint64_t limit, struct trit_error *err)
{
    if (!*path || strlen(path) > PATH_MAX - 2 * RECORD_NAME_SIZE)
        return fail(err, TRIT_E_ARGUMENT, "cache folder: its name is empty or too long");
    char *parent = strdup(path);
    if (!parent)
        return fail_nomem(err);
    for (char *slash = parent; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(parent, 0700);
    }
    free(parent);
    *f = (struct folder){.limit = limit};
    if ((!mkdir(path, 0700) || errno == EEXIST) && (f->path = realpath(path, NULL))) {
        errno = ENOTDIR;
        if (path_is_folder(f->path) && !access(f->path, R_OK | W_OK | X_OK))
            return 0;
    }
    if (errno == ENOMEM)
        return fail_nomem(err);
    return fail(err, TRIT_E_IO, "%s: cannot be the cache folder: %s", path, strerror(errno));
}

void folder_close(struct folder *f)
{
    free(f->path);
    f->path = NULL;
}

size_t folder_list(const struct folder *f, void (*found)(void *user, struct record r), void *user)
{
    size_t foreign = 0;
    DIR *dir = opendir(f->path);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *suffix = suffix_of(entry->d_name), *digits = entry->d_name + OWNER_DIGITS + 1;
        if (!suffix || strcmp(suffix, SUFFIXES[RECORD_PROMPT]) != 0)
            continue;
        if (strncmp(entry->d_name, digest_hex(&f->owner).text, OWNER_DIGITS) != 0) {
            foreign++;
            continue;
        }
        struct record r = {.kind = RECORD_PROMPT};
        for (size_t i = 0; i < NAME_DIGITS; i++)
            r.name.bytes[i / 2] |= (uint8_t)((strchr(HEX, digits[i]) - HEX) << (i % 2 ? 0 : 4));
        found(user, r);
    }
    if (dir)
        closedir(dir);
    return foreign;
}

struct listed {
    struct timespec used;
    uint64_t bytes;
    char name[RECORD_NAME_SIZE + sizeof TEMPORARY + 6];
};

static int by_use(const void *a, const void *b)
{
    const struct timespec *x = &((const struct listed *)a)->used;
    const struct timespec *y = &((const struct listed *)b)->used;
    if (x->tv_sec != y->tv_sec)
        return x->tv_sec < y->tv_sec ? -1 : 1;
    return (x->tv_nsec > y->tv_nsec) - (x->tv_nsec < y->tv_nsec);
}

/* Returns their total size. What a killed process left half written goes at once. */
static uint64_t list_files(DIR *dir, struct bytes *list)
{
    uint64_t total = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat st;
        struct listed file;
        if (!suffix_of(entry->d_name) || strlen(entry->d_name) >= sizeof file.name ||
            fstatat(dirfd(dir), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) || !S_ISREG(st.st_mode))
            continue;
        if (strstr(entry->d_name, TEMPORARY) && st.st_mtime + STALE_SECONDS < time(NULL)) {
            unlinkat(dirfd(dir), entry->d_name, 0);
            continue;
        }
        file = (struct listed){.used = st.st_mtim, .bytes = (uint64_t)st.st_size};
        memcpy(file.name, entry->d_name, strlen(entry->d_name));
        bytes_append(list, &file, sizeof file);
        total += file.bytes;
    }
    return total;
}

void folder_make_room(const struct folder *f, uint64_t bytes)
{
    DIR *dir = opendir(f->path);
    if (!dir)
        return;
    struct bytes list = {0};
    uint64_t total = list_files(dir, &list) + bytes;
    struct listed *files = (struct listed *)list.data;
    const size_t count = list.size / sizeof *files;
    if (count && total > f->limit)
        qsort(files, count, sizeof *files, by_use);
    for (size_t i = 0; i < count && total > f->limit; i++)
        if (!unlinkat(dirfd(dir), files[i].name, 0))
            total -= files[i].bytes;
    bytes_free(&list);
    closedir(dir);
}

/* One file */

uint64_t record_file_bytes(uint64_t payload)
{
    return sizeof(struct header) + payload;
}

static struct header header_of(const struct folder *f, struct record r, uint64_t size)
{
    struct header h = {
        .version = VERSION, .kind = r.kind, .owner = f->owner, .name = r.name, .size = size};
    memcpy(h.magic, MAGIC, sizeof MAGIC);
    return h;
}

static bool write_all(int fd, struct span data)
{
    while (data.size) {
        const ssize_t n = write(fd, data.data, data.size);
        if (n < 0 && errno != EINTR)
            return false;
        data = n < 0 ? data : (struct span){data.data + n, data.size - (size_t)n};
    }
    return true;
}

/* There is no fsync: a file that a power cut has torn fails its checksum. */
int record_write(const struct folder *f, struct record r, struct span payload,
                 struct trit_error *err)
{
    struct header h = header_of(f, r, payload.size);
    int rc = digest_bytes(&h.checksum, payload.data, payload.size, err);
    if (rc)
        return rc;
    const struct path path = path_of(f, r);
    char temporary[sizeof path.text + sizeof TEMPORARY + 6];
    snprintf(temporary, sizeof temporary, "%s%sXXXXXX", path.text, TEMPORARY);
    const int fd = mkostemp(temporary, O_CLOEXEC);
    const bool written = fd >= 0 && write_all(fd, (struct span){(const char *)&h, sizeof h}) &&
                         write_all(fd, payload);
    const int failure = errno;
    if (fd >= 0 && !close(fd) && written && !rename(temporary, path.text))
        return 0;
    rc = fail(err, TRIT_E_IO, "%s: cannot be written: %s", path.text,
              strerror(written ? errno : failure));
    if (fd >= 0)
        unlink(temporary);
    return rc;
}

static int check_header(const struct folder *f, struct record r, const struct file *file,
                        struct header *h, struct trit_error *err)
{
    struct stat st;
    if (fstat(file->fd, &st) || st.st_uid != geteuid())
        return fail(err, TRIT_E_UNSUPPORTED, "%s: it belongs to another user", file->path);
    if (file->size < sizeof *h || file_read_at(file, 0, h, sizeof *h, NULL) ||
        memcmp(h->magic, MAGIC, sizeof MAGIC) != 0)
        return fail(err, TRIT_E_FORMAT, "%s: damaged: it is not a cache file", file->path);
    if (h->version != VERSION)
        return fail(err, TRIT_E_UNSUPPORTED, "%s: its format is version %u, not %d", file->path,
                    h->version, VERSION);
    const struct header expected = header_of(f, r, file->size - sizeof *h);
    if (memcmp(h, &expected, offsetof(struct header, checksum)) != 0)
        return fail(err, TRIT_E_FORMAT,
                    "%s: damaged: it is cut short, or is of another model or prompt", file->path);
    return 0;
}

static int read_payload(const struct file *file, const struct header *h, void *payload, size_t size,
                        struct trit_error *err)
{
    struct digest checksum;
    int rc = payload ? file_read_at(file, sizeof *h, payload, size, err) : fail_nomem(err);
    if (rc || size < h->size)
        return rc;
    rc = digest_bytes(&checksum, payload, size, err);
    if (!rc && memcmp(&checksum, &h->checksum, sizeof checksum) != 0)
        rc = fail(err, TRIT_E_FORMAT, "%s: damaged: its checksum is wrong", file->path);
    return rc;
}

int record_read(const struct folder *f, struct record r, size_t most, void **payload, size_t *size,
                struct trit_error *err)
{
    struct file file = {0};
    struct header h;
    *payload = NULL;
    int rc = file_open(&file, path_of(f, r).text, err);
    if (!rc)
        rc = check_header(f, r, &file, &h, err);
    if (!rc) {
        *size = h.size < most ? (size_t)h.size : most;
        *payload = block_alloc(*size);
        rc = read_payload(&file, &h, *payload, *size, err);
    }
    file_close(&file);
    if (rc) {
        block_free(*payload);
        *payload = NULL;
    }
    return rc;
}

bool record_touch(const struct folder *f, struct record r, size_t rank)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const long long nanoseconds = now.tv_nsec + 1000 * (long long)rank;
    now = (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return !utimensat(AT_FDCWD, path_of(f, r).text, (struct timespec[]){now, now}, 0);
}

bool record_exists(const struct folder *f, struct record r)
{
    return !access(path_of(f, r).text, F_OK);
}

void record_delete(const struct folder *f, struct record r)
{
    unlink(path_of(f, r).text);
}
