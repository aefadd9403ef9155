/* The writing half of cache.h. */
#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "hub/cache.h"
#include "hub/settings.h"

int cache_check_write(int cause, const char *path, struct trit_error *err)
{
    if (!cause)
        return 0;
    if (cause == ENOMEM)
        return fail_nomem(err);
    if (os_out_of_room(cause))
        return fail(err, TRIT_E_IO,
                    "no room on the disk for %s (%s); free some and try again, or set HF_HUB_CACHE",
                    path, os_cause_text(cause));
    return fail(err, TRIT_E_IO, "cannot write %s: %s; HF_HUB_CACHE names another folder", path,
                os_cause_text(cause));
}

int cache_make_parents(const char *path, struct trit_error *err)
{
    return cache_check_write(os_make_parents(path, 0), path, err);
}

void cache_tag(const struct cache *cache)
{
    const struct span tag = span_of("Signature: 8a477f597d28d172789f06886806bc55\n"
                                    "# This folder is a cache: see https://bford.info/cachedir/\n");
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/CACHEDIR.TAG", cache->root);
    if (os_access(path.text, 0))
        os_write_file(path.text, &tag, 1, OS_NEW | OS_SWEEP);
}

/* Python's filelock may delete a lock as it releases it, and then that lock is worth nothing. */
int cache_try_lock(const struct cache *cache, const char *digest, int *fd, struct trit_error *err)
{
    struct path path;
    struct os_info info = {0};
    snprintf(path.text, sizeof path.text, "%s/.locks/%s/%s.lock", cache->root, cache->folder,
             digest);
    *fd = OS_NO_FILE;
    int cause = os_make_parents(path.text, 0);
    if (!cause)
        cause = os_open(fd, path.text, OS_READ | OS_WRITE | OS_CREATE);
    if (!cause)
        cause = os_lock(*fd, OS_NO_WAIT | OS_LOCK_FILE);
    if (!cause)
        cause = os_file_info(*fd, &info);
    if (cause || info.deleted) {
        os_close(*fd);
        *fd = OS_NO_FILE;
    }
    return cause == EWOULDBLOCK ? 0 : cache_check_write(cause, path.text, err);
}

/* Snapshots */

/* Returns a cause. */
static int copy_file(const char *from, const char *to)
{
    struct os_draft draft = {0};
    char chunk[1 << 16];
    int fd, cause = os_open(&fd, from, OS_READ);
    if (!cause)
        cause = os_draft_open(&draft, to, OS_DURABLE | OS_SWEEP);
    for (size_t got; !cause && !(cause = os_read(fd, chunk, sizeof chunk, &got)) && got;)
        cause = os_draft_write(&draft, chunk, got);
    os_close(fd);
    if (!cause)
        return os_draft_commit(&draft);
    os_draft_discard(&draft);
    return cause;
}

/* The blob moves into the snapshot, unless another snapshot or repository needs it where it is. */
static int place_without_link(const struct cache *cache, const char *digest, const char *path,
                              struct trit_error *err)
{
    const struct path blob = cache_path(cache, "blobs/%s", digest);
    struct os_info info;
    bool linked;
    const int rc = cache_blob_is_linked(cache, digest, &linked, err);
    if (rc)
        return rc;
    const bool moves = !linked && !os_link_info(blob.text, &info) && info.kind == OS_FILE;
    return cache_check_write((moves ? os_rename : copy_file)(blob.text, path), path, err);
}

int cache_link(const struct cache *cache, const char *commit, const struct repo_file *file,
               struct trit_error *err)
{
    const struct path link = cache_path(cache, "snapshots/%s/%s", commit, file->path);
    const int rc = cache_make_parents(link.text, err);
    if (rc || cache_holds(cache, commit, file))
        return rc;

    struct bytes target = {0};
    for (const char *slash = file->path; (slash = strchr(slash, '/')); slash++)
        bytes_puts(&target, "../");
    bytes_printf(&target, "../../blobs/%s", file->digest);
    os_remove(link.text);
    const int cause = target.failed         ? ENOMEM
                      : settings_may_link() ? os_make_link(link.text, target.data)
                                            : ENOTSUP;
    bytes_free(&target);
    return cause == ENOTSUP ? place_without_link(cache, file->digest, link.text, err)
                            : cache_check_write(cause, link.text, err);
}

/* Refs and listings */

static int write_whole(const char *path, struct span text, struct trit_error *err)
{
    const int rc = cache_make_parents(path, err);
    return rc ? rc : cache_check_write(os_write_file(path, &text, 1, OS_SWEEP), path, err);
}

int cache_write_main(const struct cache *cache, const char *commit, struct trit_error *err)
{
    return write_whole(cache_path(cache, "refs/main").text, span_of(commit), err);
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
                         : write_whole(cache_path(cache, "trit/%s.json", commit).text,
                                       bytes_span(&text), err);
    bytes_free(&text);
    json_decref(saved);
    return rc;
}
