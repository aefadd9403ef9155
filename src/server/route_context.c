/* The ways in which a route answers. */
#include "server/routes.h"

enum { LARGE_BODY = 256 << 10 };

static void reply_json(struct channel *c, int status, json_t *body)
{
    struct bytes text = {0};
    json_write(&text, body);
    channel_reply(c, status, "application/json", &text);
    bytes_free(&text);
}

int route_reply(struct route_context *v, json_t *body, struct trit_error *err)
{
    if (!body)
        return fail_nomem(err);
    reply_json(v->channel, 200, body);
    return 0;
}

static int status_of(int rc)
{
    switch (rc) {
    case TRIT_E_ARGUMENT:
    case TRIT_E_UNSUPPORTED:
    case TRIT_E_CONTEXT:
        return 400;
    case TRIT_E_NOT_FOUND:
        return 404;
    case TRIT_E_NOMEM:
        return 507;
    default:
        return 500;
    }
}

/* The message of a client's mistake may quote its text, so only our own failures are logged. */
struct failure route_failure(const struct route_context *v, int rc, const struct trit_error *err)
{
    struct failure failure = rc == TRIT_E_CONTEXT ? v->overflow : (struct failure){0};
    failure.status = v->status ? v->status : status_of(rc);
    failure.message = err->message;
    if (rc != TRIT_E_CANCELLED && (failure.status >= 500 || v->status || failure.context))
        channel_note(v->channel, "; %s", err->message);
    return failure;
}

void route_refuse(const struct route_context *v, int rc, const struct trit_error *err)
{
    struct failure failure = route_failure(v, rc, err);
    reply_json(v->channel, failure.status,
               v->adapter ? v->adapter->error(&failure) : openai_error(&failure));
}

int route_fail(struct route_context *v, int status, const char *message, struct trit_error *err)
{
    v->status = status;
    return fail(err, TRIT_E_ARGUMENT, "%s", message);
}

void route_begin_tokenizing(struct route_context *v)
{
    if (channel_body(v->channel).size > LARGE_BODY)
        monitor_enter(&v->server->tokenizing);
}

void route_end_tokenizing(struct route_context *v)
{
    if (channel_body(v->channel).size > LARGE_BODY)
        monitor_leave(&v->server->tokenizing);
}

int route_acquire_model(struct route_context *v, bool exact, struct model_entry **out,
                        struct trit_error *err)
{
    const char *name = channel_query(v->channel, "model");
    int rc = field_string(v->body, "model", &name, err);
    if (!rc && exact && !name)
        rc = fail(err, TRIT_E_ARGUMENT, "model: is required");
    return rc ? rc : models_acquire(&v->server->models, name, exact, out, err);
}
