/* The replies of llama-server's /completion. */
#include "server/protocols/adapter.h"
#include "server/protocols/completions_input.h"
#include "server/protocols/refusals.h"

struct llama_state {
    bool return_tokens;
};

static int parse(struct exchange *x, struct trit_error *err)
{
    static const struct refusal echo = {"echo", "false", "use /v1/completions"};
    struct llama_state *s = x->state;
    int rc = refuse_fields(x->body, &echo, 1, err);
    if (!rc)
        rc = field_bool(x->body, "return_tokens", &s->return_tokens, err);
    return rc ? rc : completions_read(x, err);
}

static json_t *ending_json(const struct exchange *x, const struct reply_choice *o)
{
    static const char *const stop_types[] = {
        [CHAT_ENDED_NOT_YET] = "none",    [CHAT_ENDED_BY_MODEL] = "eos",
        [CHAT_ENDED_WITH_CALLS] = "eos",  [CHAT_ENDED_BY_STOP_STRING] = "word",
        [CHAT_ENDED_BY_LENGTH] = "limit", [CHAT_ENDED_BY_CONTEXT] = "limit",
        [CHAT_ENDED_BY_LOOP] = "limit",
    };
    json_t *ending =
        json_pack("{so ss ss sb sI so}", "model", exchange_model(x), "stop_type",
                  stop_types[o->ending], "stopping_word", o->stop_string ? o->stop_string : "",
                  "truncated", o->ending == CHAT_ENDED_BY_CONTEXT, "tokens_cached",
                  (json_int_t)x->tally.cached_tokens, "usage", exchange_openai_usage(x));
    return with_timings_and_notices(x, with_stop_cause(ending, o->ending));
}

/* A streamed token and a whole choice have the same shape. */
static void write_piece(struct bytes *out, const struct exchange *x, const struct event *e)
{
    const struct llama_state *s = x->state;
    const struct reply_choice *o = &x->choices[e->choice];
    bytes_printf(out, "{\"index\":%zu,\"content\":", e->choice);
    json_print_string(out, e->text);
    bytes_puts(out, ",\"tokens\":[");
    for (size_t i = 0; (s->return_tokens || x->request.stream) && i < e->n_tokens; i++)
        bytes_printf(out, "%s%d", i ? "," : "", (int)e->tokens[i].chosen.token);
    bytes_printf(out, "],\"stop\":%s,\"tokens_predicted\":%zu,\"tokens_evaluated\":%zu",
                 e->kind == EVENT_FINISH ? "true" : "false", o->n_dropped + o->n_tokens,
                 x->tally.prompt_tokens);
    if (x->request.chat.logprobs)
        member_write(out, "completion_probabilities", openai_logprobs(e->tokens, e->n_tokens));
    if (e->kind == EVENT_PROGRESS)
        member_write(out, "prompt_progress", exchange_progress(x, e));
    if (e->kind == EVENT_FINISH)
        members_write(out, ending_json(x, o));
    else if (x->request.timings_per_token)
        member_write(out, "timings", exchange_timings(x));
    bytes_puts(out, "}");
}

static void stream(struct exchange *x, const struct event *e)
{
    if (e->kind == EVENT_ERROR) {
        exchange_send(x, NULL, openai_error(e->failure));
    } else if (e->kind != EVENT_START && e->kind != EVENT_END) {
        bytes_puts(&x->out, "data: ");
        write_piece(&x->out, x, e);
        bytes_puts(&x->out, "\n\n");
    }
}

/* Several choices come as an array. */
static json_t *whole(struct exchange *x)
{
    struct bytes text = {0};
    size_t count = x->request.chat.n;
    for (size_t i = 0; i < count; i++) {
        const struct reply_choice *o = &x->choices[i];
        bytes_puts(&text, i ? "," : count > 1 ? "[" : "");
        write_piece(&text, x,
                    &(struct event){.kind = EVENT_FINISH,
                                    .choice = i,
                                    .text = bytes_span(&o->text),
                                    .tokens = o->tokens,
                                    .n_tokens = o->n_tokens});
    }
    bytes_puts(&text, count > 1 ? "]" : "");
    return written_value(&text);
}

const struct adapter adapter_llama = {
    .id_prefix = "cmpl-",
    .state_size = sizeof(struct llama_state),
    .parse = parse,
    .stream = stream,
    .whole = whole,
    .error = openai_error,
};
