#include "server/protocols/chunks.h"

void chunks_free(struct chunks *s)
{
    bytes_free(&s->opening);
}

static void make_opening(const struct exchange *x, struct chunks *s, const char *object)
{
    bytes_printf(&s->opening,
                 "data: {\"id\":\"%s\",\"object\":\"%s\",\"created\":%lld,\"model\":", x->id,
                 object, (long long)x->created);
    json_write(&s->opening, exchange_model(x));
    bytes_puts(&s->opening, ",\"choices\":[");
}

static void write_ending(struct exchange *x, const struct event *e)
{
    enum chat_ending ending = x->choices[e->choice].ending;
    if (e->kind != EVENT_FINISH)
        bytes_puts(&x->out, ",\"finish_reason\":null");
    else
        bytes_printf(&x->out, ",\"finish_reason\":\"%s\"%s", openai_finish_reason(ending),
                     ending == CHAT_ENDED_BY_LOOP ? ",\"stop_cause\":\"loop\"" : "");
}

/* With no event, the chunk has no choice. The `last` chunk has the totals. */
static void send_chunk(struct exchange *x, const struct chunks *s, choice_writer *write_choice,
                       const struct event *e, bool last)
{
    struct bytes *out = &x->out;
    out->failed |= s->opening.failed;
    bytes_append(out, s->opening.data, s->opening.size);
    if (e) {
        bytes_printf(out, "{\"index\":%zu,", e->choice);
        write_choice(x, e);
        write_ending(x, e);
    }
    bytes_puts(out, e ? "}]" : "]");
    if (e && e->kind == EVENT_PROGRESS)
        member_write(out, "prompt_progress", exchange_progress(x, e));
    if (last)
        member_write(out, "usage", exchange_openai_usage(x));
    if (last || x->request.timings_per_token)
        member_write(out, "timings", exchange_timings(x));
    if (last && x->notices)
        member_write(out, "notices", json_incref(x->notices));
    bytes_puts(out, "}\n\n");
}

/* Only a client that asked for it can be trusted with a chunk that has no choice. Any other gets
 * the totals with the choice that finishes last. */
void chunks_stream(struct exchange *x, struct chunks *s, const char *object,
                   choice_writer *write_choice, const struct event *e)
{
    const struct api_request *r = &x->request;
    if (!s->opening.size)
        make_opening(x, s, object);
    if (e->kind == EVENT_START) {
        for (size_t i = 0; i < r->chat.n; i++)
            send_chunk(x, s, write_choice, &(struct event){.kind = EVENT_START, .choice = i},
                       false);
    } else if (e->kind == EVENT_FINISH && ++s->n_finished == r->chat.n && !r->usage_apart) {
        s->last_finish = *e;
    } else if (e->kind == EVENT_END) {
        send_chunk(x, s, write_choice, r->usage_apart ? NULL : &s->last_finish, true);
        bytes_puts(&x->out, "data: [DONE]\n\n");
    } else if (e->kind == EVENT_ERROR) {
        exchange_send(x, NULL, openai_error(e->failure));
    } else if (e->kind != EVENT_CALL_END) {
        send_chunk(x, s, write_choice, e, false);
    }
}
