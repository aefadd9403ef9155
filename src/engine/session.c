#include "engine/session.h"

#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "engine/model.h"

static const double POLL = 0.1; /* Progress is reported after these seconds, even without news. */

struct trit_session {
    struct task task; /* It comes first, so that a task's address is its session's. */
    struct trit_model *model;
    struct loop *loop;
    struct loop_command start;
    struct placed_images images;
    float *logit_rows;   /* There is a row for a token, and for each draft. */
    const float *logits; /* These are among those, or NULL. */
    size_t kept;         /* A failure of the work leaves at least this many tokens. */
    bool used;           /* The engine knows the task. */
    bool submitted;      /* The engine has work that has not been awaited. */

    /* The monitor guards these. The task is its owner's again once the work is over. */
    struct monitor monitor;
    struct work_progress progress;
    bool over;
};

/* On the engine's thread */

static void start_work(void *user)
{
    struct trit_session *s = user;
    engine_start(&s->loop->engine, &s->task);
}

static void report(struct task *t)
{
    struct trit_session *s = (struct trit_session *)t;
    if (t->state == TASK_IDLE)
        engine_show_stats(&s->loop->engine);
    monitor_enter(&s->monitor);
    s->progress = t->work.progress;
    s->over = t->state == TASK_IDLE;
    monitor_notify(&s->monitor);
    monitor_leave(&s->monitor);
}

static void withdraw(struct loop *l, void *user)
{
    engine_withdraw(&l->engine, user);
}

/* A prompt may repeat what the session holds, even if that was only appended. */
static void withdraw_for_prompt(struct loop *l, void *user)
{
    struct task *t = user;
    t->cacheable = true;
    engine_withdraw(&l->engine, t);
}

/* What has been computed is cached, for the next try. */
static void cancel(struct loop *l, void *user)
{
    struct task *t = user;
    if (t->state == TASK_IDLE && t->work.rc)
        return;
    engine_finish(&l->engine, t, fail(&t->work.error, TRIT_E_CANCELLED, "cancelled"));
    engine_publish(&l->engine, t, NULL);
    engine_next_changed(&l->engine); /* The caller is waiting here, and needs no report. */
}

/* The life of a session */

int trit_session_new(struct trit_session **out, struct trit_model *model, struct trit_error *err)
{
    struct trit_session *s = calloc(1, sizeof *s);
    if (!s)
        return fail_nomem(err);
    s->model = model;
    s->loop = engine_loop(model);
    s->monitor = MONITOR_INIT;
    s->start = (struct loop_command){.run = start_work, .user = s};
    s->task = (struct task){
        .report = report, .images = &s->images, .has_own_thread = true, .round.most = MAX_DRAFTS};
    const struct engine *e = &s->loop->engine;
    s->logit_rows = malloc((1 + e->speculation.most) * e->vocabulary * sizeof *s->logit_rows);
    /* The engine may read an idle session's keys, so they must never move. */
    const int rc = s->logit_rows ? task_reserve(&s->task, e->context, err) : fail_nomem(err);
    if (rc) {
        trit_session_free(s);
        return rc;
    }
    *out = s;
    return 0;
}

static void empty(struct trit_session *s, void (*withdrawal)(struct loop *l, void *user))
{
    if (s->used)
        loop_call(s->loop, withdrawal, &s->task);
    s->used = s->submitted = false;
    s->logits = NULL;
    s->task.length = s->task.n_marks = s->task.cache.n_marks = s->task.cache.anchor = 0;
    draft_round_reset(&s->task.round);
    placed_images_cut(&s->images, 0);
}

void trit_session_clear(struct trit_session *session)
{
    empty(session, withdraw);
}

void trit_session_free(struct trit_session *session)
{
    if (!session)
        return;
    trit_session_clear(session);
    task_free(&session->task);
    monitor_destroy(&session->monitor);
    free(session->logit_rows);
    free(session);
}

size_t trit_session_length(const struct trit_session *session)
{
    return session->task.length;
}

