#include "hub/download.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/os/os.h"
#include "hub/api.h"
#include "hub/checksum.h"

struct download {
    struct http *http;
    const struct cache *cache;
    const char *commit;
    struct repo_file file;
    struct bytes url;
    uint64_t others; /* The progress counts these bytes of the model's other files. */

    struct path partial;
    int lock, fd;   /* The first is the lock that other programs know; the second is `partial`. */
    uint64_t size;  /* The partial file has this many bytes. */
    bool receiving; /* The current reply has been found fit to append. */
};

/* The partial file */

static void advance(struct download *d, uint64_t size)
{
    d->size = size;
    d->http->done = d->others + size;
}

static int start_over(struct download *d, struct trit_error *err)
{
    advance(d, 0);
    return cache_check_write(os_truncate(d->fd, 0), d->partial.text, err);
}

static int append(struct download *d, struct span data, struct trit_error *err)
{
    const int cause = os_write(d->fd, data.data, data.size);
    if (!cause)
        advance(d, d->size + data.size);
    return cache_check_write(cause, d->partial.text, err);
}

/* Tells whether the open file still has the partial file's name. */
static bool is_in_place(const struct download *d)
{
    struct os_info open, named;
    return !os_file_info(d->fd, &open) && !os_path_info(d->partial.text, &named) &&
           os_same_file(&open, &named);
}

/* The bar stays at what has arrived, while that is read again. */
static bool go_on_hashing(void *http, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return !http_report(http, NULL);
}

/* Reads back what is on the disk, since another program may have written there too. */
static int check_partial(struct download *d, bool *sound, struct trit_error *err)
{
    const struct trit_progress progress = {go_on_hashing, d->http};
    struct blob_name sum = {""};
    struct os_info info;
    const int rc = checksum_file(&sum, d->partial.text, d->file.digest, &progress, err);
    if (!is_in_place(d))
        return fail(err, TRIT_E_IO, "%s: another program removed it during the download; try again",
                    d->partial.text);
    *sound = !strcmp(sum.hex, d->file.digest) && !os_file_info(d->fd, &info) &&
             info.size == d->file.size;
    return rc;
}

/* The transfer */

/* HTML's tags may be in any letter case. */
static bool opens_with_tag(struct span data, const char *tag)
{
    return data.size >= strlen(tag) && !strncasecmp(data.data, tag, strlen(tag));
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
        reply->web_page || opens_with_tag(start, "<!doctype") || opens_with_tag(start, "<html");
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
    int rc = d->size ? 0 : start_over(d, err);
    for (bool inherited = d->size > 0, sound = false; !rc; inherited = false) {
        rc = transfer(d, err);
        if (!rc)
            rc = check_partial(d, &sound, err);
        if (rc || sound)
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

/* A file system that reports no size is trusted. */
int download_check_room(const struct cache *cache, uint64_t needed, struct trit_error *err)
{
    struct path folder = cache_path(cache, "blobs");
    /* A folder that is not there yet will be on the disk of its nearest parent. */
    for (char *slash; !path_is_folder(folder.text) && (slash = strrchr(folder.text, '/'));)
        *slash = '\0';
    const uint64_t room = os_free_space(folder.text);
    if (needed <= room)
        return 0;
    return fail(err, TRIT_E_IO,
                "no room on the disk: the model needs %" PRIu64 " MiB more and %s has %" PRIu64
                " MiB free; free some, or set HF_HUB_CACHE",
                (needed >> 20) + 1, cache->root, room >> 20);
}

static int write_blob(struct download *d, struct trit_error *err)
{
    const struct path blob = cache_path(d->cache, "blobs/%s", d->file.digest);
    int rc = download_check_room(d->cache, d->http->total - d->http->done, err);
    if (!rc)
        rc = transfer_checked(d, err);
    if (!rc)
        rc = cache_check_write(os_sync(d->fd), blob.text, err);
    if (!rc)
        rc = cache_check_write(os_rename(d->partial.text, blob.text), blob.text, err);
    struct os_info left;
    if (rc && is_in_place(d) && !os_file_info(d->fd, &left) && !left.size)
        os_remove(d->partial.text);
    return rc;
}

/* Files */

static bool has_arrived(const struct download *d)
{
    struct os_info blob;
    return cache_holds(d->cache, d->commit, &d->file) ||
           (!os_path_info(cache_path(d->cache, "blobs/%s", d->file.digest).text, &blob) &&
            blob.size == d->file.size);
}

static void release(struct download *d)
{
    os_close(d->fd);
    os_close(d->lock);
    d->fd = d->lock = OS_NO_FILE;
}

/* Takes the shared lock and, unless the file has arrived, opens the partial file. That is locked
 * too, in case someone has deleted the other lock. If either is taken, this holds neither. */
static int try_to_claim(struct download *d, struct trit_error *err)
{
    const int rc = cache_try_lock(d->cache, d->file.digest, &d->lock, err);
    if (rc || d->lock == OS_NO_FILE || has_arrived(d))
        return rc;
    int cause = os_make_parents(d->partial.text, 0);
    if (!cause)
        cause = os_open(&d->fd, d->partial.text, OS_APPEND | OS_CREATE);
    if (!cause)
        cause = os_lock(d->fd, OS_NO_WAIT);
    if (cause || !is_in_place(d))
        release(d);
    return cause == EWOULDBLOCK ? 0 : cache_check_write(cause, d->partial.text, err);
}

static int claim(struct download *d, struct trit_error *err)
{
    d->partial = cache_path(d->cache, "blobs/%s.incomplete", d->file.digest);
    int rc = try_to_claim(d, err);
    if (!rc && d->lock == OS_NO_FILE)
        http_notice(d->http, "waiting for another process that is downloading %s", d->file.path);
    while (!rc && d->lock == OS_NO_FILE) {
        advance(d, cache_bytes(d->cache, d->commit, &d->file));
        rc = http_sleep(d->http, 0.1, err);
        if (!rc)
            rc = try_to_claim(d, err);
    }
    advance(d, cache_bytes(d->cache, d->commit, &d->file));
    return rc;
}

static int download_file(struct download *d, const char *repo, struct trit_error *err)
{
    d->fd = d->lock = OS_NO_FILE;
    int rc = api_file_url(d->http, repo, d->commit, d->file.path, &d->url, err);
    if (!rc)
        rc = api_confirm(d->http, d->url.data, &d->file, err);
    if (!rc)
        rc = claim(d, err);
    if (!rc && d->fd != OS_NO_FILE)
        rc = write_blob(d, err);
    if (!rc) {
        cache_tag(d->cache);
        rc = cache_link(d->cache, d->commit, &d->file, err);
    }
    release(d);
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
