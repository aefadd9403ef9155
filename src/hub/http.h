/* Requests to the hub, or to another server's JSON interface, over libcurl. Redirects are followed
 * here and not by libcurl, so that the token goes to the server's own scheme, host and port only.
 * Errors never quote a URL, which may hold a password or a signature. */
#ifndef TRIT_HUB_HTTP_H
#define TRIT_HUB_HTTP_H

#include <curl/curl.h>

#include "base/bytes.h"
#include "hub/hub.h"

struct origin {
    char scheme[8], host[256], port[8];
};

/* Starts zeroed. */
struct http {
    CURL *curl;
    struct bytes endpoint;
    struct origin home;
    /* Only the home origin gets these. For the hub they are just the token, if any. */
    struct curl_slist *headers;
    struct hub_options options;
    uint64_t done, total; /* The progress callback is told these. */
    bool anonymous;       /* The hub refused the token, and answers without it. */
    bool answered;        /* The hub has been reached. */
};

/* A header that is absent is "" or -1. */
struct reply {
    long status;
    int64_t length, range_start, retry_after;
    int64_t limit_ends; /* A rate limit that is used up lasts this many seconds more. */
    char etag[80], linked_etag[80], error_code[32];
    char next_page[2048];
    bool web_page;
    bool transient; /* After a failure, it says that another try may succeed. */
};

struct hub_request {
    const char *url;
    uint64_t from, end; /* These bytes are asked for. An `end` of 0 is the file's. */
    /* Gets the body of a successful reply, in pieces; an error ends the request. Without it the
     * request is a HEAD, which stops at the hub's own reply and leaves file stores alone. */
    int (*receive)(void *user, const struct reply *reply, struct span data, struct trit_error *err);
    void *user;
};

int http_open(struct http *http, const struct hub_options *options, struct trit_error *err);
/* For http_call() only. `key` may be NULL, and no request may take longer than `seconds`. A URL
 * with a password or a query is refused, so one that is accepted may be shown and kept. */
int http_open_server(struct http *http, const char *url, const char *key, double seconds,
                     const struct hub_options *options, struct trit_error *err);
void http_close(struct http *http);
/* Whether the server is on this machine. No proxy is used for one that is. */
bool http_is_loopback(const struct http *http);

/* One POST of `json`, or a GET if that is NULL. No redirect is followed and no status is an error:
 * `receive` gets the body of any reply. */
int http_call(struct http *http, const struct hub_request *request, const char *json,
              struct reply *reply, struct trit_error *err);

/* A `receive` that appends to the struct bytes at `body`, up to 32 MiB. */
int http_collect(void *body, const struct reply *reply, struct span data, struct trit_error *err);

/* One try. Any status but success is an error. */
int http_send(struct http *http, const struct hub_request *request, struct reply *reply,
              struct trit_error *err);
/* Call with the result of a try. Waits and returns true if another is due, counting it in *tries;
 * otherwise *rc is final. */
bool http_again(struct http *http, const struct reply *reply, unsigned *tries, int *rc,
                struct trit_error *err);

/* Reports progress, which gives the caller a chance to cancel. */
int http_report(struct http *http, struct trit_error *err);
int http_sleep(struct http *http, double seconds, struct trit_error *err);
void http_notice(struct http *http, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