const float *trit_session_logits(const struct trit_session *session)
{
    return session->logits;
}

const struct task *session_task(const struct trit_session *session)
{
    return &session->task;
}

void session_limit_drafts(struct trit_session *session, size_t most)
{
    session->task.round.most = most;
}

struct draft_counts session_drafts(const struct trit_session *session)
{
    return session->task.round.counts;
}

/* Submitting */

static void submit(struct trit_session *s, size_t kept)
{
    s->kept = kept;
    s->logits = NULL;
    s->used = s->submitted = true;
    s->progress = (struct work_progress){0};
    s->over = false;
    loop_post(s->loop, &s->start);
}

static bool holds_exactly(const struct trit_session *s, const struct trit_prompt *prompt)
{
    return s->logits && !prompt->fresh && s->task.length == prompt->count && !prompt->n_images &&
           !s->images.count &&
           !memcmp(s->task.tokens, prompt->tokens, prompt->count * sizeof *prompt->tokens);
}

int session_submit_prompt(struct trit_session *session, const struct trit_prompt *prompt,
                          struct trit_error *err)
{
    struct trit_session *s = session;
    int rc = engine_check_prompt(s->model, prompt, err);
    if (rc || holds_exactly(s, prompt))
        return rc;
    empty(s, withdraw_for_prompt);
    rc = task_set_prompt(&s->task, &s->images, prompt, s->logit_rows, err);
    if (rc)
        trit_session_clear(s);
    else
        submit(s, 0);
    return rc;
}

/* A row that is not made of numbers is run again, so that it fails as it would without drafts. */
static bool take_draft(struct trit_session *s, int32_t token)
{
    const struct draft_round *r = &s->task.round;
    if (!s->logits || !r->n_drafts || r->kept > r->n_drafts)
        return false;
    const float *logits = s->logit_rows + r->kept * s->loop->engine.vocabulary;
    if (!isfinite(*logits) || !task_take_draft(&s->task, token))
        return false;
    s->logits = logits;
    return true;
}

int session_submit_tokens(struct trit_session *session, const int32_t *tokens, size_t count,
                          float *logits, struct trit_error *err)
{
    struct trit_session *s = session;
    const size_t held = s->task.length;
    const bool decodes = count == 1 && !logits;
    const int rc = engine_check_tokens(s->model, held, tokens, count, err);
    if (rc || (decodes && take_draft(s, *tokens)))
        return rc;
    task_push(&s->task, tokens, count);
    s->task.work = (struct work){.n_outputs = logits ? count : 1, .may_draft = decodes};
    s->task.work.out = logits ? logits : s->logit_rows;
    submit(s, held);
    return 0;
}

/* Waiting */

/* Returns whether the work is over. Unless it is, it waits a while for *seen to be out of date. */
static bool wait_for_progress(struct trit_session *s, struct work_progress *seen)
{
    monitor_enter(&s->monitor);
    if (!s->over && s->progress.admitted == seen->admitted && s->progress.length == seen->length)
        monitor_wait(&s->monitor, POLL);
    *seen = s->progress;
    const bool over = s->over;
    monitor_leave(&s->monitor);
    return over;
}

/* The first report after admission is always of no tokens, as a progress bar expects. */
static bool tell_progress(const struct trit_progress *progress, struct work_progress last,
                          struct work_progress now, size_t length)
{
    const size_t done = now.length - now.reused, total = now.admitted ? length - now.reused : 0;
    if (now.admitted && !last.admitted && done && progress_report(progress, 0, total, NULL))
        return false;
    return !progress_report(progress, done, total, NULL);
}

static void wait_for_work(struct trit_session *s, const struct trit_progress *progress,
                          size_t *reused)
{
    struct work_progress last = {0}, now = {0};
    for (bool over = false; !over; last = now) {
        over = wait_for_progress(s, &now);
        if (reused)
            *reused = now.reused;
        if (progress && !(over && s->task.work.rc) &&
            !tell_progress(progress, last, now, s->task.length)) {
            loop_call(s->loop, cancel, &s->task);
            return;
        }
    }
}

