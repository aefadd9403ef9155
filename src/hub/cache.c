#include "hub/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "hub/settings.h"

int cache_init(struct cache *cache, const char *repo, struct trit_error *err)
{
    struct bytes root = {0};
    int rc = settings_cache_root(&root, err);
    if (!rc && root.size >= sizeof cache->root)
        rc = fail(err, TRIT_E_IO, "the model cache's path is too long; set HF_HUB_CACHE");
    if (!rc) {
        int owner = (int)strcspn(repo, "/");
        snprintf(cache->root, sizeof cache->root, "%s", root.data);
        snprintf(cache->folder, sizeof cache->folder, "models--%.*s--%s", owner, repo,
                 repo + owner + (repo[owner] == '/'));
    }
    bytes_free(&root);
    return rc;
}

struct path cache_path(const struct cache *cache, const char *format, ...)
{
    struct path path;
    int size = snprintf(path.text, sizeof path.text, "%s/%s/", cache->root, cache->folder);
    va_list args;
    va_start(args, format);
    vsnprintf(path.text + size, sizeof path.text - (size_t)size, format, args);
    va_end(args);
    return path;
}

bool cache_place_of(struct cache_place *out, const char *path)
{
    static const char prefix[] = "models--", middle[] = "/snapshots/";
    for (const char *at = path; (at = strstr(at, prefix)); at++) {
        const char *owner = at + strlen(prefix), *end = owner + strcspn(owner, "/");
        const char *dashes = strstr(owner, "--");
        if (!dashes || dashes > end || end - owner >= REPO_LIMIT ||
            strncmp(end, middle, strlen(middle)) != 0)
            continue;
        const char *commit = end + strlen(middle);
        size_t size = strcspn(commit, "/");
        snprintf(out->repo, sizeof out->repo, "%.*s/%.*s", (int)(dashes - owner), owner,
                 (int)(end - dashes - 2), dashes + 2);
        snprintf(out->commit.id, sizeof out->commit.id, "%s", commit);
        out->file = commit + size + strspn(commit + size, "/");
        return size == SHA1_DIGITS && is_commit(out->commit.id);
    }
    return false;
}

/* Reading */

int cache_read_folder(const char *folder, struct listing *out, struct trit_error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort), rc = 0;
    if (count < 0 && errno != ENOENT && errno != ENOTDIR)
        return fail(err, TRIT_E_IO, "%s: %s", folder, strerror(errno));
    for (int i = 0; i < count; i++) {
        if (!rc)
            rc = listing_add(out, entries[i]->d_name, 0, NULL, err);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
    return rc;
}

bool cache_read_main(const struct cache *cache, struct commit *out)
{
    struct bytes text = {0};
    bool found = !file_read_text(cache_path(cache, "refs/main").text, 256, &text, NULL);
    if (found) {
        bytes_truncate(&text, strcspn(text.data, " \r\n"));
        found = is_commit(text.data);
    }
    if (found)
        memcpy(out->id, text.data, sizeof out->id);
    bytes_free(&text);
    return found;
}

struct blob_name cache_linked_digest(const char *path)
{
    struct blob_name digest = {""};
    struct path target;
    ssize_t size = readlink(path, target.text, sizeof target.text - 1);
    target.text[size < 0 ? 0 : size] = '\0';
    const char *slash = strrchr(target.text, '/');
    if (slash && is_digest(slash + 1))
        memcpy(digest.hex, slash + 1, strlen(slash + 1) + 1);
    return digest;
}

/* Adds a file to `files`, or a folder to `folders`. Links to folders are not followed. */
static int scan_entry(const char *snapshot, const char *path, struct listing *files,
                      struct listing *folders, struct trit_error *err)
{
    struct stat st;
    const char *relative = path + strlen(snapshot) + 1;
    if (!lstat(path, &st) && S_ISDIR(st.st_mode))
        return listing_add(folders, relative, 0, NULL, err);
    if (stat(path, &st) || !S_ISREG(st.st_mode))
        return 0;
    return listing_add(files, relative, (uint64_t)st.st_size, cache_linked_digest(path).hex, err);
}

