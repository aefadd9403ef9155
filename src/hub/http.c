#include "hub/http.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "hub/http_handle.h"
#include "hub/settings.h"

enum { MOST_REDIRECTS = 10, MOST_RETRIES = 6, LONGEST_WAIT = 300 };
enum { PAGE_LIMIT = 1 << 20, BODY_LIMIT = 32 << 20 };

/* Origins */

static bool copy_part(CURLU *url, CURLUPart part, char *out, size_t size)
{
    char *text = NULL;
    bool fits = !curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) &&
                (size_t)snprintf(out, size, "%s", text) < size;
    curl_free(text);
    return fits;
}

static bool is_secure(const struct origin *origin)
{
    return !strcmp(origin->scheme, "https");
}

/* False unless `text` is an http or https URL. */
static bool origin_parse(struct origin *out, const char *text)
{
    CURLU *url = curl_url();
    bool parsed = url && !curl_url_set(url, CURLUPART_URL, text, 0) &&
                  copy_part(url, CURLUPART_SCHEME, out->scheme, sizeof out->scheme) &&
                  copy_part(url, CURLUPART_HOST, out->host, sizeof out->host) &&
                  copy_part(url, CURLUPART_PORT, out->port, sizeof out->port);
    curl_url_cleanup(url);
    return parsed && (is_secure(out) || !strcmp(out->scheme, "http"));
}

static bool origin_equals(const struct origin *a, const struct origin *b)
{
    return !strcmp(a->scheme, b->scheme) && !strcasecmp(a->host, b->host) &&
           !strcmp(a->port, b->port);
}

/* The client */

static int add_header(struct http *http, const char *start, const char *rest,
                      struct trit_error *err)
{
    struct bytes header = {0};
    bytes_printf(&header, "%s%s", start, rest);
    struct curl_slist *list = header.failed ? NULL : curl_slist_append(http->headers, header.data);
    bytes_free(&header);
    if (!list)
        return fail_nomem(err);
    http->headers = list;
    return 0;
}

static int start_curl(struct http *http, struct trit_error *err)
{
    CURL *curl = http->curl = http_new_handle();
    if (!curl)
        return fail(err, TRIT_E_NETWORK, "libcurl did not start");
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, settings_timeout(false));
    return 0;
}

