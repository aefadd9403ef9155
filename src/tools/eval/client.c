#include "tools/eval/client.h"

#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "tools/eval/lines.h"
#include "tools/eval/stream.h"

enum { MAX_COMPLAINT = 4096, MAX_DESCRIPTION = 16 << 20 };

static int call(struct eval_client *c, size_t base_size, const char *path, const char *json,
                struct hub_request request, long *status, struct trit_error *err)
{
    struct bytes url = {0};
    struct reply reply = {0};
    bytes_printf(&url, "%.*s%s", (int)base_size, c->base.data, path);
    request.url = url.data;
    double start = clock_seconds();
    int rc = url.failed ? fail_nomem(err) : http_call(&c->http, &request, json, &reply, err);
    if (rc == TRIT_E_NETWORK && clock_seconds() - start > 0.99 * c->seconds)
        error_set(err, rc, "%s: no whole reply within %g s; raise --timeout", c->base.data,
                  c->seconds);
    bytes_free(&url);
    *status = reply.status;
    return rc;
}

/* What the server serves */

/* Returns the size of the text without `end`, if it ends so. */
static size_t size_without(const struct bytes *text, const char *end)
{
    size_t size = strlen(end);
    bool ends = text->size >= size && !strcmp(text->data + text->size - size, end);
    return ends ? text->size - size : text->size;
}

static int set_base(struct eval_client *c, const char *url, struct trit_error *err)
{
    bytes_puts(&c->base, url);
    bytes_truncate(&c->base, size_without(&c->base, "/"));
    size_t whole = c->base.size;
    bytes_truncate(&c->base, size_without(&c->base, "/chat/completions"));
    const char *host = strstr(bytes_span(&c->base).data, "//");
    if (c->base.size == whole && host && !strchr(host + 2, '/'))
        bytes_puts(&c->base, "/v1");
    return c->base.failed ? fail_nomem(err) : 0;
}

static int collect(void *body, const struct reply *reply, struct span data, struct trit_error *err)
{
    (void)reply;
    bytes_append(body, data.data, data.size);
    if (((struct bytes *)body)->size > MAX_DESCRIPTION)
        return fail(err, TRIT_E_NETWORK, "the server's description of itself does not end");
    return 0;
}

static int fail_key(const struct eval_client *c, long status, struct trit_error *err)
{
    return fail(err, TRIT_E_NETWORK,
                "%s: refuses access (HTTP %ld); %s --api-key or --api-key-file", c->base.data,
                status, c->key ? "check" : "set");
}

/* *out is NULL unless the reply is a success, and JSON. */
static int get(json_t **out, struct eval_client *c, size_t base_size, const char *path,
               long *status, struct trit_error *err)
{
    struct bytes body = {0};
    int rc = call(c, base_size, path, NULL, (struct hub_request){.receive = collect, .user = &body},
                  status, err);
    if (!rc && body.failed)
        rc = fail_nomem(err);
    *out = NULL;
    if (!rc && *status == 200)
        rc = parse_if_json(bytes_span(&body), JSON_ALLOW_NUL, out, err);
    bytes_free(&body);
    return rc;
}

static int choose_model(struct eval_client *c, struct trit_error *err)
{
    json_t *list;
    long status;
    int rc = get(&list, c, c->base.size, "/models", &status, err);
    struct span id = span_at(json_array_get(json_object_get(list, "data"), 0), "id");
    if (!rc && (status == 401 || status == 403))
        rc = fail_key(c, status, err);
    if (!rc && !id.size)
        rc = fail(err, TRIT_E_NETWORK,
                  "%s: lists no model (HTTP %ld); check the URL, or name a MODEL", c->base.data,
                  status);
    if (!rc)
        rc = set_field(c->server, "model", string_of(id), err);
    json_decref(list);
    return rc;
}

static int read_props(struct eval_client *c, struct trit_error *err)
{
    char *model = curl_easy_escape(c->http.curl, text_at(c->server, "model"), 0);
    json_t *path = model ? json_sprintf("/props?model=%s", model) : NULL, *props = NULL;
    long status;
    int rc =
        path ? get(&props, c, size_without(&c->base, "/v1"), json_string_value(path), &status, err)
             : fail_nomem(err);
    c->no_vision = json_is_false(json_object_get(json_object_get(props, "modalities"), "vision"));
    if (!rc && span_at(props, "model_path").size)
        rc = set_field(c->server, "path", string_of(span_at(props, "model_path")), err);
    if (!rc && span_at(props, "build_info").size)
        rc = set_field(c->server, "build", string_of(span_at(props, "build_info")), err);
    json_decref(props);
    json_decref(path);
    curl_free(model);
    return rc;
}