static int scan_folder(const char *snapshot, const char *folder, struct listing *files,
                       struct listing *folders, struct trit_error *err)
{
    struct listing names = {0};
    int rc = cache_read_folder(folder, &names, err);
    for (size_t i = 0; i < names.count && !rc; i++) {
        char *path = path_join(folder, names.files[i].path);
        rc = path ? scan_entry(snapshot, path, files, folders, err) : fail_nomem(err);
        free(path);
    }
    listing_free(&names);
    return rc;
}

int cache_scan(const struct cache *cache, const char *commit, struct listing *out,
               struct trit_error *err)
{
    struct listing folders = {0}; /* grows as it is walked */
    struct path snapshot = cache_path(cache, "snapshots/%s", commit);
    int rc = scan_folder(snapshot.text, snapshot.text, out, &folders, err);
    for (size_t i = 0; i < folders.count && !rc; i++) {
        struct path folder = cache_path(cache, "snapshots/%s/%s", commit, folders.files[i].path);
        rc = scan_folder(snapshot.text, folder.text, out, &folders, err);
    }
    listing_free(&folders);
    return rc;
}

int cache_read_listing(const struct cache *cache, const char *commit, struct listing *out,
                       struct trit_error *err)
{
    /* Recent versions of huggingface_hub save a listing too, in the form that ours follows. */
    json_t *saved = NULL;
    if (file_read_json(cache_path(cache, "trit/%s.json", commit).text, &saved, NULL))
        file_read_json(cache_path(cache, "trees/%s.json", commit).text, &saved, NULL);

    int rc = 0;
    json_t *files = json_object_get(saved, "files");
    out->whole = json_integer_value(json_object_get(saved, "format_version")) == 1;
    for (void *at = json_object_iter(files); at && out->whole && !rc;
         at = json_object_iter_next(files, at)) {
        const json_t *file = json_object_iter_value(at);
        const json_t *sha256 = json_object_get(file, "lfs_sha256");
        rc =
            listing_add(out, json_object_iter_key(at),
                        (uint64_t)json_integer_value(json_object_get(file, "size")),
                        json_string_value(sha256 ? sha256 : json_object_get(file, "blob_id")), err);
    }
    json_decref(saved);
    return out->whole ? rc : cache_scan(cache, commit, out, err);
}

bool cache_holds(const struct cache *cache, const char *commit, const struct repo_file *file)
{
    struct path path = cache_path(cache, "snapshots/%s/%s", commit, file->path);
    struct blob_name linked = cache_linked_digest(path.text);
    struct stat st;
    return !stat(path.text, &st) && S_ISREG(st.st_mode) && (uint64_t)st.st_size == file->size &&
           (!*linked.hex || !*file->digest || !strcmp(linked.hex, file->digest));
}

uint64_t cache_bytes(const struct cache *cache, const char *commit, const struct repo_file *file)
{
    struct stat st;
    if (cache_holds(cache, commit, file))
        return file->size;
    if (stat(cache_path(cache, "blobs/%s.incomplete", file->digest).text, &st))
        return 0;
    return (uint64_t)st.st_size <= file->size ? (uint64_t)st.st_size : 0;
}

uint64_t cache_total_bytes(const struct cache *cache, const char *commit,
                           const struct listing *files)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < files->count; i++)
        bytes += cache_bytes(cache, commit, &files->files[i]);
    return bytes;
}

/* Writing */

int cache_fail_write(const char *path, struct trit_error *err)
{
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)
        return fail(err, TRIT_E_IO,
                    "no room on the disk for %s (%s); free some and try again, or set HF_HUB_CACHE",
                    path, strerror(errno));
    return fail(err, TRIT_E_IO, "cannot write %s: %s; HF_HUB_CACHE names another folder", path,
                strerror(errno));
}

int cache_make_parents(const char *path, struct trit_error *err)
{
    struct path folder;
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(folder.text, sizeof folder.text, "%.*s", (int)(slash - path), path);
        if (!path_is_folder(folder.text) && mkdir(folder.text, 0777) && errno != EEXIST)
            return cache_fail_write(folder.text, err);
    }
    return 0;
}

