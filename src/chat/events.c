#include "chat/events.h"

#include <stdlib.h>

#include "chat/next_turn.h"

struct choice_state {
    bool in_tags; /* Reasoning is being shown as text, and its tag is open. */
    bool in_call, has_call;
};

/* One event of the engine's becomes any number of ours, which are made as they are asked for. */
struct chat_reply {
    const struct chat_job *job;
    struct engine_request *request;
    const struct engine_event *source; /* NULL if it has been used up */
    size_t step;                       /* This counts the steps made through `source`. */
    struct chat_event event;
    bool has_begun;          /* The prompt is done. */
    enum chat_ending ending; /* This and `next_turn` are of the first choice. */
    struct next_turn next_turn;
    struct choice_state choices[];
};

struct engine_submission chat_job_submission(const struct chat_job *job)
{
    const struct chat_request *r = job->request;
    struct engine_submission s = engine_submission_defaults();
    s.prompt = chat_job_prompt(job);
    s.tenant = r->tenant;
    s.no_cache = r->no_cache;
    s.options = job->options;
    s.n_choices = max_size(r->n, 1);
    s.grammar = job->grammar;
    s.call_grammar = job->call_grammar;
    s.continued = bytes_span(&job->continued);
    s.max_drafts = token_limit(r->max_drafts, s.max_drafts);
    return s;
}

int chat_submit(struct chat_reply **out, struct trit_model *model, const struct chat_job *job,
                const struct engine_submission *submission, struct trit_error *err)
{
    struct chat_reply *r = calloc(1, sizeof *r + (submission->n_choices + 1) * sizeof *r->choices);
    if (!r)
        return fail_nomem(err);
    r->job = job;
    int rc = engine_submit(&r->request, model, submission, err);
    if (rc)
        free(r);
    else
        *out = r;
    return rc;
}

struct engine_request *chat_reply_request(const struct chat_reply *reply)
{
    return reply->request;
}

bool chat_reply_has_sequel(const struct chat_reply *reply)
{
    return reply->has_begun && reply->ending != CHAT_ENDED_BY_CONTEXT &&
           next_turn_may_differ(&reply->next_turn, reply->job,
                                reply->ending == CHAT_ENDED_WITH_CALLS);
}

void chat_reply_compute_ahead(struct chat_reply *reply)
{
    const bool calls = reply->ending == CHAT_ENDED_WITH_CALLS;
    struct next_prompt next = {0};
    if (chat_reply_has_sequel(reply) &&
        !next_prompt_render(&next, reply->job, &reply->next_turn, calls, NULL))
        engine_request_compute_ahead(reply->request, &next.prompt);
    next_prompt_free(&next);
}

void chat_reply_free(struct chat_reply *reply)
{
    if (!reply)
        return;
    engine_request_free(reply->request);
    next_turn_free(&reply->next_turn);
    free(reply);
}

/* Each function from here on that returns a bool tells whether it has made an event. */

static bool make(struct chat_reply *r, enum chat_event_kind kind, struct span text)
{
    r->event = (struct chat_event){
        .kind = kind,
        .counts = &r->source->counts,
        .choice = r->source->choice,
        .text = text,
    };
    return true;
}

/* Tokens */

static bool set_tags(struct chat_reply *r, bool open)
{
    struct choice_state *c = &r->choices[r->source->choice];
    if (c->in_tags == open)
        return false;
    c->in_tags = open;
    return make(r, CHAT_TEXT, span_of(open ? THINK_OPEN "\n" : "\n" THINK_CLOSE "\n\n"));
}

