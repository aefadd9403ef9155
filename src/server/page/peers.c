#include "server/page/peers.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/os/os.h"
#include "hub/http_handle.h"

#define KEY_PREFIX "TRIT_PEER_KEY_"

enum { MAX_NAME = 32, MAX_WHOLE_REPLY = 4 << 20, CONNECT_SECONDS = 10 };

/* The list */

struct span peer_name(const char *entry)
{
    return (struct span){entry, strcspn(entry, "=")};
}

static const char *peer_url(const char *entry)
{
    return entry + peer_name(entry).size + 1;
}

struct variable {
    char name[sizeof KEY_PREFIX + MAX_NAME];
};

static struct variable key_variable(const char *entry)
{
    struct variable v = {KEY_PREFIX};
    char *out = v.name + strlen(KEY_PREFIX);
    for (const char *c = entry; *c != '='; c++)
        *out++ = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return v;
}

static const char *peer_key(const char *entry)
{
    const char *key = os_getenv(key_variable(entry).name);
    return key && *key ? key : NULL;
}

static bool is_well_formed(const char *entry)
{
    size_t size = 0;
    while (isalnum((unsigned char)entry[size]) || entry[size] == '-' || entry[size] == '_')
        size++;
    if (!size || size > MAX_NAME || entry[size] != '=')
        return false;
    const char *url = peer_url(entry);
    bool web = !strncasecmp(url, "http://", 7) || !strncasecmp(url, "https://", 8);
    CURLU *parsed = web && !strpbrk(url, "?#") ? curl_url() : NULL;
    bool valid = parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0);
    curl_url_cleanup(parsed);
    return valid;
}

int peers_check(struct names peers, struct trit_error *err)
{
    for (size_t i = 0; i < peers.count; i++) {
        const char *entry = peers.items[i];
        if (!is_well_formed(entry))
            return fail(err, TRIT_E_ARGUMENT,
                        "--peer: not NAME=URL, such as big=http://127.0.0.1:8081/v1; a NAME has "
                        "up to %d letters, digits, - or _",
                        MAX_NAME);
        struct variable variable = key_variable(entry);
        for (size_t j = 0; j < i; j++)
            if (!strcmp(variable.name, key_variable(peers.items[j]).name))
                return fail(err, TRIT_E_ARGUMENT, "--peer %.*s: another peer has that name",
                            (int)peer_name(entry).size, entry);
        for (const char *c = peer_key(entry); c && *c; c++)
            if (!isgraph((unsigned char)*c))
                return fail(err, TRIT_E_ARGUMENT, "%s: a key has no spaces or line ends",
                            variable.name);
    }
    return 0;
}

/* Calling */

struct transfer {
    const struct peer_call *call;
    CURL *curl;
    struct bytes *whole;
};

static long status_of(CURL *curl)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool is_stream(CURL *curl)
{
    static const char wanted[] = "text/event-stream";
    const char *type = NULL;
    curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
    return status_of(curl) == 200 && type && !strncasecmp(type, wanted, strlen(wanted));
}

static size_t on_body(char *data, size_t one, size_t size, void *transfer)
{
    (void)one;
    struct transfer *t = transfer;
    if (t->call->on_stream && is_stream(t->curl)) {
        t->call->on_stream(t->call->user, (struct span){data, size});
        return size;
    }
    bytes_append(t->whole, data, size);
    return t->whole->failed || t->whole->size > MAX_WHOLE_REPLY ? 0 : size;
}

static int on_progress(void *transfer, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                       curl_off_t up)
{
    (void)down_total, (void)down, (void)up_total, (void)up;
    return progress_report(&((struct transfer *)transfer)->call->progress, 0, 0, NULL) != 0;
}

/* A URL with no path gets /v1, as that is where these servers answer. */
static void write_url(struct bytes *out, const char *base, const char *path)
{
    size_t size = strlen(base);
    while (base[size - 1] == '/')
        size--;
    const char *slash = strchr(strstr(base, "://") + strlen("://"), '/');
    bytes_printf(out, "%.*s%s%s", (int)size, base, slash && slash < base + size ? "" : "/v1", path);
}

static void configure(struct transfer *t, const char *key, struct curl_slist *headers)
{
    CURL *curl = t->curl;
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, t->call->timeout);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, t);
    if (key) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, key);
    }
    if (t->call->body.data) {
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)t->call->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, t->call->body.data);
    }
}

/* The peer's own words are passed on, unless they may quote the key. */
static int explain_refusal(const struct transfer *t, const char *entry, struct trit_error *err)
{
    long status = status_of(t->curl);
    if (status == 401 || status == 403)
        return fail(err, TRIT_E_NETWORK, "peer %s: refused the key (%ld); start trit with %s set",
                    t->call->name, status, key_variable(entry).name);
    json_t *body = NULL;
    if (json_parse(bytes_span(t->whole), 0, &body, NULL) == TRIT_E_NOMEM)
        return fail_nomem(err);
    const json_t *error = json_object_get(body, "error");
    const char *why =
        json_string_value(json_is_object(error) ? json_object_get(error, "message") : error);
    if (!why || (peer_key(entry) && strstr(why, peer_key(entry))))
        why = "check its URL and its log";
    error_set(err, TRIT_E_NETWORK, "peer %s: status %ld; %s", t->call->name, status, why);
    json_decref(body);
    return TRIT_E_NETWORK;
}

static int perform(struct transfer *t, const char *entry, struct trit_error *err)
{
    CURLcode code = curl_easy_perform(t->curl);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail(err, TRIT_E_CANCELLED, "the client left");
    if (t->whole->failed)
        return fail_nomem(err);
    if (code)
        return fail(err, TRIT_E_NETWORK, "peer %s: %s", t->call->name,
                    code == CURLE_WRITE_ERROR ? "its reply is too large"
                                              : curl_easy_strerror(code));
    return status_of(t->curl) == 200 ? 0 : explain_refusal(t, entry, err);
}

int peer_send(struct names peers, const struct peer_call *call, struct bytes *out,
              struct trit_error *err)
{
    const char *entry = NULL;
    for (size_t i = 0; call->name && i < peers.count; i++)
        if (span_equals(peer_name(peers.items[i]), call->name))
            entry = peers.items[i];
    if (!entry)
        return fail(err, TRIT_E_NOT_FOUND, "peer: there is none of that name; --peer adds one");

    struct bytes url = {0};
    write_url(&url, peer_url(entry), call->path);
    struct transfer t = {.call = call, .curl = http_new_handle(), .whole = out};
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    bool ready = t.curl && headers && curl_slist_append(headers, "Expect:") && !url.failed &&
                 !curl_easy_setopt(t.curl, CURLOPT_URL, url.data);
    if (ready)
        configure(&t, peer_key(entry), headers);
    int rc = ready ? perform(&t, entry, err) : fail_nomem(err);
    curl_easy_cleanup(t.curl);
    curl_slist_free_all(headers);
    bytes_free(&url);
    return rc;
}
