/* The public session: its tokens, and the work that each call hands to the scheduler. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core.h"

int trit_session_new(struct trit_session **out, struct trit_model *model, struct trit_error *err)
{
    struct trit_session *s = calloc(1, sizeof *s);
    if (!s)
        return fail_nomem(err);
    struct engine *e = engine_of(model);
    s->model = model;
    s->engine = e;
    s->round.most = MAX_DRAFTS;
    s->tokens = malloc(e->context * sizeof *s->tokens);
    s->keys = malloc(e->context * sizeof *s->keys);
    s->logit_rows = malloc((1 + e->speculation.most) * e->vocabulary * sizeof *s->logit_rows);
    if (!s->tokens || !s->keys || !s->logit_rows) {
        trit_session_free(s);
        return fail_nomem(err);
    }
    *out = s;
    return 0;
}

/* Leaves the sequence to the cache. With the turn. */
static void give_up(struct trit_session *s)
{
    if (s->cacheable)
        step_settle(s);
    memory_release(s);
    s->working = s->cacheable = s->uncacheable = false;
    s->length = 0;
    s->logits = NULL;
    round_reset(&s->round);
    placed_images_cut(&s->placed_images, 0);
}

void trit_session_clear(struct trit_session *session)
{
    turn_take(session->engine, session);
    give_up(session);
    turn_give(session->engine);
}

void trit_session_free(struct trit_session *session)
{
    if (!session)
        return;
    turn_take(session->engine, session);
    give_up(session);
    roster_remove(session);
    turn_give(session->engine);
    free(session->tokens);
    free(session->keys);
    free(session->logit_rows);
    free(session);
}

size_t trit_session_length(const struct trit_session *session)
{
    return session->length;
}

const float *trit_session_logits(const struct trit_session *session)
{
    return session->logits;
}

struct trit_model *session_model(const struct trit_session *session)
{
    return session->model;
}

void session_stream(struct trit_session *session, bool streaming)
{
    if (streaming) {
        session->streaming = true;
        return;
    }
    turn_take(session->engine, session);
    session->streaming = false;
    step_settle(session);
    session->round.n_drafts = 0;
    memory_publish(session, NULL);
    turn_give(session->engine);
}

void session_limit_drafts(struct trit_session *session, size_t most)
{
    session->round.most = most;
}

struct draft_counts session_drafts(const struct trit_session *session)
{
    return session->round.counts;
}

/* Submitting */

static int check_room(const struct trit_session *s, size_t held, size_t count,
                      struct trit_error *err)
{
    if (count > s->engine->context - held)
        return fail(err, TRIT_E_CONTEXT,
                    "the prompt has %zu tokens, but the context holds only %zu", held + count,
                    s->engine->context);
    return 0;
}

static int check_tokens(const struct trit_session *s, size_t held, const int32_t *tokens,
                        size_t count, struct trit_error *err)
{
    if (!count)
        return fail(err, TRIT_E_ARGUMENT, "the prompt is empty");
    int rc = check_room(s, held, count, err);
    for (size_t i = 0; !rc && i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= s->engine->vocabulary)
            rc = fail(err, TRIT_E_ARGUMENT, "token %d: outside the vocabulary of %zu", tokens[i],
                      s->engine->vocabulary);
    return rc;
}

static void push(struct trit_session *s, const int32_t *tokens, size_t count)
{
    for (size_t i = 0; i < count; i++, s->length++) {
        s->tokens[s->length] = tokens[i];
        s->keys[s->length] = (uint64_t)tokens[i];
    }
}

static void begin_work(struct trit_session *s)
{
    s->work = (struct work){.kept = s->length, .n_outputs = 1, .out = s->logit_rows};
    s->ever_used = true;
    s->logits = NULL;
}

/* For work that needs no pass. */
static void answer_at_once(struct trit_session *s)
{
    s->work.out = NULL;
    s->work.rc = 0;
}

static bool holds_exactly(const struct trit_session *s, const struct trit_prompt *prompt)
{
    return s->logits && !prompt->fresh && s->length == prompt->count && !prompt->n_images &&
           !s->placed_images.count &&
           !memcmp(s->tokens, prompt->tokens, s->length * sizeof *s->tokens);
}

static void take_marks(struct work *w, const struct trit_prompt *prompt)
{
    const size_t last_image_end =
        prompt->n_images ? image_end(&prompt->images[prompt->n_images - 1]) : 0;
    const size_t own[] = {prompt->stable, prompt->opening, last_image_end};
    for (size_t i = 0; i < COUNT_OF(own) + prompt->n_marks && w->n_marks < MAX_MARKS; i++) {
        const size_t mark = i < COUNT_OF(own) ? own[i] : prompt->marks[i - COUNT_OF(own)];
        if (mark && mark < prompt->count)
            w->marks[w->n_marks++] = mark;
    }
    w->ends_at_mark = !prompt->stable || prompt->stable >= prompt->count;
}

