/* Replies that outlive their connection: starting one, reading on, and stopping it. */
#include <stdlib.h>

#include "server/page/page.h"

static struct recordings *recordings_of(const struct route_context *v)
{
    return transport_recordings(v->server->transport);
}

int resume_prepare(struct route_context *v, struct trit_error *err)
{
    const char *id = channel_query(v->channel, "resume");
    int rc = id ? recording_check_id(id, "resume", err) : 0;
    if (rc || !id || recording_exists(recordings_of(v), id))
        return rc;
    return channel_record(v->channel, id, v->server->settings->resume_window, err);
}

bool resume_is_repeat(const struct route_context *v)
{
    return channel_query(v->channel, "resume") && !channel_is_recorded(v->channel);
}

static int read_offset(const char *text, size_t *out, struct trit_error *err)
{
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (text && (!digits || digits > 9 || text[digits]))
        return fail(err, TRIT_E_ARGUMENT, "from: must be the number of bytes already received");
    *out = text ? strtoul(text, NULL, 10) : 0;
    return 0;
}

static void follow(struct channel *c, struct recording *r, size_t from)
{
    struct bytes piece = {0};
    channel_stream(c, span_of("")); /* the headers */
    while (!channel_gone(c) && recording_read(r, from, &piece)) {
        if (piece.failed)
            channel_drop(c);
        else if (piece.size)
            channel_stream(c, bytes_span(&piece));
        from += piece.size;
        bytes_truncate(&piece, 0);
        channel_keep_pace(c);
    }
    bytes_free(&piece);
}

int route_resume(struct route_context *v, struct trit_error *err)
{
    const char *id = channel_query(v->channel, "resume");
    size_t from;
    int rc = recording_check_id(id, "resume", err);
    if (!rc)
        rc = read_offset(channel_query(v->channel, "from"), &from, err);
    if (rc)
        return rc;
    struct recording *r = recording_follow(recordings_of(v), id, from);
    if (!r)
        return fail(err, TRIT_E_NOT_FOUND,
                    "the reply: no longer kept; it was stopped, or the server has restarted");
    if (strcmp(channel_method(v->channel), "HEAD") != 0)
        follow(v->channel, r, from);
    else
        channel_reply(v->channel, 200, NULL, &(struct bytes){0});
    recording_unfollow(r);
    return 0;
}

int route_resume_stop(struct route_context *v, struct trit_error *err)
{
    const char *id = channel_query(v->channel, "resume");
    int rc = recording_check_id(id, "resume", err);
    if (rc)
        return rc;
    recording_stop(recordings_of(v), id);
    return route_reply(v, json_pack("{sb}", "success", true), err);
}
