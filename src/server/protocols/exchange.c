/* Keeps the record of a reply. The JSON that adapters share is in exchange_json.c. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/protocols/adapter.h"

enum { ID_DIGITS = 24, MAX_NOTICES = 64 };

static const char ID_ALPHABET[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

void make_id(char out[ID_SIZE], const char *prefix)
{
    char tail[ID_DIGITS + 1] = {0};
    uint64_t bits = 0;
    for (size_t i = 0; i < ID_DIGITS; i++, bits /= sizeof ID_ALPHABET - 1) {
        if (i % 8 == 0)
            bits = seed_or_random((struct number){0});
        tail[i] = ID_ALPHABET[bits % (sizeof ID_ALPHABET - 1)];
    }
    snprintf(out, ID_SIZE, "%.*s%s", ID_SIZE - ID_DIGITS - 1, prefix ? prefix : "", tail);
}

bool is_own_id(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return !strncmp(text, prefix, size) && strlen(text + size) == ID_DIGITS &&
           strspn(text + size, ID_ALPHABET) == ID_DIGITS;
}

void exchange_send(struct exchange *x, const char *name, json_t *data)
{
    if (name)
        bytes_printf(&x->out, "event: %s\n", name);
    bytes_puts(&x->out, "data: ");
    json_write(&x->out, data);
    bytes_puts(&x->out, "\n\n");
}

/* Makes room for one more item. The capacity is the count, rounded up to a power of two. */
static void *grow(void *items, size_t count, size_t size)
{
    return count & (count - 1) ? items : realloc(items, max_size(1, 2 * count) * size);
}

static int append(struct bytes *to, struct span text, struct trit_error *err)
{
    bytes_append(to, text.data, text.size);
    return to->failed ? fail_nomem(err) : 0;
}

static int start_call(struct reply_choice *o, const char *prefix, struct span name,
                      struct trit_error *err)
{
    struct made_call *calls = grow(o->calls, o->n_calls, sizeof *calls);
    if (!calls)
        return fail_nomem(err);
    o->calls = calls;
    struct made_call *call = &calls[o->n_calls++];
    *call = (struct made_call){0};
    make_id(call->id, prefix);
    return append(&call->name, name, err);
}

static void report_tokens(struct reply_choice *o, struct event *e)
{
    e->n_tokens = o->n_tokens - o->n_reported;
    e->tokens = e->n_tokens ? o->tokens + o->n_reported : NULL;
    o->n_reported = o->n_tokens;
}

static int record(struct exchange *x, struct event *e, struct trit_error *err)
{
    struct reply_choice *o = &x->choices[e->choice];
    switch (e->kind) {
    case EVENT_REASONING:
        return append(&o->reasoning, e->text, err);
    case EVENT_TEXT:
        report_tokens(o, e);
        return append(&o->text, e->text, err);
    case EVENT_CALL_START:
        e->call = o->n_calls;
        return start_call(o, x->adapter->call_prefix, e->text, err);
    case EVENT_CALL_ARGUMENTS:
        e->call = o->n_calls - 1;
        return append(&o->calls[e->call].arguments, e->text, err);
    case EVENT_CALL_END:
        e->call = o->n_calls - 1;
        o->calls[e->call].complete = true;
        return 0;
    case EVENT_FINISH:
        report_tokens(o, e);
        return 0;
    default:
        return 0;
    }
}

/* Clients take a call with no arguments at all for a whole one that needs none. */
static bool lacks_arguments(const struct reply_choice *o)
{
    const struct made_call *last = o->n_calls ? &o->calls[o->n_calls - 1] : NULL;
    return last && !last->complete && !last->arguments.size;
}

int exchange_add(struct exchange *x, struct event e, struct trit_error *err)
{
    if (e.kind == EVENT_REASONING && x->request.hides_thought)
        return 0;
    if (e.kind == EVENT_HEARTBEAT || e.kind == EVENT_PROGRESS)
        for (e.choice = 0; e.choice + 1 < x->request.chat.n && x->choices[e.choice].ending;)
            e.choice++;
    int rc = 0;
    if (e.kind == EVENT_FINISH && lacks_arguments(&x->choices[e.choice]))
        rc = exchange_add(
            x,
            (struct event){.kind = EVENT_CALL_ARGUMENTS, .choice = e.choice, .text = span_of("{")},
            err);
    if (!rc)
        rc = record(x, &e, err);
    if (!rc && x->request.stream)
        x->adapter->stream(x, &e);
    return rc;
}

int exchange_notice(struct exchange *x, const char *type, struct span message,
                    struct trit_error *err)
{
    json_t *notice =
        json_pack("{ss so}", "type", type, "message", json_text(message.data, message.size));
    bool wanted = json_array_size(x->notices) < MAX_NOTICES;
    for (size_t i = 0; wanted && i < json_array_size(x->notices); i++)
        wanted = !json_equal(notice, json_array_get(x->notices, i));
    if (!wanted) {
        json_decref(notice);
        return 0;
    }
    x->notices = json_push(x->notices ? x->notices : json_array(), notice);
    return x->notices ? 0 : fail_nomem(err);
}

int exchange_not_honoured(struct exchange *x, struct trit_error *err, const char *format, ...)
{
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return exchange_notice(x, "not_honoured", span_of(message), err);
}

static void drop_tokens(struct reply_choice *o)
{
    for (size_t i = 0; i < o->n_tokens; i++)
        free(o->tokens[i].top);
    o->n_dropped += o->n_tokens;
    o->n_tokens = o->n_reported = 0;
}

int exchange_record_token(struct exchange *x, size_t choice, const struct scored_token *token,
                          struct trit_error *err)
{
    struct reply_choice *o = &x->choices[choice];
    bool needed_again =
        !x->request.stream || (x->request.chat.logprobs && x->adapter->repeats_logprobs);
    if (!needed_again && o->n_reported == o->n_tokens)
        drop_tokens(o);
    struct scored_token *tokens = grow(o->tokens, o->n_tokens, sizeof *tokens);
    if (!tokens)
        return fail_nomem(err);
    o->tokens = tokens;
    struct logprob *top = NULL;
    if (token->n_top) {
        top = malloc(token->n_top * sizeof *top);
        if (!top)
            return fail_nomem(err);
        memcpy(top, token->top, token->n_top * sizeof *top);
    }
    tokens[o->n_tokens++] = (struct scored_token){token->chosen, top, token->n_top};
    return 0;
}

static void choice_free(struct reply_choice *o)
{
    for (size_t i = 0; i < o->n_calls; i++) {
        bytes_free(&o->calls[i].name);
        bytes_free(&o->calls[i].arguments);
    }
    drop_tokens(o);
    free(o->calls);
    free(o->tokens);
    bytes_free(&o->reasoning);
    bytes_free(&o->text);
}

void exchange_free(struct exchange *x)
{
    if (x->state && x->adapter->release)
        x->adapter->release(x);
    for (size_t i = 0; i < MAX_CHOICES; i++)
        choice_free(&x->choices[i]);
    request_free(&x->request);
    json_decref(x->body);
    json_decref(x->notices);
    bytes_free(&x->out);
    free(x->state);
    *x = (struct exchange){0};
}