int session_submit_prompt(struct trit_session *session, const struct trit_prompt *prompt,
                          struct trit_error *err)
{
    struct trit_session *s = session;
    int rc = check_tokens(s, 0, prompt->tokens, prompt->count, err);
    if (!rc)
        rc = images_check(&s->engine->vision_encoder, prompt->images, prompt->n_images,
                          prompt->count, err);
    if (rc)
        return rc;
    if (holds_exactly(s, prompt)) {
        answer_at_once(s);
        return 0;
    }
    if (s->ever_used) {
        turn_take(s->engine, s);
        s->cacheable = true; /* even if it was only appended to, the prompt may repeat it */
        give_up(s);
        turn_give(s->engine);
    }
    begin_work(s);
    push(s, prompt->tokens, prompt->count);
    for (size_t i = 0; !rc && i < prompt->n_images; i++)
        rc = placed_images_add(&s->placed_images, &prompt->images[i], s->keys, err);
    if (rc) {
        trit_session_clear(s);
        return rc;
    }
    s->work.is_prompt = true;
    s->work.fresh = prompt->fresh;
    take_marks(&s->work, prompt);
    work_submit(s);
    return 0;
}

/* If the token is the next draft, the last pass has its logits already. */
static bool take_draft(struct trit_session *s, int32_t token)
{
    struct round *r = &s->round;
    if (!s->logits || r->kept > r->n_drafts || token != r->drafts[r->kept - 1])
        return false;
    const float *logits = s->logit_rows + r->kept * s->engine->vocabulary;
    if (!isfinite(*logits))
        return false;
    push(s, &token, 1);
    s->logits = logits;
    r->kept++;
    r->counts.accepted++;
    return true;
}

int session_submit_tokens(struct trit_session *session, const int32_t *tokens, size_t count,
                          float *logits, struct trit_error *err)
{
    struct trit_session *s = session;
    int rc = check_tokens(s, s->length, tokens, count, err);
    if (rc)
        return rc;
    const bool decodes = count == 1 && !logits;
    if (decodes && s->round.n_drafts && take_draft(s, *tokens)) {
        answer_at_once(s);
        return 0;
    }
    begin_work(s);
    push(s, tokens, count);
    s->work.may_draft = decodes;
    if (logits) {
        s->work.n_outputs = count;
        s->work.out = logits;
    }
    work_submit(s);
    return 0;
}

int session_await(struct trit_session *session, const struct trit_progress *progress,
                  size_t *reused, struct trit_error *err)
{
    struct trit_session *s = session;
    const struct work *w = &s->work;
    const size_t vocabulary = s->engine->vocabulary;
    if (!w->out) {
        if (reused)
            *reused = s->length;
        return progress ? progress_report(progress, 0, 0, err) : 0;
    }
    work_wait(s, progress, reused);
    if (w->rc) {
        if (err)
            *err = w->error;
        s->length = max_size(w->kept, w->advance.length);
        s->round.n_drafts = 0;
        placed_images_cut(&s->placed_images, s->length);
        return w->rc;
    }
    if (w->out != s->logit_rows)
        memcpy(s->logit_rows, w->out + (w->n_outputs - 1) * vocabulary, vocabulary * sizeof(float));
    s->logits = s->logit_rows;
    return 0;
}

int trit_session_prefill(struct trit_session *session, const struct trit_prompt *prompt,
                         size_t *reused, struct trit_error *err)
{
    int rc = session_submit_prompt(session, prompt, err);
    return rc ? rc : session_await(session, &prompt->progress, reused, err);
}

int trit_session_append(struct trit_session *session, const int32_t *tokens, size_t count,
                        float *logits, struct trit_error *err)
{
    int rc = session_submit_tokens(session, tokens, count, logits, err);
    return rc ? rc : session_await(session, NULL, NULL, err);
}

int trit_session_append_image(struct trit_session *session, const struct trit_image *image,
                              struct trit_error *err)
{
    struct trit_session *s = session;
    struct trit_image placed = *image;
    placed.position = s->length;
    int rc = images_check(&s->engine->vision_encoder, &placed, 1, SIZE_MAX, err);
    if (!rc)
        rc = check_room(s, s->length, image_end(&placed) - s->length, err);
    if (!rc)
        rc = placed_images_add(&s->placed_images, &placed, s->keys, err);
    if (rc)
        return rc;
    begin_work(s);
    while (s->length < image_end(&placed))
        s->tokens[s->length++] = 0;
    work_submit(s);
    return session_await(s, NULL, NULL, err);
}

int session_fill(struct trit_session *session, size_t count, struct trit_error *err)
{
    struct trit_session *s = session;
    struct model *m = s->engine->model;
    int32_t page[KV_PAGE];
    for (size_t i = 0; i < KV_PAGE; i++)
        page[i] = (int32_t)(i * 131 % s->engine->vocabulary);
    trit_session_clear(s);
    int rc = check_room(s, 0, count, err);
    if (!rc)
        rc = trit_session_append(s, page, min_size(count, KV_PAGE), NULL, err);
    if (rc)
        return rc;
    turn_take(s->engine, s);
    s->uncacheable = true;
    rc = sequence_reserve(m, &s->sequence, count - s->length, err);
    for (size_t i = 1; !rc && s->length < count; i++) {
        if (m->page_bytes)
            page_copy(&m->pool, s->sequence.kv.pages[i], s->sequence.kv.pages[0]);
        push(s, page, min_size(KV_PAGE, count - s->length));
    }
    s->sequence.length = s->length;
    sequence_draft_restart(m, &s->sequence, s->length);
    turn_give(s->engine);
    return rc;
}
