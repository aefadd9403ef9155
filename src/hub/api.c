#include "hub/api.h"

#include <jansson.h>
#include <string.h>

#include "base/json.h"

enum { MOST_PAGES = 100 };

int api_fail_web_page(const struct http *http, struct trit_error *err)
{
    return fail(err, TRIT_E_NETWORK,
                "%s sent an HTML page instead; a proxy or a login page may be in the way",
                http->home.host);
}

static int fail_malformed(const struct http *http, const char *what, struct trit_error *err)
{
    return fail(err, TRIT_E_NETWORK, "%s sent no valid %s; check HF_ENDPOINT", http->home.host,
                what);
}

/* *out is NULL if the body is not JSON. */
static int get_json(struct http *http, const struct bytes *url, json_t **out, struct reply *reply,
                    struct trit_error *err)
{
    if (url->failed)
        return fail_nomem(err);
    struct bytes body = {0};
    struct hub_request request = {.url = url->data, .receive = http_collect, .user = &body};
    unsigned tries = 0;
    int rc;
    do {
        bytes_free(&body);
        rc = http_send(http, &request, reply, err);
    } while (http_again(http, reply, &tries, &rc, err));
    *out = NULL;
    if (!rc && json_parse(bytes_span(&body), 0, out, NULL) == TRIT_E_NOMEM)
        rc = fail_nomem(err);
    bytes_free(&body);
    return !rc && !*out && reply->web_page ? api_fail_web_page(http, err) : rc;
}

static const char *string_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int api_main_commit(struct http *http, const char *repo, struct commit *out, struct trit_error *err)
{
    struct bytes url = {0};
    struct reply reply;
    json_t *info = NULL;
    bytes_printf(&url, "%s/api/models/%s/revision/main", http->endpoint.data, repo);
    int rc = get_json(http, &url, &info, &reply, err);
    if (!rc && !is_commit(string_of(info, "sha")))
        rc = fail_malformed(http, "commit", err);
    if (!rc)
        memcpy(out->id, string_of(info, "sha"), sizeof out->id);
    json_decref(info);
    bytes_free(&url);
    return rc;
}

/* The listing leaves out a path that is too long, and another model must not be taken for it. */
static int check_length(const char *path, struct trit_error *err)
{
    const char *extension = path && strlen(path) >= REPO_PATH_LIMIT ? strrchr(path, '.') : NULL;
    if (extension && (!strcasecmp(extension, ".gguf") || !strcasecmp(extension, ".safetensors")))
        return fail(err, TRIT_E_UNSUPPORTED, "%.40s...: the path is longer than %d bytes", path,
                    REPO_PATH_LIMIT - 1);
    return 0;
}

static int add_page(struct listing *out, const json_t *page, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < json_array_size(page) && !rc; i++) {
        const json_t *entry = json_array_get(page, i), *size = json_object_get(entry, "size");
        const json_t *lfs = json_object_get(entry, "lfs");
        const char *type = string_of(entry, "type");
        rc = check_length(string_of(entry, "path"), err);
        if (!rc && (!type || !strcmp(type, "file")) && json_is_integer(size) &&
            json_integer_value(size) >= 0)
            rc = listing_add(out, string_of(entry, "path"), (uint64_t)json_integer_value(size),
                             string_of(json_is_object(lfs) ? lfs : entry, "oid"), err);
    }
    return rc;
}

/* A mirror may pass on the link of the hub behind it, which may be out of reach. The query says
 * which page is next, so that is what the mirror is asked. */
static int turn_page(const struct http *http, struct bytes *url, const char *link,
                     struct trit_error *err)
{
    const char *query = strchr(link, '?');
    if (!query)
        return fail_malformed(http, "link to the next page", err);
    bytes_truncate(url, strcspn(url->data, "?"));
    bytes_puts(url, query);
    return 0;
}

