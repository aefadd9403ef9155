#include <string.h>

#include "base/os/os.h"
#include "server/job.h"

/* One choice in the making. */
struct run {
    struct job *job;
    struct relay *relay;
    struct trit_session *session;
    size_t choice;
    size_t reused;
    struct reply_tally before; /* this choice */
    double started;
    bool in_tags;  /* reasoning is being shown as text, and its tag is open */
    bool squeezed; /* others have taken the memory that the reply would grow into */
    int rc;        /* why a callback cancelled */
    struct trit_error *err;
};

static void add(struct run *run, enum event_kind kind, struct span text)
{
    relay_add(run->relay, (struct event){.kind = kind, .choice = run->choice, .text = text});
}

/* The prompt */

/* Nothing is known until the engine admits the request. Later choices find the prompt in the cache,
 * which is not worth reporting. */
static bool on_prefill_progress(void *user, uint64_t done, uint64_t total)
{
    struct run *run = user;
    struct job *job = run->job;
    struct exchange *x = job->exchange;
    if (!(total + run->reused) || run->choice)
        return !channel_gone(run->relay->channel);
    bool news = !job->ticket.admitted || done != job->computed;
    job->ticket.admitted = true;
    job->computed = done;
    relay_begin(run->relay);
    job->ticket.cached_tokens = x->tally.cached_tokens = run->reused;
    x->tally.prefill_seconds = clock_seconds() - session_admitted_at(run->session);
    if (news && x->request.return_progress)
        relay_add(run->relay,
                  (struct event){.kind = EVENT_PROGRESS, .processed = run->reused + done});
    return !relay_commit(run->relay, NULL);
}

static int prefill(struct run *run)
{
    struct trit_prompt prompt = chat_job_prompt(&run->job->chat);
    prompt.progress = (struct trit_progress){on_prefill_progress, run};
    prompt.fresh = run->job->exchange->request.chat.no_cache && !run->choice;
    session_stream(run->session, true);
    return trit_session_prefill(run->session, &prompt, &run->reused, run->err);
}

/* The reply */

static void set_tags(struct run *run, bool open)
{
    if (open != run->in_tags)
        add(run, EVENT_TEXT, span_of(open ? THINK_OPEN "\n" : "\n" THINK_CLOSE "\n\n"));
    run->in_tags = open;
}

static void add_part(struct run *run, const struct reply_part *part)
{
    static const enum event_kind kinds[] = {
        [PART_REASONING] = EVENT_REASONING,   [PART_ANSWER] = EVENT_TEXT,
        [PART_CALL_START] = EVENT_CALL_START, [PART_CALL_ARGUMENTS] = EVENT_CALL_ARGUMENTS,
        [PART_CALL_END] = EVENT_CALL_END,
    };
    bool shown = part->kind == PART_REASONING && run->job->exchange->request.chat.inline_reasoning;
    set_tags(run, shown);
    add(run, shown ? EVENT_TEXT : kinds[part->kind], part->text);
}

static void count_drafts(struct run *run)
{
    struct draft_counts counts = session_drafts(run->session);
    struct reply_tally *t = &run->job->exchange->tally;
    t->drafted = counts.drafted;
    t->accepted = counts.accepted;
}

static void count_token(struct run *run, const struct generate_step *step)
{
    const struct tokenizer *tokenizer = run->job->model->tokenizer;
    struct exchange *x = run->job->exchange;
    x->tally.decoded_tokens += x->tally.output_tokens > run->before.output_tokens;
    run->job->ticket.output_tokens = ++x->tally.output_tokens;
    x->tally.reasoning_tokens += step->reasoning;
    x->tally.decode_seconds = run->before.decode_seconds + clock_seconds() - run->started;
    count_drafts(run);
    if (step->reasoning)
        return;
    struct logprob top[MAX_TOP_LOGPROBS];
    struct scored_token token = {
        .chosen = {tokenizer_text(tokenizer, step->token), step->token, step->logprob},
        .top = top,
        .n_top = min_size(step->n_top, MAX_TOP_LOGPROBS),
    };
    for (size_t i = 0; i < token.n_top; i++) {
        const struct token_score *t = &step->top[i];
        top[i] = (struct logprob){tokenizer_text(tokenizer, t->token), t->token, t->logprob};
    }
    exchange_record_token(x, run->choice, &token, &run->relay->error);
}

