#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "hub/api.h"
#include "hub/checksum.h"

struct download {
    struct http *http;
    const struct cache *cache;
    const char *commit;
    struct repo_file file;
    struct bytes url;
    uint64_t others; /* bytes of the model's other files that are here, for progress */

    struct path partial;
    int fd;
    struct checksum hash;
    uint64_t size;  /* written and hashed */
    bool receiving; /* the current reply has been found fit to append */
};

/* The partial file */

static void advance(struct download *d, uint64_t size)
{
    d->size = size;
    d->http->done = d->others + size;
}

static int start_over(struct download *d, struct trit_error *err)
{
    if (lseek(d->fd, 0, SEEK_END) > 0 && ftruncate(d->fd, 0))
        return cache_fail_write(d->partial.text, err);
    advance(d, 0);
    return checksum_start(&d->hash, d->file.digest, d->file.size, err);
}

/* The bar stays at what has arrived, while that is read again. */
static bool go_on_hashing(void *http, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return !http_report(http, NULL);
}

/* Hashes what an earlier run left. */
static int take_up(struct download *d, struct trit_error *err)
{
    off_t end = lseek(d->fd, 0, SEEK_END);
    if (end <= 0 || (uint64_t)end > d->file.size)
        return start_over(d, err);
    const struct file partial = {.path = d->partial.text, .fd = d->fd, .size = (uint64_t)end};
    const struct trit_progress progress = {go_on_hashing, d->http};
    advance(d, partial.size);
    int rc = checksum_start(&d->hash, d->file.digest, d->file.size, err);
    return rc ? rc : checksum_add_file(&d->hash, &partial, &progress, err);
}

static int append(struct download *d, struct span data, struct trit_error *err)
{
    while (data.size) {
        ssize_t n = write(d->fd, data.data, data.size);
        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0)
            return cache_fail_write(d->partial.text, err);
        checksum_add(&d->hash, (struct span){data.data, (size_t)n});
        advance(d, d->size + (size_t)n);
        data = (struct span){data.data + n, data.size - (size_t)n};
    }
    return 0;
}

/* The transfer */

static bool starts_with(struct span data, const char *text)
{
    return data.size >= strlen(text) && !strncasecmp(data.data, text, strlen(text));
}

/* A wrong reply is refused before it can spoil the bytes that are here. */
static int accept_reply(struct download *d, const struct reply *reply, struct span start,
                        struct trit_error *err)
{
    if (reply->status == 206) {
        if (reply->range_start == (int64_t)d->size)
            return 0;
        return fail(err, TRIT_E_NETWORK, "the server sent another part than was asked for");
    }
    bool web_page =
        reply->web_page || starts_with(start, "<!doctype") || starts_with(start, "<html");
    if (reply->length == (int64_t)d->file.size || (reply->length < 0 && !web_page))
        return start_over(d, err);
    if (web_page)
        return api_fail_web_page(d->http, err);
    return fail(err, TRIT_E_NETWORK,
                "the server sent %" PRId64 " bytes of something else; the file has %" PRIu64,
                reply->length, d->file.size);
}

static int receive(void *user, const struct reply *reply, struct span data, struct trit_error *err)
{
    struct download *d = user;
    int rc = d->receiving ? 0 : accept_reply(d, reply, data, err);
    d->receiving = !rc;
    if (!rc && data.size > d->file.size - d->size)
        return fail(err, TRIT_E_NETWORK, "the server sent more than the file's %" PRIu64 " bytes",
                    d->file.size);
    return rc ? rc : append(d, data, err);
}

/* Asks the hub afresh, since the signed URL that it redirects to expires. */
static int request_rest(struct download *d, struct reply *reply, struct trit_error *err)
{
    struct hub_request request = {
        .url = d->url.data, .from = d->size, .receive = receive, .user = d};
    d->receiving = false;
    int rc = http_send(d->http, &request, reply, err);
    bool bad_range = reply->status == 416 ||
                     (reply->status == 206 && reply->range_start != (int64_t)request.from);
    if (bad_range && request.from && rc != TRIT_E_CANCELLED) {
        request.from = 0;
        rc = start_over(d, err);
        if (!rc)
            rc = http_send(d->http, &request, reply, err);
    }
    if (!rc && d->size < d->file.size) {
        reply->transient = true;
        rc = fail(err, TRIT_E_NETWORK, "the server stopped at byte %" PRIu64 " of %" PRIu64,
                  d->size, d->file.size);
    }
    return rc;
}