static bool next_of_token(struct chat_reply *r)
{
    static const enum chat_event_kind KINDS[] = {
        [PART_REASONING] = CHAT_REASONING,   [PART_ANSWER] = CHAT_TEXT,
        [PART_CALL_START] = CHAT_CALL_START, [PART_CALL_ARGUMENTS] = CHAT_CALL_ARGUMENTS,
        [PART_CALL_END] = CHAT_CALL_END,
    };
    const struct generate_step *token = &r->source->step;
    r->has_begun = true;
    if (!r->step) {
        r->step++;
        make(r, CHAT_TOKEN, span_of(""));
        r->event.token = token;
        if (token->token >= 0)
            return true;
    }
    if (r->step > token->delta.count)
        return false;
    const struct reply_part *part = &token->delta.parts[r->step - 1];
    bool inlined = part->kind == PART_REASONING && r->job->request->inline_reasoning;
    if (set_tags(r, inlined))
        return true;
    r->step++;
    struct choice_state *c = &r->choices[r->source->choice];
    if (part->kind == PART_CALL_START || part->kind == PART_CALL_END)
        c->in_call = part->kind == PART_CALL_START;
    c->has_call |= part->kind == PART_CALL_END;
    if (!r->source->choice)
        next_turn_add(&r->next_turn, part->kind, part->text);
    return make(r, inlined ? CHAT_TEXT : KINDS[part->kind], part->text);
}

/* Endings */

static enum chat_ending ending_of(const struct chat_reply *r)
{
    const struct choice_state *c = &r->choices[r->source->choice];
    switch (r->source->result.finish) {
    case FINISH_STOP_TOKEN:
        return c->in_call    ? CHAT_ENDED_BY_LENGTH
               : c->has_call ? CHAT_ENDED_WITH_CALLS
                             : CHAT_ENDED_BY_MODEL;
    case FINISH_STOP_STRING:
        return CHAT_ENDED_BY_STOP_STRING;
    case FINISH_MAX_TOKENS:
        return r->job->limited_by_context ? CHAT_ENDED_BY_CONTEXT : CHAT_ENDED_BY_LENGTH;
    case FINISH_LOOP:
        return CHAT_ENDED_BY_LOOP;
    case FINISH_CANCELLED:
        return CHAT_ENDED_BY_CANCEL;
    default:
        return CHAT_ENDED_BY_CONTEXT;
    }
}

/* A block that is closed because thinking is off held no thought to cut. */
static bool tell_of_cut(struct chat_reply *r)
{
    static const char *const REASONS[] = {
        [THOUGHT_CUT_BY_BUDGET] = "the thinking was cut short at its budget",
        [THOUGHT_CUT_FOR_ROOM] = "the thinking was cut short to leave room for the answer",
        [THOUGHT_CUT_BY_LOOP] = "the thinking was ended because it kept repeating itself",
        [THOUGHT_CUT_ON_REQUEST] = "the thinking was cut short on request",
    };
    enum thought_cut cut = r->source->result.thought_cut;
    return cut != THOUGHT_NOT_CUT && r->job->options.thinking_budget &&
           make(r, CHAT_THOUGHT_CUT, span_of(REASONS[cut]));
}

static bool next_of_finish(struct chat_reply *r)
{
    enum { BEFORE_CUT, BEFORE_FINISH, FINISHED };
    if (set_tags(r, false))
        return true;
    if (r->step == BEFORE_CUT) {
        r->step = BEFORE_FINISH;
        if (tell_of_cut(r))
            return true;
    }
    if (r->step == FINISHED)
        return false;
    r->step = FINISHED;
    make(r, CHAT_FINISH, span_of(""));
    r->event.ending = ending_of(r);
    if (!r->source->choice)
        r->ending = r->event.ending;
    r->event.stop_string = r->source->result.stop_string;
    return true;
}

static bool next_of_source(struct chat_reply *r)
{
    if (r->source->kind == ENGINE_TOKEN)
        return next_of_token(r);
    if (r->source->kind == ENGINE_FINISH)
        return next_of_finish(r);
    if (r->step++)
        return false;
    bool last = r->source->kind == ENGINE_END;
    make(r, last ? CHAT_END : CHAT_PROGRESS, span_of(""));
    r->event.error = last ? r->source->error : NULL;
    return true;
}

const struct chat_event *chat_reply_next(struct chat_reply *reply, double seconds)
{
    while (!reply->source || !next_of_source(reply)) {
        reply->step = 0;
        reply->source = seconds > 0 ? engine_request_wait(reply->request, seconds)
                                    : engine_request_poll(reply->request);
        if (!reply->source)
            return NULL;
    }
    return &reply->event;
}