int session_await(struct trit_session *session, const struct trit_progress *progress,
                  size_t *reused, struct trit_error *err)
{
    struct trit_session *s = session;
    struct task *t = &s->task;
    const struct work *w = &t->work;
    const size_t vocabulary = s->loop->engine.vocabulary;
    if (!s->submitted) { /* The work needed no pass. */
        if (reused)
            *reused = t->length;
        return progress ? progress_report(progress, 0, 0, err) : 0;
    }
    wait_for_work(s, progress, reused);
    s->submitted = false;
    if (w->rc) {
        if (err)
            *err = w->error;
        t->length = max_size(s->kept, w->progress.length);
        placed_images_cut(&s->images, t->length);
        return w->rc;
    }
    if (w->out != s->logit_rows)
        memcpy(s->logit_rows, w->out + (w->n_outputs - 1) * vocabulary, vocabulary * sizeof(float));
    s->logits = s->logit_rows;
    return 0;
}

/* The blocking calls */

int trit_session_prefill(struct trit_session *session, const struct trit_prompt *prompt,
                         size_t *reused, struct trit_error *err)
{
    const int rc = session_submit_prompt(session, prompt, err);
    return rc ? rc : session_await(session, &prompt->progress, reused, err);
}

int trit_session_append(struct trit_session *session, const int32_t *tokens, size_t count,
                        float *logits, struct trit_error *err)
{
    const int rc = session_submit_tokens(session, tokens, count, logits, err);
    return rc ? rc : session_await(session, NULL, NULL, err);
}

int trit_session_append_image(struct trit_session *session, const struct trit_image *image,
                              struct trit_error *err)
{
    struct trit_session *s = session;
    struct task *t = &s->task;
    struct trit_image placed = *image;
    placed.position = t->length;
    int rc = engine_check_images(s->model, &placed, 1, err);
    if (!rc)
        rc = engine_check_tokens(s->model, t->length, NULL, image_end(&placed) - t->length, err);
    if (!rc)
        rc = placed_images_add(&s->images, &placed, t->keys, err);
    if (rc)
        return rc;
    while (t->length < image_end(&placed))
        t->tokens[t->length++] = 0;
    t->work = (struct work){.n_outputs = 1, .out = s->logit_rows};
    submit(s, placed.position);
    return session_await(s, NULL, NULL, err);
}

/* For benchmarks */

/* Lengthens the sequence to the task's tokens with copies of its first page. */
static void fill_pages(struct loop *l, void *user)
{
    struct task *t = user;
    struct model *m = l->engine.model;
    t->uncacheable = true;
    t->work.rc = sequence_reserve(m, &t->sequence, task_remaining(t), &t->work.error);
    if (t->work.rc)
        return;
    for (size_t i = 1; m->page_bytes && i * KV_PAGE < t->length; i++)
        page_copy(&m->pool, t->sequence.kv.pages[i], t->sequence.kv.pages[0]);
    t->sequence.length = t->length;
    sequence_draft_restart(m, &t->sequence, t->length);
}

int session_fill(struct trit_session *session, size_t count, struct trit_error *err)
{
    struct task *t = &session->task;
    int32_t page[KV_PAGE];
    for (size_t i = 0; i < KV_PAGE; i++)
        page[i] = (int32_t)(i * 131 % session->loop->engine.vocabulary);
    trit_session_clear(session);
    int rc = engine_check_tokens(session->model, 0, NULL, count, err);
    if (!rc)
        rc = trit_session_append(session, page, min_size(count, KV_PAGE), NULL, err);
    if (rc || t->length == count)
        return rc;
    while (t->length < count)
        task_push(t, page, min_size(KV_PAGE, count - t->length));
    loop_call(session->loop, fill_pages, t);
    if (t->work.rc && err)
        *err = t->work.error;
    return t->work.rc;
}
