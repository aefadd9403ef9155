#include "engine/choice.h"

#include <assert.h>

/* Events */

static int log_event(struct choice *c, struct engine_event event, struct trit_error *err)
{
    const struct draft_counts now = c->task.round.counts;
    const struct draft_counts news = {now.drafted - c->reported.drafted,
                                      now.accepted - c->reported.accepted};
    c->reported = now;
    event.choice = c->index;
    return request_log_add(&c->shared->log, event, generation_result(c->generation)->tokens == 1,
                           news, err);
}

static int log_token(void *user, const struct generate_step *step, struct trit_error *err)
{
    return log_event(user, (struct engine_event){.kind = ENGINE_TOKEN, .step = *step}, err);
}

static int finish(struct choice *c, struct trit_error *err)
{
    const struct generate_result *result = generation_result(c->generation);
    c->state = CHOICE_FINISHED;
    return log_event(c, (struct engine_event){.kind = ENGINE_FINISH, .result = *result}, err);
}

/* The generation */

static int start_matchers(struct choice *c, struct trit_error *err)
{
    const struct engine_submission *s = &c->shared->submission;
    int rc = s->call_grammar ? matcher_new(&c->calls, s->call_grammar, c->shared->index, err) : 0;
    if (rc || !s->grammar)
        return rc;
    rc = matcher_new(&c->constraint, s->grammar, c->shared->index, err);
    /* A reply that goes on from other text is held to the grammar from where the model starts. */
    if (!rc && s->continued.size && matcher_allows_text(c->constraint, s->continued))
        rc = matcher_accept_text(c->constraint, s->continued, err);
    return rc;
}

static int start_generation(struct choice *c, struct trit_error *err)
{
    const struct choice_context *shared = c->shared;
    int rc = start_matchers(c, err);
    const struct reply_setup setup = {
        .options = &shared->submission.options,
        .tokenizer = shared->tokenizer,
        .vocabulary = shared->vocabulary,
        .context = shared->context,
        .prompt = c->task.tokens,
        .n_prompt = c->task.length,
        .position = c->task.length,
        .choice = c->index,
        .constraint = c->constraint,
        .calls = c->calls,
    };
    return rc ? rc : generation_new(&c->generation, &setup, (struct token_sink){log_token, c}, err);
}

void choice_drop_generation(struct choice *c)
{
    generation_free(c->generation);
    matcher_free(c->constraint);
    matcher_free(c->calls);
    c->generation = NULL;
    c->constraint = c->calls = NULL;
}

/* Sampling */

size_t choice_output(const struct choice *c)
{
    assert(c->task.round.kept && c->task.round.kept <= 1 + c->task.round.n_drafts);
    return c->task.work.first_output + c->task.round.kept - 1;
}

static struct host_logits row_of(const struct choice *c)
{
    return c->task.length == c->shared->submission.prompt.count
               ? (struct host_logits){.all = c->shared->prompt_logits}
               : outputs_row(c->shared->outputs, choice_output(c));
}

static void set_work(struct choice *c, struct step_outcome next)
{
    struct sampler_needs needs = generation_needs(c->generation);
    assert(needs.n_named <= COUNT_OF(c->named));
    for (size_t i = 0; i < needs.n_named; i++)
        c->named[i] = needs.named[i];
    needs.named = c->named;
    task_push(&c->task, next.tokens, next.count);
    c->task.work = (struct work){.n_outputs = 1, .needs = needs, .may_draft = next.count == 1};
    c->state = CHOICE_READY;
}

static int take_step(struct choice *c, struct trit_error *err)
{
    struct step_outcome next;
    int rc = generation_step(c->generation, row_of(c), &next, err);
    if (rc || next.kind == STEP_ENDED_REPLY)
        return rc ? rc : finish(c, err);
    if (next.kind == STEP_WANTS_ROW) {
        c->state = CHOICE_WANTS_ROW;
        return 0;
    }
    rc = task_reserve(&c->task, c->task.length + next.count, err);
    if (!rc && (next.count > 1 || !task_take_draft(&c->task, *next.tokens)))
        set_work(c, next);
    return rc;
}

/* Leaves the event queue, after dropping the generation of a choice that is over. */
static void leave(struct choice *c, int rc)
{
    if (rc)
        c->state = CHOICE_FAILED;
    if (c->state == CHOICE_FINISHED || c->state == CHOICE_FAILED)
        choice_drop_generation(c);
    event_queue_leave(c->shared->log.queue);
}

void choice_sample(struct choice *c)
{
    struct trit_error *err = &c->task.work.error;
    assert(c->state == CHOICE_SAMPLING && c->task.state == TASK_IDLE);
    if (!event_queue_enter(c->shared->log.queue)) {
        c->state = CHOICE_FINISHED;
        return;
    }
    int rc = c->generation ? 0 : start_generation(c, err);
    if (!rc && c->shared->ends_thinking)
        generation_end_thinking(c->generation);
    while (!rc && c->state == CHOICE_SAMPLING)
        rc = take_step(c, err);
    leave(c, rc);
}

void choice_stop(struct choice *c, enum finish_reason reason)
{
    struct trit_error *err = &c->task.work.error;
    c->state = CHOICE_FINISHED;
    if (!event_queue_enter(c->shared->log.queue))
        return;
    const int rc = generation_stop(c->generation, reason, err);
    leave(c, rc ? rc : finish(c, err));
}