int client_open(struct eval_client *c, const struct client_options *o, struct trit_error *err)
{
    c->key = o->key && *o->key ? o->key : NULL;
    c->seconds = o->seconds;
    int rc = http_open_server(&c->http, o->url, c->key, o->seconds,
                              &(struct hub_options){.progress = o->cancel}, err);
    if (!rc)
        rc = set_base(c, o->url, err);
    if (rc)
        return rc;
    c->server = json_object();
    rc = set_field(c->server, "url", string_of(bytes_span(&c->base)), err);
    if (!rc)
        rc = o->model ? set_field(c->server, "model", string_of(span_of(o->model)), err)
                      : choose_model(c, err);
    return rc ? rc : read_props(c, err);
}

void client_close(struct eval_client *c)
{
    http_close(&c->http);
    bytes_free(&c->base);
    json_decref(c->server);
    *c = (struct eval_client){0};
}

/* Requests */

static int receive(void *stream, const struct reply *reply, struct span data,
                   struct trit_error *err)
{
    (void)reply;
    return stream_add(stream, data, err);
}

/* Servers quote a key that they refuse, and proxies the whole request. */
static json_t *without_key(const struct eval_client *c, struct span text)
{
    struct bytes clean = {0};
    size_t size = c->key ? strlen(c->key) : 0;
    for (const char *at; size && (at = memmem(text.data, text.size, c->key, size));) {
        bytes_append(&clean, text.data, (size_t)(at - text.data));
        bytes_puts(&clean, "[key]");
        text = (struct span){at + size, text.size - (size_t)(at - text.data) - size};
    }
    bytes_append(&clean, text.data, text.size);
    bytes_truncate(&clean, MAX_COMPLAINT);
    return string_take(&clean);
}

static bool mentions(const char *text, const char *const *words)
{
    while (*words && !strcasestr(text, *words))
        words++;
    return *words;
}

static int classify(const struct eval_client *c, long status, const char *why, bool has_images,
                    struct eval_verdict *out, struct trit_error *err)
{
    static const char *const too_long[] = {"context size", "context length", "context window",
                                           "context holds", NULL};
    static const char *const visual[] = {"image", "vision", "multimodal", "multi-modal", NULL};
    static const char *const refusal[] = {"support", "not a multi", "no vision", "takes no", NULL};
    if (status == 401 || status == 403)
        return fail_key(c, status, err);
    if (has_images && mentions(why, visual) && mentions(why, refusal))
        verdict_set(out, OUTCOME_SKIPPED, "the model takes no images: %.300s", why);
    else if (status == 400 && mentions(why, too_long))
        verdict_set(out, OUTCOME_SKIPPED, "%.300s", why);
    else if (status == 200 || status == 400 || status == 413 || status == 422 || status == 500)
        verdict_set(out, OUTCOME_ERROR, "HTTP %ld: %.300s", status, why);
    else
        return fail(err, TRIT_E_NETWORK, "%s: HTTP %ld: %.300s", c->base.data, status, why);
    return 0;
}

static json_t *seconds_between(double start, double end)
{
    return end ? json_real(round(1e6 * (end - start)) / 1e6) : json_null();
}

static int send_request(struct eval_client *c, json_t *exchange, struct eval_stream *stream,
                        long *status, struct trit_error *err)
{
    struct bytes body = {0};
    dump_json(&body, json_object_get(exchange, "request"));
    double start = clock_seconds();
    struct hub_request request = {.receive = receive, .user = stream};
    int rc = body.failed
                 ? fail_nomem(err)
                 : call(c, c->base.size, "/chat/completions", body.data, request, status, err);
    json_t *facts = json_pack("{si so so so}", "status", (int)*status, "first_token_seconds",
                              seconds_between(start, stream->first), "last_token_seconds",
                              seconds_between(start, stream->last), "seconds",
                              seconds_between(start, clock_seconds()));
    bytes_free(&body);
    return json_object_update_new(exchange, facts) ? fail_nomem(err) : rc;
}

int client_ask(struct eval_client *c, json_t *exchange, bool has_images, struct eval_verdict *out,
               struct trit_error *err)
{
    struct eval_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return fail_nomem(err);
    long status = 0;
    json_t *reply = NULL;
    int rc = send_request(c, exchange, stream, &status, err);
    if (!rc)
        rc = stream_end(stream, &reply, err);
    if (!rc && reply && status == 200) {
        rc = set_field(exchange, "reply", json_incref(reply), err);
    } else if (!rc) {
        rc = set_field(exchange, "error", without_key(c, bytes_span(&stream->complaint)), err);
        if (!rc)
            rc = classify(c, status, text_at(exchange, "error"), has_images, out, err);
    }
    json_decref(reply);
    stream_free(stream);
    free(stream);
    return rc;
}
