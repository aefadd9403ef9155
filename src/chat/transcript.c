#include "chat/transcript.h"

#include <stdlib.h>

static bool out_of_memory(const struct transcript *t)
{
    return t->text.failed || t->reasoning.failed || t->spelled.failed;
}

static void show(struct transcript *t, struct span text, bool reasoning)
{
    if (t->stream.write && !t->cancelled)
        t->cancelled = !t->stream.write(t->stream.user, text.data, text.size, reasoning);
}

/* A model can write a NUL, which would end a name early and shift all that follows. */
static void spell(struct transcript *t, struct span text)
{
    bytes_append(&t->spelled, text.data, strnlen(text.data, text.size));
}

static void take_call_part(struct transcript *t, const struct reply_part *part)
{
    if (part->text.size)
        spell(t, part->text);
    if (part->kind != PART_CALL_ARGUMENTS)
        bytes_append(&t->spelled, "", 1);
    t->reply.message.n_calls += part->kind == PART_CALL_END;
}

enum generate_verdict transcript_take(void *user, const struct generate_step *step)
{
    struct transcript *t = user;
    bool shown = false;
    for (size_t i = 0; i < step->delta.count && !t->cancelled; i++) {
        const struct reply_part *part = &step->delta.parts[i];
        bool reasoning = part->kind == PART_REASONING;
        if (reasoning || part->kind == PART_ANSWER) {
            bytes_append(reasoning ? &t->reasoning : &t->text, part->text.data, part->text.size);
            show(t, part->text, reasoning);
            shown = true;
        } else {
            take_call_part(t, part);
        }
    }
    if (!shown)
        show(t, span_of(""), step->reasoning);
    return t->cancelled || out_of_memory(t) ? GENERATE_CANCEL : GENERATE_GO_ON;
}

static enum trit_finish finish_of(const struct transcript *t, enum finish_reason finish)
{
    if (t->cancelled)
        return TRIT_FINISH_CANCELLED;
    if (finish != FINISH_STOP_TOKEN && finish != FINISH_STOP_STRING)
        return TRIT_FINISH_LENGTH;
    return t->reply.message.n_calls ? TRIT_FINISH_CALLS : TRIT_FINISH_STOP;
}

int transcript_finish(struct transcript *t, const struct generate_result *result,
                      struct trit_error *err)
{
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
    t->reply.finish = finish_of(t, result->finish);
    t->reply.tokens = result->tokens;
    return 0;
}

void trit_reply_free(struct trit_reply *reply)
{
    struct transcript *t = (struct transcript *)reply;
    if (!t)
        return;
    bytes_free(&t->text);
    bytes_free(&t->reasoning);
    bytes_free(&t->spelled);
    free(t->calls);
    free(t);
}
