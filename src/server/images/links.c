#include "server/images/links.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/os/os.h"
#include "hub/http_handle.h"

#define FILE_SCHEME "file://"
#define ADVICE "send the image in base64, as a data: URL"

enum { MAX_SCHEME = 16, MAX_LINK = 8192, MAX_REDIRECTS = 3 };

bool is_link(struct span text)
{
    return text.size && memmem(text.data, min_size(text.size, MAX_SCHEME), "://", 3);
}

/* Files */

static bool is_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return !strncmp(path, folder, size) && (path[size] == '/' || folder[size - 1] == '/');
}

/* Windows would call the machine that such a path names, and offer it the user's credentials. */
static bool names_a_share(const char *path)
{
    return path_is_separator('\\') && path_is_separator(path[0]) && path_is_separator(path[1]);
}

static int read_whole(const char *path, size_t max_bytes, struct bytes *out, struct trit_error *err)
{
    struct file file = {0};
    int rc = file_open(&file, path, NULL);
    if (!rc)
        rc = file_read_stream(file.fd, "the file", max_bytes, out, err);
    else
        error_set(err, rc, "not a file that can be read");
    file_close(&file);
    return rc;
}

/* A file that lies elsewhere and one that is missing get the same answer. */
static int read_local(const struct link_reader *reader, const char *name, struct bytes *out,
                      struct trit_error *err)
{
    const char *folder = reader->settings->media_path;
    if (!folder)
        return fail(err, TRIT_E_ARGUMENT,
                    "this server opens no files; " ADVICE ", or start it with --media-path");
    char *root = NULL, *path = NULL;
    name += *name == '/' && os_root_size(name + 1) > 1; /* A drive is written as file:///C:/. */
    char *joined = path_resolve(folder, name);
    int cause = !joined ? ENOMEM : names_a_share(name) ? ENOENT : os_real_path(&root, folder);
    if (!cause)
        cause = os_real_path(&path, joined);
    int rc = cause == ENOMEM ? fail_nomem(err)
             : cause || !is_within(path, root)
                 ? fail(err, TRIT_E_ARGUMENT, "there is no such file under --media-path")
                 : read_whole(path, reader->max_bytes, out, err);
    free(path);
    free(root);
    free(joined);
    return rc;
}

/* Downloads */

static bool host_is_listed(struct names hosts, const char *host)
{
    for (size_t i = 0; i < hosts.count; i++)
        if (!strcmp(hosts.items[i], "*") || !strcasecmp(hosts.items[i], host))
            return true;
    return false;
}

/* libcurl is handed the URL as it was parsed here, so the host checked is the host reached. */
static int aim(CURLU *url, const char *link, struct names hosts, struct trit_error *err)
{
    char *host = NULL;
    int rc = 0;
    if (curl_url_set(url, CURLUPART_URL, link, 0) || curl_url_get(url, CURLUPART_HOST, &host, 0))
        rc = fail(err, TRIT_E_ARGUMENT, "not an http or https URL");
    else if (!host_is_listed(hosts, host))
        rc = fail(err, TRIT_E_ARGUMENT,
                  "this server fetches nothing from %.200s; " ADVICE
                  ", or start it with --allow-image-host",
                  host);
    curl_free(host);
    return rc;
}

struct download {
    const struct link_reader *reader;
    struct bytes *out;
};

static size_t collect(char *data, size_t size, size_t count, void *user)
{
    const struct download *d = user;
    struct bytes *out = d->out;
    if (out->size + size * count > d->reader->max_bytes)
        return 0;
    bytes_append(out, data, size * count);
    return out->failed ? 0 : size * count;
}

static int check_cancel(void *user, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                        curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct download *d = user;
    return progress_report(&d->reader->cancel_check, 0, 0, NULL) != 0;
}

static bool set_up(CURL *curl, CURLU *url, struct download *d)
{
    return !curl_easy_setopt(curl, CURLOPT_CURLU, url) &&
           !curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https") &&
           !curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                             (long)(d->reader->settings->timeout * 1e3)) &&
           !curl_easy_setopt(curl, CURLOPT_MAXFILESIZE, (long)d->reader->max_bytes) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect) &&
           !curl_easy_setopt(curl, CURLOPT_WRITEDATA, d) &&
           !curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_cancel) &&
           !curl_easy_setopt(curl, CURLOPT_XFERINFODATA, d);
}

/* *next gets where a redirect points, or NULL. */
static int get(CURL *curl, const struct download *d, const char **next, struct trit_error *err)
{
    struct bytes *out = d->out;
    bytes_truncate(out, 0);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    *next = NULL;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, next);
    if (out->failed)
        return fail_nomem(err);
    if (code == CURLE_WRITE_ERROR || code == CURLE_FILESIZE_EXCEEDED)
        return fail(err, TRIT_E_ARGUMENT, "larger than %zu MiB", d->reader->max_bytes >> 20);
    if (code)
        return fail(err, TRIT_E_ARGUMENT, "could not be fetched: %s", curl_easy_strerror(code));
    return status == 200 || *next
               ? 0
               : fail(err, TRIT_E_ARGUMENT, "could not be fetched: status %ld", status);
}

/* Redirects are followed here and not by libcurl, so that each host on the way is checked. */
static int download(const struct link_reader *reader, const char *link, struct bytes *out,
                    struct trit_error *err)
{
    struct download d = {reader, out};
    CURL *curl = http_new_handle();
    CURLU *url = curl_url();
    int rc = curl && url && set_up(curl, url, &d) ? 0 : fail_nomem(err);
    for (int redirects = 0; !rc && link; redirects++) {
        rc = redirects > MAX_REDIRECTS
                 ? fail(err, TRIT_E_ARGUMENT, "more than %d redirects", MAX_REDIRECTS)
                 : aim(url, link, reader->settings->image_hosts, err);
        if (!rc)
            rc = get(curl, &d, &link, err);
    }
    curl_easy_cleanup(curl);
    curl_url_cleanup(url);
    return rc;
}

int link_read(const struct link_reader *reader, struct span link, struct bytes *out,
              struct trit_error *err)
{
    if (link.size > MAX_LINK || memchr(link.data, 0, link.size))
        return fail(err, TRIT_E_ARGUMENT, "not a URL of at most %d bytes", MAX_LINK);
    char text[MAX_LINK + 1] = {0};
    memcpy(text, link.data, link.size);
    return strncasecmp(text, FILE_SCHEME, strlen(FILE_SCHEME))
               ? download(reader, text, out, err)
               : read_local(reader, text + strlen(FILE_SCHEME), out, err);
}