int api_listing(struct http *http, const char *repo, const char *commit, struct listing *out,
                struct trit_error *err)
{
    struct bytes url = {0};
    bytes_printf(&url, "%s/api/models/%s/tree/%s?recursive=true", http->endpoint.data, repo,
                 commit);
    int rc = 0;
    for (int pages = 0; !rc && !out->whole; pages++) {
        struct reply reply;
        json_t *page = NULL;
        rc = pages < MOST_PAGES ? get_json(http, &url, &page, &reply, err)
                                : fail(err, TRIT_E_NETWORK, "the repository has too many files");
        if (!rc)
            rc = json_is_array(page) ? add_page(out, page, err)
                                     : fail_malformed(http, "list of files", err);
        json_decref(page);
        if (!rc && *reply.next_page)
            rc = turn_page(http, &url, reply.next_page, err);
        else
            out->whole = !rc;
    }
    bytes_free(&url);
    return rc;
}

int api_file_url(const struct http *http, const char *repo, const char *commit, const char *path,
                 struct bytes *out, struct trit_error *err)
{
    bytes_printf(out, "%s/%s/resolve/%s", http->endpoint.data, repo, commit);
    for (const char *part = path; *part && !out->failed;) {
        size_t size = strcspn(part, "/");
        char *escaped = curl_easy_escape(http->curl, part, (int)size);
        if (!escaped)
            return fail_nomem(err);
        bytes_printf(out, "/%s", escaped);
        curl_free(escaped);
        part += size + (part[size] == '/');
    }
    return out->failed ? fail_nomem(err) : 0;
}

int api_confirm(struct http *http, const char *url, struct repo_file *file, struct trit_error *err)
{
    struct reply reply;
    unsigned tries = 0;
    int rc;
    do
        rc = http_send(http, &(struct hub_request){.url = url}, &reply, err);
    while (http_again(http, &reply, &tries, &rc, err));
    if (rc)
        return rc;

    const char *digest = *reply.linked_etag ? reply.linked_etag : reply.etag;
    if (!is_digest(digest))
        return *file->digest ? 0 : fail_malformed(http, "checksum", err);
    if (!*file->digest)
        memcpy(file->digest, digest, strlen(digest) + 1);
    if (strlen(digest) == strlen(file->digest) && strcmp(digest, file->digest) != 0)
        return fail(err, TRIT_E_NOT_FOUND,
                    "the hub's file has the checksum %s, not the expected %s", digest,
                    file->digest);
    return 0;
}

struct range {
    const struct http *http;
    uint64_t offset, received; /* The second counts the bytes of this reply. */
    char *out;
    size_t size, filled;
};

/* A server that ignores the range sends the whole file, and is cut off once it has passed it. */
static int receive_range(void *user, const struct reply *reply, struct span data,
                         struct trit_error *err)
{
    struct range *r = user;
    if (reply->status == 206 && reply->range_start != (int64_t)r->offset)
        return fail(err, TRIT_E_NETWORK, "the server sent another part than was asked for");
    if (reply->web_page)
        return api_fail_web_page(r->http, err);
    const uint64_t before = reply->status == 206 ? 0 : r->offset;
    const size_t skipped = r->received < before ? min_size(before - r->received, data.size) : 0;
    const size_t taken = min_size(data.size - skipped, r->size - r->filled);
    memcpy(r->out + r->filled, data.data + skipped, taken);
    r->filled += taken;
    r->received += data.size;
    return skipped + taken < data.size ? fail(err, TRIT_E_NETWORK, "the reply goes on") : 0;
}

int api_read_range(struct http *http, const char *url, uint64_t offset, void *out, size_t size,
                   struct trit_error *err)
{
    struct range r;
    const struct hub_request request = {url, offset, offset + size, receive_range, &r};
    struct reply reply;
    unsigned tries = 0;
    int rc;
    do {
        r = (struct range){http, offset, .out = out, .size = size};
        rc = http_send(http, &request, &reply, err);
        if (r.filled == size && rc != TRIT_E_CANCELLED)
            return 0;
        reply.transient |= !rc;
        rc = rc ? rc : fail(err, TRIT_E_NETWORK, "the server stopped inside the file");
    } while (http_again(http, &reply, &tries, &rc, err));
    return rc;
}
