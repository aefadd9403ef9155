/* Replies that outlive their connection: starting one, reading on, and stopping it. */
#include <stdlib.h>

#include "server/page/page.h"

static struct recordings *recordings_of(const struct route_context *ctx)
{
    return transport_recordings(ctx->server->transport);
}

static int read_name(const struct route_context *ctx, struct recording_name *out,
                     struct trit_error *err)
{
    *out = (struct recording_name){channel_query(ctx->channel, "resume"), ctx->caller.index};
    return recording_check_id(out->id, "resume", err);
}

/* Another caller's reply gets the same answer as one that has gone. */
static int fail_not_kept(struct trit_error *err)
{
    return fail(err, TRIT_E_NOT_FOUND,
                "the reply: no longer kept; it was stopped, or the server has restarted");
}

bool resume_is_repeat(const struct route_context *ctx)
{
    const char *id = channel_query(ctx->channel, "resume");
    return id && recording_exists(recordings_of(ctx), id);
}

int resume_record(struct route_context *ctx, struct trit_error *err)
{
    if (!channel_query(ctx->channel, "resume"))
        return 0;
    struct recording_name name;
    int rc = read_name(ctx, &name, err);
    if (!rc && !channel_record(ctx->channel, recordings_of(ctx), name,
                               ctx->server->settings.resume_window))
        rc = route_fail(ctx, 503, "too many resumable replies are under way; try again", err);
    return rc;
}

/* Reading on */

struct follower {
    struct recording *recording;
    struct recording_watcher watcher;
    size_t from;
};

static int read_offset(const char *text, size_t *out, struct trit_error *err)
{
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (text && (!digits || digits > 9 || text[digits]))
        return fail(err, TRIT_E_ARGUMENT, "from: must be the number of bytes already received");
    *out = text ? strtoul(text, NULL, 10) : 0;
    return 0;
}

static void unfollow(struct route_context *ctx)
{
    struct follower *f = ctx->state;
    if (f->recording)
        recording_unfollow(f->recording, &f->watcher);
    free(f);
}

static int follow(struct route_context *ctx, struct trit_error *err)
{
    enum { PIECE_BYTES = 64 << 10 };
    (void)err;
    struct follower *f = ctx->state;
    while (!channel_gone(ctx->channel)) {
        struct span rest = recording_read(f->recording, f->from);
        if (!rest.size && recording_has_ended(f->recording))
            break;
        if (!rest.size || channel_is_behind(ctx->channel))
            return route_then(ctx, step_on(ON_WAKE, follow));
        rest.size = min_size(rest.size, PIECE_BYTES);
        channel_stream(ctx->channel, rest);
        f->from += rest.size;
    }
    if (recording_is_lost(f->recording))
        channel_drop(ctx->channel);
    return 0;
}

int route_resume(struct route_context *ctx, struct trit_error *err)
{
    struct follower *f = ctx->state = calloc(1, sizeof *f);
    if (!f)
        return fail_nomem(err);
    ctx->release = unfollow;
    channel_free_body(ctx->channel);
    ctx->kept = 0;
    struct recording_name name;
    int rc = read_name(ctx, &name, err);
    if (!rc)
        rc = read_offset(channel_query(ctx->channel, "from"), &f->from, err);
    if (rc)
        return rc;
    f->watcher = (struct recording_watcher){.on_change = channel_wake, .user = ctx->channel};
    f->recording = recording_follow(recordings_of(ctx), name, f->from, &f->watcher);
    if (!f->recording)
        return fail_not_kept(err);
    if (!strcmp(channel_method(ctx->channel), "HEAD")) {
        channel_reply(ctx->channel, 200, NULL, &(struct bytes){0});
        return 0;
    }
    channel_stream(ctx->channel, span_of("")); /* the headers */
    return follow(ctx, err);
}

int route_resume_stop(struct route_context *ctx, struct trit_error *err)
{
    struct recording_name name;
    int rc = read_name(ctx, &name, err);
    if (!rc && !recording_stop(recordings_of(ctx), name))
        rc = fail_not_kept(err);
    return rc ? rc : route_reply(ctx, json_pack("{sb}", "success", true), err);
}