/* Gives up only after several tries in a row that get no further. */
static int transfer(struct download *d, struct trit_error *err)
{
    struct reply reply;
    uint64_t furthest = d->size;
    unsigned tries = 0;
    int rc = 0;
    while (d->size < d->file.size) {
        rc = request_rest(d, &reply, err);
        if (d->size > furthest) {
            furthest = d->size;
            tries = 0;
        }
        if (!http_again(d->http, &reply, &tries, &rc, err))
            break;
    }
    return rc;
}

static int transfer_checked(struct download *d, struct trit_error *err)
{
    int rc = take_up(d, err);
    for (bool inherited = d->size > 0; !rc; inherited = false) {
        rc = transfer(d, err);
        if (rc || !strcmp(checksum_finish(&d->hash).hex, d->file.digest))
            break;
        rc = start_over(d, err);
        if (!rc && !inherited)
            rc = fail(err, TRIT_E_NETWORK,
                      "the download does not have the checksum %s and was discarded; try again",
                      d->file.digest);
        if (!rc)
            http_notice(d->http, "%s: the earlier part was damaged; starting over", d->file.path);
    }
    return rc;
}

/* Refuses at once what the disk cannot hold. A file system that reports no size is trusted. */
static int check_room(const struct download *d, struct trit_error *err)
{
    struct statvfs disk;
    uint64_t needed = d->http->total - d->http->done;
    if (fstatvfs(d->fd, &disk) || !disk.f_blocks)
        return 0;
    uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (needed <= room)
        return 0;
    return fail(err, TRIT_E_IO,
                "no room on the disk: the model needs %" PRIu64 " MiB more and %s has %" PRIu64
                " MiB free; free some, or set HF_HUB_CACHE",
                (needed >> 20) + 1, d->cache->root, room >> 20);
}

static int write_blob(struct download *d, const char *blob, struct trit_error *err)
{
    d->partial = cache_path(d->cache, "blobs/%s.incomplete", d->file.digest);
    int rc = cache_make_parents(blob, err);
    if (rc)
        return rc;
    d->fd = open(d->partial.text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (d->fd < 0)
        return cache_fail_write(d->partial.text, err);
    rc = check_room(d, err);
    if (!rc)
        rc = transfer_checked(d, err);
    if (!rc && (fsync(d->fd) || rename(d->partial.text, blob)))
        rc = cache_fail_write(blob, err);
    if (rc && lseek(d->fd, 0, SEEK_END) == 0)
        unlink(d->partial.text);
    checksum_free(&d->hash);
    close(d->fd);
    return rc;
}

/* Files */

static int wait_for_lock(struct download *d, int *lock, struct trit_error *err)
{
    int rc = cache_try_lock(d->cache, d->file.digest, lock, err);
    if (!rc && *lock < 0)
        http_notice(d->http, "waiting for another process that is downloading %s", d->file.path);
    while (!rc && *lock < 0) {
        advance(d, cache_bytes(d->cache, d->commit, &d->file));
        rc = http_sleep(d->http, 0.1, err);
        if (!rc)
            rc = cache_try_lock(d->cache, d->file.digest, lock, err);
    }
    advance(d, cache_bytes(d->cache, d->commit, &d->file));
    return rc;
}

static int download_file(struct download *d, const char *repo, struct trit_error *err)
{
    int lock = -1, rc = api_file_url(d->http, repo, d->commit, d->file.path, &d->url, err);
    if (!rc)
        rc = api_confirm(d->http, d->url.data, &d->file, err);
    if (!rc)
        rc = wait_for_lock(d, &lock, err);
    if (!rc && !cache_holds(d->cache, d->commit, &d->file)) {
        struct path blob = cache_path(d->cache, "blobs/%s", d->file.digest);
        struct stat st;
        if (stat(blob.text, &st) || (uint64_t)st.st_size != d->file.size)
            rc = write_blob(d, blob.text, err);
        if (!rc)
            rc = cache_link(d->cache, d->commit, &d->file, err);
    }
    if (lock >= 0)
        close(lock);
    bytes_free(&d->url);
    return rc;
}

int download_files(struct http *http, const struct cache *cache, const char *repo,
                   const char *commit, const struct listing *files, struct trit_error *err)
{
    http->total = listing_bytes(files);
    for (size_t i = 0; i < files->count; i++) {
        struct download d = {.http = http, .cache = cache, .commit = commit};
        d.file = files->files[i];
        if (cache_holds(cache, commit, &d.file))
            continue;
        for (size_t other = 0; other < files->count; other++)
            d.others += other == i ? 0 : cache_bytes(cache, commit, &files->files[other]);
        advance(&d, cache_bytes(cache, commit, &d.file));
        int rc = download_file(&d, repo, err);
        if (rc) {
            error_prefix(err, d.file.path);
            return rc;
        }
    }
    http->done = http->total;
    return http_report(http, err);
}
