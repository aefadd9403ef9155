#include "chat/transcript.h"

#include <stdlib.h>

static bool out_of_memory(const struct transcript *t)
{
    return t->text.failed || t->reasoning.failed || t->spelled.failed || t->notices.failed;
}

static void show(struct transcript *t, struct span text, bool reasoning)
{
    if (t->stream.write && !t->cancelled)
        t->cancelled = !t->stream.write(t->stream.user, text.data, text.size, reasoning);
}

/* A model can write a NUL, which would end a string early and lose all that follows. */
static void append_text(struct bytes *out, struct span text)
{
    for (size_t at = 0; at < text.size;) {
        size_t size = strnlen(text.data + at, text.size - at);
        bytes_append(out, text.data + at, size);
        at += size + 1;
        bytes_puts(out, at <= text.size ? "\uFFFD" : "");
    }
}

static void take_text(struct transcript *t, struct span text, bool reasoning)
{
    struct bytes *all = reasoning ? &t->reasoning : &t->text;
    size_t before = all->size;
    append_text(all, text);
    if (!all->failed)
        show(t, (struct span){all->data + before, all->size - before}, reasoning);
}

static void take_call_event(struct transcript *t, const struct chat_event *e)
{
    append_text(&t->spelled, e->text);
    if (e->kind != CHAT_CALL_ARGUMENTS)
        bytes_append(&t->spelled, "", 1);
    t->reply.message.n_calls += e->kind == CHAT_CALL_END;
}

static bool releases_text(const struct generate_step *token)
{
    for (size_t i = 0; i < token->delta.count; i++)
        if (token->delta.parts[i].kind == PART_REASONING ||
            token->delta.parts[i].kind == PART_ANSWER)
            return true;
    return false;
}

static void add_notice(struct transcript *t, struct span line)
{
    bytes_append(&t->notices, line.data, line.size);
    bytes_puts(&t->notices, "\n");
}

bool transcript_take(void *transcript, const struct chat_event *e)
{
    struct transcript *t = transcript;
    switch (e->kind) {
    case CHAT_TOKEN:
        if (!releases_text(e->token))
            show(t, span_of(""), e->token->reasoning);
        break;
    case CHAT_REASONING:
    case CHAT_TEXT:
        take_text(t, e->text, e->kind == CHAT_REASONING);
        break;
    case CHAT_CALL_START:
    case CHAT_CALL_ARGUMENTS:
    case CHAT_CALL_END:
        take_call_event(t, e);
        break;
    case CHAT_THOUGHT_CUT:
        t->reply.thought_cut = true;
        add_notice(t, e->text);
        break;
    default:
        break;
    }
    return !t->cancelled && !out_of_memory(t);
}

static enum trit_finish finish_of(const struct transcript *t, enum chat_ending ending)
{
    switch (ending) {
    case CHAT_ENDED_BY_CANCEL:
        return TRIT_FINISH_CANCELLED;
    case CHAT_ENDED_BY_MODEL:
    case CHAT_ENDED_WITH_CALLS:
    case CHAT_ENDED_BY_STOP_STRING:
        return t->reply.message.n_calls ? TRIT_FINISH_CALLS : TRIT_FINISH_STOP;
    default:
        return TRIT_FINISH_LENGTH;
    }
}

int transcript_finish(struct transcript *t, const struct reply_outcome *outcome,
                      const json_t *notices, struct trit_error *err)
{
    for (size_t i = 0; i < json_array_size(notices); i++)
        add_notice(t, json_span(json_object_get(json_array_get(notices, i), "message")));
    struct trit_message *m = &t->reply.message;
    if (out_of_memory(t) || (m->n_calls && !(t->calls = calloc(m->n_calls, sizeof *t->calls))))
        return fail_nomem(err);
    const char *at = t->spelled.data;
    for (size_t i = 0; i < m->n_calls; i++) {
        t->calls[i] = (struct trit_call){at, at + strlen(at) + 1};
        at = t->calls[i].arguments + strlen(t->calls[i].arguments) + 1;
    }
    m->role = "assistant";
    m->text = bytes_span(&t->text).data;
    m->reasoning = bytes_span(&t->reasoning).data;
    m->calls = t->calls;
    t->reply.finish = finish_of(t, outcome->ending);
    t->reply.prompt_tokens = outcome->counts.prompt_tokens;
    t->reply.reused_tokens = outcome->counts.reused_tokens;
    t->reply.tokens = outcome->counts.output_tokens;
    t->reply.notices = bytes_span(&t->notices).data;
    return 0;
}

void trit_reply_free(struct trit_reply *reply)
{
    struct transcript *t = (struct transcript *)reply;
    if (!t)
        return;
    bytes_free(&t->text);
    bytes_free(&t->reasoning);
    bytes_free(&t->notices);
    bytes_free(&t->spelled);
    free(t->calls);
    free(t);
}
