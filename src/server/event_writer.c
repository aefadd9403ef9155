#include "server/event_writer.h"

#include <assert.h>

#include "base/os/os.h"
#include "server/http/timer.h"

static const double HEARTBEAT_SECONDS = 5;

/* Sending */

static void on_heartbeat(evutil_socket_t fd, short what, void *writer)
{
    (void)fd, (void)what;
    struct event_writer *w = writer;
    double left = w->last_sent + HEARTBEAT_SECONDS - clock_seconds();
    if (left <= 0)
        channel_wake(w->channel);
    timer_start(w->heartbeat, left > 0 ? left : HEARTBEAT_SECONDS);
}

void event_writer_flush(struct event_writer *w)
{
    assert(on_event_thread());
    struct bytes *out = &w->exchange->out;
    if (!w->exchange->request.stream)
        return;
    double now = clock_seconds();
    if (!out->size && !w->ended && now >= w->last_sent + HEARTBEAT_SECONDS)
        exchange_add(w->exchange, (struct event){.kind = EVENT_HEARTBEAT}, NULL);
    if (out->failed) {
        channel_drop(w->channel);
    } else if (out->size) {
        channel_stream(w->channel, bytes_span(out));
        bytes_truncate(out, 0);
        w->last_sent = now;
    }
}

int event_writer_start(struct event_writer *w, struct event_base *loop, struct trit_error *err)
{
    bool stream = w->exchange->request.stream;
    w->heartbeat = stream ? evtimer_new(loop, on_heartbeat, w) : NULL;
    if (stream && !w->heartbeat)
        return fail_nomem(err);
    int rc = exchange_add(w->exchange, (struct event){.kind = EVENT_START}, err);
    w->started = !rc;
    if (rc || !stream)
        return rc;
    w->last_sent = clock_seconds();
    timer_start(w->heartbeat, HEARTBEAT_SECONDS);
    channel_stream(w->channel, span_of(""));
    event_writer_flush(w);
    return 0;
}

void event_writer_fail(struct event_writer *w, const struct failure *failure)
{
    w->ended = true;
    exchange_add(w->exchange, (struct event){.kind = EVENT_ERROR, .failure = failure}, NULL);
    event_writer_flush(w);
}

void event_writer_close(struct event_writer *w)
{
    timer_free(w->heartbeat);
}

/* Counting */

/* What a repeated reply finds in the cache is its own first attempt, which is not worth reporting.
 * The counts of its tokens catch up with those of that attempt. */
static void take_counts(struct event_writer *w, const struct engine_counts *counts)
{
    struct reply_tally *t = &w->exchange->tally;
    if (!w->repeating || !t->output_tokens) {
        t->cached_tokens = counts->reused_tokens;
        t->prefill_seconds = counts->prefill_seconds;
        w->computed_tokens = counts->computed_tokens;
    }
    if (counts->output_tokens < t->output_tokens)
        return;
    t->output_tokens = counts->output_tokens;
    t->reasoning_tokens = counts->reasoning_tokens;
    t->decoded_tokens = counts->decoded_tokens;
    t->decode_seconds = counts->decode_seconds;
    t->drafted = counts->drafted;
    t->accepted = counts->accepted;
}

void event_writer_rewind(struct event_writer *w)
{
    w->repeating = true;
    memset(w->seen, 0, sizeof w->seen);
}

bool event_writer_is_catching_up(const struct event_writer *w)
{
    for (size_t i = 0; i < MAX_CHOICES; i++)
        if (w->seen[i].events < w->written[i].events)
            return true;
    return false;
}

/* Sets *is_new unless the event of this choice has been written before. */
static int count_event(struct event_writer *w, const struct chat_event *e, bool *is_new,
                       struct trit_error *err)
{
    static const uint64_t MIX = 0x100000001b3;
    struct choice_progress *seen = &w->seen[e->choice], *written = &w->written[e->choice];
    bool token = e->kind == CHAT_TOKEN;
    seen->events++;
    seen->tokens += token;
    seen->checksum = (seen->checksum ^ (token ? (uint64_t)e->token->token : e->kind)) * MIX;
    w->longest = max_size(w->longest, seen->tokens);
    *is_new = seen->events > written->events;
    if (*is_new)
        *written = *seen;
    bool caught_up = seen->events == written->events;
    if (caught_up ? seen->checksum == written->checksum : e->kind != CHAT_FINISH)
        return 0;
    return fail(err, TRIT_E_IO,
                "the reply was set aside for want of memory, and its model came back on another "
                "device; ask again");
}

/* Writing */

static int record_token(struct event_writer *w, const struct chat_event *e, struct trit_error *err)
{
    const struct generate_step *step = e->token;
    if (step->reasoning)
        return 0;
    struct logprob top[MAX_TOP_LOGPROBS];
    struct scored_token token = {
        .chosen = {tokenizer_text(w->tokenizer, step->token), step->token, step->logprob},
        .top = top,
        .n_top = min_size(step->n_top, MAX_TOP_LOGPROBS),
    };
    for (size_t i = 0; i < token.n_top; i++) {
        const struct token_score *t = &step->top[i];
        top[i] = (struct logprob){tokenizer_text(w->tokenizer, t->token), t->token, t->logprob};
    }
    return exchange_record_token(w->exchange, e->choice, &token, err);
}

static int write_choice(struct event_writer *w, const struct chat_event *e, struct trit_error *err)
{
    static const enum event_kind KINDS[] = {
        [CHAT_REASONING] = EVENT_REASONING,   [CHAT_TEXT] = EVENT_TEXT,
        [CHAT_CALL_START] = EVENT_CALL_START, [CHAT_CALL_ARGUMENTS] = EVENT_CALL_ARGUMENTS,
        [CHAT_CALL_END] = EVENT_CALL_END,     [CHAT_FINISH] = EVENT_FINISH,
    };
    struct exchange *x = w->exchange;
    if (e->kind == CHAT_TOKEN)
        return record_token(w, e, err);
    if (e->kind == CHAT_THOUGHT_CUT) {
        w->thought_cut = e->text.data; /* a constant string */
        return exchange_notice(x, "thought_cut", e->text, err);
    }
    if (e->kind == CHAT_FINISH) {
        x->choices[e->choice].ending = e->ending;
        x->choices[e->choice].stop_string = e->stop_string;
    }
    return exchange_add(
        x, (struct event){.kind = KINDS[e->kind], .choice = e->choice, .text = e->text}, err);
}

int event_writer_add(struct event_writer *w, const struct chat_event *e, struct trit_error *err)
{
    assert(w->started && !w->ended);
    struct exchange *x = w->exchange;
    take_counts(w, e->counts);
    if (e->kind == CHAT_PROGRESS) {
        size_t processed = e->counts->reused_tokens + e->counts->computed_tokens;
        bool wanted = x->request.return_progress && !x->tally.output_tokens;
        struct event progress = {.kind = EVENT_PROGRESS, .processed = processed};
        return wanted ? exchange_add(x, progress, err) : 0;
    }
    if (e->kind == CHAT_END) {
        int rc = e->error ? fail(err, e->error->status, "%s", e->error->message)
                          : exchange_add(x, (struct event){.kind = EVENT_END}, err);
        w->ended = !rc;
        return rc;
    }
    bool is_new;
    int rc = count_event(w, e, &is_new, err);
    return rc || !is_new ? rc : write_choice(w, e, err);
}