static struct path lock_path(const struct cache *cache, const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/.locks/%s/%s.lock", cache->root, cache->folder, name);
    return path;
}

static int open_lock(const char *path, int *fd, struct trit_error *err)
{
    int rc = cache_make_parents(path, err);
    *fd = rc ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return rc || *fd >= 0 ? rc : cache_fail_write(path, err);
}

int cache_try_lock(const struct cache *cache, const char *digest, int *fd, struct trit_error *err)
{
    struct path path = lock_path(cache, digest);
    *fd = -1;
    int lock, rc = open_lock(path.text, &lock, err);
    if (rc)
        return rc;
    struct stat st;
    if (flock(lock, LOCK_EX | LOCK_NB))
        rc = errno == EWOULDBLOCK ? 0 : cache_fail_write(path.text, err);
    else if (!fstat(lock, &st) && st.st_nlink) /* Python's filelock may delete it on release */
        *fd = lock;
    if (*fd < 0)
        close(lock);
    return rc;
}

int cache_link(const struct cache *cache, const char *commit, const struct repo_file *file,
               struct trit_error *err)
{
    struct path link = cache_path(cache, "snapshots/%s/%s", commit, file->path);
    int rc = cache_make_parents(link.text, err);
    if (rc || cache_holds(cache, commit, file))
        return rc;

    struct bytes target = {0};
    for (const char *slash = file->path; (slash = strchr(slash, '/')); slash++)
        bytes_puts(&target, "../");
    bytes_printf(&target, "../../blobs/%s", file->digest);
    unlink(link.text);
    if (target.failed)
        rc = fail_nomem(err);
    else if (symlink(target.data, link.text) &&
             ((errno != EPERM && errno != ENOTSUP) || /* a file system without links */
              rename(cache_path(cache, "blobs/%s", file->digest).text, link.text)))
        rc = cache_fail_write(link.text, err);
    bytes_free(&target);
    return rc;
}

static int replace(const char *path, const char *draft, const char *text, struct trit_error *err)
{
    int rc = cache_make_parents(draft, err);
    if (!rc)
        rc = cache_make_parents(path, err);
    if (rc)
        return rc;
    unlink(draft); /* it may be another user's */
    FILE *out = fopen(draft, "we");
    if (!out)
        return cache_fail_write(path, err);
    bool written = fputs(text, out) >= 0;
    if (fclose(out) || !written || rename(draft, path)) {
        rc = cache_fail_write(path, err);
        unlink(draft);
    }
    return rc;
}

/* There is one name for the draft, so that what a killed process left does not stay. */
static int write_whole(const struct cache *cache, const char *path, const char *text,
                       struct trit_error *err)
{
    int lock, rc = open_lock(lock_path(cache, "trit").text, &lock, err);
    if (rc)
        return rc;
    rc = flock(lock, LOCK_EX) ? cache_fail_write(path, err)
                              : replace(path, cache_path(cache, CACHE_DRAFT).text, text, err);
    close(lock);
    return rc;
}

int cache_write_main(const struct cache *cache, const char *commit, struct trit_error *err)
{
    return write_whole(cache, cache_path(cache, "refs/main").text, commit, err);
}

int cache_write_listing(const struct cache *cache, const char *commit,
                        const struct listing *listing, struct trit_error *err)
{
    json_t *saved = json_pack("{si s{}}", "format_version", 1, "files");
    bool built = saved;
    for (size_t i = 0; i < listing->count && built; i++) {
        const struct repo_file *file = &listing->files[i];
        const char *kind = strlen(file->digest) == SHA256_DIGITS ? "lfs_sha256" : "blob_id";
        built = !json_object_set_new(
            json_object_get(saved, "files"), file->path,
            json_pack("{sI ss}", "size", (json_int_t)file->size, kind, file->digest));
    }
    struct bytes text = {0};
    json_print(&text, built ? saved : NULL, JSON_INDENT(1));
    int rc = text.failed ? fail_nomem(err)
                         : write_whole(cache, cache_path(cache, "trit/%s.json", commit).text,
                                       text.data, err);
    bytes_free(&text);
    json_decref(saved);
    return rc;
}