static enum generate_verdict on_token(void *user, const struct generate_step *step)
{
    struct run *run = user;
    struct job *job = run->job;
    relay_begin(run->relay);
    if (step->token >= 0)
        count_token(run, step);
    for (size_t i = 0; i < step->delta.count; i++)
        add_part(run, &step->delta.parts[i]);
    size_t length = job->chat.prompt.tokens.count + job->exchange->tally.output_tokens -
                    run->before.output_tokens;
    run->rc = relay_commit(run->relay, run->err);
    if (!run->rc &&
        !ticket_grow(job->models, &job->ticket, length, channel_presence(run->relay->channel)))
        run->squeezed = true;
    if (run->rc || run->squeezed)
        return GENERATE_CANCEL;
    return job->ticket.end_thinking ? GENERATE_END_THINKING : GENERATE_GO_ON;
}

static enum ending ending_of(const struct run *run, enum finish_reason finish)
{
    const struct reply_choice *o = &run->job->exchange->choices[run->choice];
    switch (finish) {
    case FINISH_STOP_TOKEN:
        return o->n_calls && o->calls[0].complete ? ENDED_WITH_CALLS : ENDED_BY_MODEL;
    case FINISH_STOP_STRING:
        return ENDED_BY_STOP_STRING;
    case FINISH_MAX_TOKENS:
        return run->job->chat.limited_by_context ? ENDED_BY_CONTEXT : ENDED_BY_LENGTH;
    case FINISH_LOOP:
        return ENDED_BY_LOOP;
    default:
        return ENDED_BY_CONTEXT;
    }
}

static int finish(struct run *run, const struct generate_result *result)
{
    struct exchange *x = run->job->exchange;
    struct reply_choice *o = &x->choices[run->choice];
    relay_begin(run->relay);
    set_tags(run, false);
    x->tally.reasoning_tokens = run->before.reasoning_tokens + result->reasoning_tokens;
    x->tally.decoded_tokens = run->before.decoded_tokens + result->evaluated;
    count_drafts(run);
    o->ending = ending_of(run, result->finish);
    run->job->thought_looped |= result->thought_cut == THOUGHT_CUT_BY_LOOP;
    o->stop_string = result->stop_string;
    add(run, EVENT_FINISH, (struct span){0});
    return relay_commit(run->relay, run->err);
}

static int new_matcher(struct job *job, struct matcher **out, struct trit_error *err)
{
    int rc = engine_matcher(job->model->weights, job->chat.grammar, out, err);
    /* A reply that goes on from other text is held to the grammar from where the model starts. */
    if (!rc && job->chat.continued.size &&
        matcher_allows_text(*out, bytes_span(&job->chat.continued)))
        rc = matcher_accept_text(*out, bytes_span(&job->chat.continued), err);
    return rc;
}

static int make_choice(struct run *run)
{
    struct generate_options options = run->job->chat.options;
    struct generate_result result;
    options.sampling.seed += run->choice;
    options.on_token = on_token;
    options.user = run;
    int rc = run->job->chat.grammar ? new_matcher(run->job, &options.constraint, run->err) : 0;
    if (!rc)
        rc = prefill(run);
    run->started = clock_seconds();
    if (!rc)
        rc = generate(run->session, &options, &result, run->err);
    if (!rc)
        rc = run->rc ? run->rc : finish(run, &result);
    matcher_free(options.constraint);
    return rc;
}

int job_run(struct job *job, struct relay *relay, struct trit_error *err)
{
    const struct exchange *x = job->exchange;
    struct trit_session *session;
    int rc = trit_session_new(&session, job->model->weights, err);
    if (rc)
        return rc;
    if (x->request.chat.max_drafts.given)
        session_limit_drafts(session, (size_t)x->request.chat.max_drafts.value);
    for (size_t i = 0; !rc && i < x->request.chat.n; i++)
        rc = make_choice(&(struct run){.job = job,
                                       .relay = relay,
                                       .session = session,
                                       .choice = i,
                                       .before = x->tally,
                                       .err = err});
    trit_session_free(session);
    return rc;
}