int http_open(struct http *http, const struct hub_options *options, struct trit_error *err)
{
    http->options = *options;
    int rc = settings_endpoint(&http->endpoint, err);
    if (!rc && !origin_parse(&http->home, http->endpoint.data))
        rc = fail(err, TRIT_E_NETWORK, "HF_ENDPOINT is not an http:// or https:// URL");
    if (!rc)
        rc = start_curl(http, err);
    if (rc)
        return rc;
    curl_easy_setopt(http->curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    struct bytes token = {0};
    rc = settings_token(&token, err);
    if (!rc && token.size)
        rc = add_header(http, "Authorization: Bearer ", token.data, err);
    bytes_free(&token);
    return rc;
}

static int check_server(struct http *http, const char *url, const char *key, struct trit_error *err)
{
    if (!origin_parse(&http->home, url))
        return fail(err, TRIT_E_ARGUMENT, "the URL is not an http:// or https:// one");
    if (strpbrk(url, "@?#"))
        return fail(err, TRIT_E_ARGUMENT,
                    "the URL has a user, a password or a query; give a key apart from it");
    for (const char *c = key ? key : ""; *c; c++)
        if (!isgraph((unsigned char)*c))
            return fail(err, TRIT_E_ARGUMENT,
                        "the API key has a space, or a character that a header cannot hold");
    return 0;
}

int http_open_server(struct http *http, const char *url, const char *key, double seconds,
                     const struct hub_options *options, struct trit_error *err)
{
    http->options = *options;
    int rc = check_server(http, url, key, err);
    if (!rc)
        rc = start_curl(http, err);
    if (rc)
        return rc;
    curl_easy_setopt(http->curl, CURLOPT_TIMEOUT_MS, (long)(1000 * seconds));
    if (http_is_loopback(http) && curl_easy_setopt(http->curl, CURLOPT_PROXY, ""))
        return fail_nomem(err);
    rc = add_header(http, "Content-Type: ", "application/json", err);
    if (!rc)
        rc = add_header(http, "Expect:", "", err); /* Otherwise a large body would wait a second. */
    return rc || !key ? rc : add_header(http, "Authorization: Bearer ", key, err);
}

bool http_is_loopback(const struct http *http)
{
    const char *host = http->home.host;
    return !strcasecmp(host, "localhost") || !strcmp(host, "[::1]") ||
           (!strncmp(host, "127.", 4) && !host[strspn(host, "0123456789.")]);
}

void http_close(struct http *http)
{
    curl_easy_cleanup(http->curl);
    curl_slist_free_all(http->headers);
    bytes_free(&http->endpoint);
    *http = (struct http){0};
}

int http_report(struct http *http, struct trit_error *err)
{
    return progress_report(&http->options.progress, http->done, http->total, err);
}

int http_sleep(struct http *http, double seconds, struct trit_error *err)
{
    int rc = http_report(http, err);
    for (double end = clock_seconds() + seconds; !rc && clock_seconds() < end;) {
        os_sleep(0.05);
        rc = http_report(http, err);
    }
    return rc;
}

void http_notice(struct http *http, const char *format, ...)
{
    char line[512];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    if (http->options.notice)
        http->options.notice(http->options.progress.user, line);
}

/* libcurl's callbacks */

struct exchange {
    struct http *http;
    const struct hub_request *request;
    struct reply *reply;
    struct trit_error *err;
    const char *json; /* This is posted, unless it is NULL. */
    bool any_status;
    size_t skipped; /* This many bytes were redirect and error pages. */
    int rc;         /* A callback that stops the transfer leaves its status here. */
};

static bool is_success(const struct reply *reply)
{
    return reply->status == 200 || reply->status == 206;
}

static void reply_reset(struct reply *reply)
{
    *reply = (struct reply){.length = -1, .range_start = -1, .retry_after = -1, .limit_ends = -1};
}

static int64_t parse_number(const char *text)
{
    return *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : -1;
}

static void parse_etag(char *out, size_t size, const char *value)
{
    value += strncmp(value, "W/", 2) ? 0 : 2;
    value += *value == '"';
    snprintf(out, size, "%.*s", (int)strcspn(value, "\""), value);
}

/* From `<URL>; rel="next"`, among any other links. */
static void parse_link(struct reply *reply, const char *value)
{
    const char *next = strstr(value, "rel=\"next\""), *url = NULL;
    for (const char *c = value; next && c < next; c++)
        if (*c == '<')
            url = c + 1;
    if (url)
        snprintf(reply->next_page, sizeof reply->next_page, "%.*s", (int)strcspn(url, ">"), url);
}

/* From `"api";r=0;t=55`, where r requests are left for the next t seconds. */
static void parse_rate_limit(struct reply *reply, const char *value)
{
    int64_t left = -1, seconds = -1;
    for (const char *c = value; (c = strchr(c, ';'));) {
        c += 1 + strspn(c + 1, " \t");
        const char *number = c + strspn(c, "rt \t=");
        left = *c == 'r' ? parse_number(number) : left;
        seconds = *c == 't' ? parse_number(number) : seconds;
    }
    reply->limit_ends = left == 0 ? seconds : -1;
}

static void parse_header(struct reply *reply, const char *name, const char *value)
{
    if (!strcasecmp(name, "Content-Length"))
        reply->length = parse_number(value);
    else if (!strcasecmp(name, "Content-Range") && !strncasecmp(value, "bytes ", 6))
        reply->range_start = parse_number(value + 6);
    else if (!strcasecmp(name, "Content-Type"))
        reply->web_page = !strncasecmp(value, "text/html", 9);
    else if (!strcasecmp(name, "Retry-After"))
        reply->retry_after = parse_number(value);
    else if (!strcasecmp(name, "RateLimit"))
        parse_rate_limit(reply, value);
    else if (!strcasecmp(name, "ETag"))
        parse_etag(reply->etag, sizeof reply->etag, value);
    else if (!strcasecmp(name, "X-Linked-Etag"))
        parse_etag(reply->linked_etag, sizeof reply->linked_etag, value);
    else if (!strcasecmp(name, "X-Error-Code"))
        snprintf(reply->error_code, sizeof reply->error_code, "%.31s", value);
    else if (!strcasecmp(name, "Link"))
        parse_link(reply, value);
}

static size_t on_header(char *data, size_t one, size_t size, void *user)
{
    struct reply *reply = ((struct exchange *)user)->reply;
    char line[4096];
    snprintf(line, sizeof line, "%.*s", (int)min_size(size, sizeof line), data);
    line[strcspn(line, "\r\n")] = '\0';
    char *colon = strchr(line, ':'), *space = strchr(line, ' ');
    if (!strncmp(line, "HTTP/", 5) && space) {
        reply_reset(reply);
        reply->status = (long)parse_number(space + 1);
    } else if (colon) {
        *colon = '\0';
        parse_header(reply, line, colon + 1 + strspn(colon + 1, " \t"));
    }
    return one * size;
}

static size_t on_body(char *data, size_t one, size_t size, void *user)
{
    struct exchange *x = user;
    if (x->any_status || is_success(x->reply))
        x->rc = x->request->receive(x->request->user, x->reply, (struct span){data, size}, x->err);
    else if ((x->skipped += size) > PAGE_LIMIT)
        return 0; /* The status says all, and the page might never end. */
    return x->rc ? 0 : one * size;
}

static int on_progress(void *user, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    struct exchange *x = user;
    if (!x->rc)
        x->rc = http_report(x->http, x->err);
    return x->rc;
}

/* Failures */

static int fail_transfer(CURLcode code, const char *host, struct reply *reply,
                         struct trit_error *err)
{
    const char *why = curl_easy_strerror(code);
    if (code == CURLE_OUT_OF_MEMORY)
        return fail_nomem(err);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail(err, TRIT_E_NETWORK,
                    "cannot trust the certificate of %s (%s); SSL_CERT_FILE names the authorities",
                    host, why);
    reply->transient = true;
    if (reply->status)
        return fail(err, TRIT_E_NETWORK, "the connection to %s was lost (%s)", host, why);
    return fail(err, TRIT_E_NETWORK, "cannot reach %s (%s)", host, why);
}

static int fail_status(const struct http *http, const struct origin *origin, struct reply *reply,
                       struct trit_error *err)
{
    long status = reply->status;
    const char *host = origin->host;
    const char *token = !settings_may_send_token() ? "unset HF_HUB_DISABLE_IMPLICIT_TOKEN"
                        : http->headers            ? "check HF_TOKEN"
                                                   : "set HF_TOKEN";
    /* A signed URL can expire. */
    bool expired = status == 403 && !origin_equals(origin, &http->home);
    reply->transient = expired || status == 408 || status == 429 || status >= 500;
    if (status == 429)
        return fail(err, TRIT_E_NETWORK, "%s gets too many requests (HTTP 429)", host);
    if (reply->transient)
        return fail(err, TRIT_E_NETWORK, "%s failed (HTTP %ld)", host, status);
    if (!strcmp(reply->error_code, "GatedRepo"))
        return fail(err, TRIT_E_NETWORK,
                    "the repository is gated (HTTP %ld); accept its terms at %s and %s", status,
                    host, token);
    if (status == 401 || !strcmp(reply->error_code, "RepoNotFound"))
        return fail(err, TRIT_E_NOT_FOUND,
                    "%s has no such repository, or it is private (HTTP %ld); check the spelling, "
                    "or %s",
                    host, status, token);
    if (status == 403)
        return fail(err, TRIT_E_NETWORK,
                    "%s refuses access (HTTP 403); %s, or name a mirror in HF_ENDPOINT", host,
                    token);
    if (status == 404)
        return fail(err, TRIT_E_NOT_FOUND, "not found at %s (HTTP 404)", host);
    return fail(err, TRIT_E_NETWORK, "%s gave an unexpected reply (HTTP %ld)", host, status);
}

/* Requests */

int http_collect(void *body, const struct reply *reply, struct span data, struct trit_error *err)
{
    (void)reply;
    struct bytes *out = body;
    if (out->size + data.size > BODY_LIMIT)
        return fail(err, TRIT_E_NETWORK, "the reply is longer than %d MiB", BODY_LIMIT >> 20);
    bytes_append(out, data.data, data.size);
    return out->failed ? fail_nomem(err) : 0;
}

static CURLcode perform(struct exchange *x, const char *url, bool with_headers)
{
    CURL *curl = x->http->curl;
    char range[48];
    const int size = snprintf(range, sizeof range, "%" PRIu64 "-", x->request->from);
    if (x->request->end)
        snprintf(range + size, sizeof range - (size_t)size, "%" PRIu64, x->request->end - 1);
    reply_reset(x->reply);
    CURLcode code = curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, x->request->receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    if (x->json)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, x->json);
    curl_easy_setopt(curl, CURLOPT_RANGE, x->request->from || x->request->end ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, with_headers ? x->http->headers : NULL);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, x);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, x);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, x);
    return code ? code : curl_easy_perform(curl);
}

/* The hub refuses a stale token even for a public repository, so that is asked for again without.
 * `url` may be libcurl's own memory, which the first try frees. */
static CURLcode perform_at_hub(struct exchange *x, const char *url)
{
    struct http *http = x->http;
    char *copy = strdup(url);
    CURLcode code = copy ? perform(x, copy, !http->anonymous) : CURLE_OUT_OF_MEMORY;
    if (copy && !x->rc && x->reply->status == 401 && http->headers && !http->anonymous) {
        code = perform(x, copy, false);
        http->anonymous = x->reply->status && x->reply->status < 400;
        if (http->anonymous)
            http_notice(http, "%s refused the access token; going on without it", http->home.host);
    }
    free(copy);
    return code;
}

/* One hop. After a redirect, *url is where to go next, valid until then; otherwise it is NULL. */
static int send_once(struct exchange *x, const char **url)
{
    struct http *http = x->http;
    struct origin origin;
    const char *target = *url;
    *url = NULL;
    if (!origin_parse(&origin, target) || (is_secure(&http->home) && !is_secure(&origin)))
        return fail(x->err, TRIT_E_NETWORK, "%s redirects to an address that is not %s",
                    http->home.host, http->home.scheme);
    bool at_home = origin_equals(&origin, &http->home);
    if (!x->request->receive && x->reply->status && (!at_home || *x->reply->linked_etag))
        return 0;

    CURLcode code = at_home ? perform_at_hub(x, target) : perform(x, target, false);
    http->answered |= x->reply->status != 0;
    if (x->rc)
        return x->rc;
    if (x->reply->status >= 400)
        return fail_status(http, &origin, x->reply, x->err);
    if (code)
        return fail_transfer(code, origin.host, x->reply, x->err);
    if (is_success(x->reply))
        return 0;
    curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, url);
    return *url ? 0 : fail_status(http, &origin, x->reply, x->err);
}

int http_send(struct http *http, const struct hub_request *request, struct reply *reply,
              struct trit_error *err)
{
    struct exchange x = {.http = http, .request = request, .reply = reply, .err = err};
    const char *url = request->url;
    reply_reset(reply);
    curl_easy_setopt(http->curl, CURLOPT_LOW_SPEED_TIME, settings_timeout(!request->receive));
    for (int hops = 0; hops <= MOST_REDIRECTS; hops++) {
        int rc = send_once(&x, &url);
        if (rc || !url)
            return rc;
    }
    return fail(err, TRIT_E_NETWORK, "%s redirects without end", http->home.host);
}

int http_call(struct http *http, const struct hub_request *request, const char *json,
              struct reply *reply, struct trit_error *err)
{
    struct exchange x = {http, request, reply, err, .json = json, .any_status = true};
    CURLcode code = perform(&x, request->url, true);
    return x.rc || !code ? x.rc : fail_transfer(code, http->home.host, reply, err);
}

bool http_again(struct http *http, const struct reply *reply, unsigned *tries, int *rc,
                struct trit_error *err)
{
    if (!*rc || !reply->transient)
        return false;
    struct trit_error cause = *err;
    const bool limited = reply->status == 429 && reply->limit_ends >= 0;
    const int64_t asked = limited ? reply->limit_ends : reply->retry_after;
    /* A machine with no network should hear so at once. */
    if (*tries >= (http->answered ? MOST_RETRIES : 1) || asked > LONGEST_WAIT) {
        error_set(err, cause.status, "%s; %s", cause.message,
                  reply->status >= 400 ? "try again later" : "check the network and try again");
        return false;
    }
    /* The hub counts whole seconds, so its limit may last one more. */
    const double seconds = asked >= 0 ? (double)asked + limited : 0.25 * (1 << *tries);
    ++*tries;
    if (http->answered)
        http_notice(http, "%s; trying again in %g s", cause.message, seconds);
    *rc = http_sleep(http, seconds, err);
    return !*rc;
}
