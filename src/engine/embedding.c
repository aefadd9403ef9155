#include "engine/embedding.h"

#include <math.h>
#include <stdlib.h>

#include "engine/model.h"

enum {
    MAX_SLOTS = 128,
    STATE_BUDGET = 512 << 20, /* The recurrent states of the slots take no more than this. */
};
static const double POLL = 0.1; /* Progress is reported after these seconds, even without news. */

/* A slot embeds one input after another. */
struct slot {
    struct task task; /* It comes first, so that a task's address is its slot's. */
    struct embedding *owner;
};

struct embedding {
    struct loop *loop;
    const struct token_list *inputs;
    size_t n_inputs, width;
    enum trit_pooling pooling;
    float *out;
    struct placed_images no_images;

    /* The engine's thread owns these. */
    size_t next;   /* This input is the first that has not been started. */
    size_t active; /* The slots hold this many tokens. */
    struct slot slots[MAX_SLOTS];
    size_t n_slots;

    /* The monitor guards these. */
    struct monitor monitor;
    size_t done;
    struct trit_error error;
};

/* On the engine's thread */

static int start_next(struct embedding *m, struct task *t, struct trit_error *err)
{
    const struct token_list *input = &m->inputs[m->next];
    const int rc = task_reserve(t, input->count, err);
    if (rc)
        return rc;
    task_push(t, input->ids, input->count);
    t->work = (struct work){.pooled = m->out + m->next++ * m->width, .pooling = m->pooling};
    m->active += input->count;
    engine_start(&m->loop->engine, t);
    return 0;
}

/* Two batches of tokens keep every pass full. More would only hold memory. */
static int fill_slots(struct embedding *m, struct trit_error *err)
{
    const size_t enough = 2 * m->loop->engine.model->batch;
    int rc = 0;
    for (size_t i = 0; !rc && i < m->n_slots && m->next < m->n_inputs && m->active < enough; i++)
        if (!m->slots[i].task.length)
            rc = start_next(m, &m->slots[i].task, err);
    return rc;
}

static void withdraw_all(struct loop *l, void *user)
{
    struct embedding *m = user;
    for (size_t i = 0; i < m->n_slots; i++)
        engine_withdraw(&l->engine, &m->slots[i].task);
}

static void tell_owner(struct embedding *m, size_t finished, const struct trit_error *error)
{
    if (error)
        withdraw_all(m->loop, m);
    monitor_enter(&m->monitor);
    m->done += finished;
    if (error)
        m->error = *error;
    monitor_notify(&m->monitor);
    monitor_leave(&m->monitor);
}

static void start(struct loop *l, void *user)
{
    struct trit_error error;
    (void)l;
    tell_owner(user, 0, fill_slots(user, &error) ? &error : NULL);
}

static int scale_to_unit(const struct embedding *m, float *vector, struct trit_error *err)
{
    double squares = 0;
    for (size_t i = 0; i < m->width; i++)
        squares += (double)vector[i] * vector[i];
    if (!isfinite(squares))
        return engine_fail_damaged(&m->loop->engine, err);
    const double scale = squares > 0 ? 1 / sqrt(squares) : 0;
    for (size_t i = 0; i < m->width; i++)
        vector[i] = (float)(vector[i] * scale);
    return 0;
}

static void report(struct task *t)
{
    struct embedding *m = ((struct slot *)t)->owner;
    if (t->state != TASK_IDLE)
        return;
    struct trit_error error = t->work.error;
    int rc = t->work.rc ? t->work.rc : scale_to_unit(m, t->work.pooled, &error);
    engine_withdraw(&m->loop->engine, t);
    m->active -= t->length;
    t->length = 0;
    if (!rc)
        rc = fill_slots(m, &error);
    tell_owner(m, !rc, rc ? &error : NULL);
}

/* On the caller's thread */

static int await(struct embedding *m, const struct trit_progress *progress, struct trit_error *err)
{
    for (size_t done = 0; done < m->n_inputs;) {
        monitor_enter(&m->monitor);
        if (m->done == done && !m->error.status)
            monitor_wait(&m->monitor, POLL);
        done = m->done;
        int rc = m->error.status;
        if (rc && err)
            *err = m->error;
        monitor_leave(&m->monitor);
        if (!rc)
            rc = progress_report(progress, done, m->n_inputs, err);
        if (rc)
            return rc;
    }
    return 0;
}

int engine_embed(struct trit_model *model, const struct token_list *inputs, size_t n_inputs,
                 enum trit_pooling pooling, const struct trit_progress *progress, float *out,
                 struct trit_error *err)
{
    struct embedding *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->loop = engine_loop(model);
    m->inputs = inputs;
    m->n_inputs = n_inputs;
    m->width = trit_model_info(model)->embedding;
    m->pooling = pooling;
    m->out = out;
    m->monitor = MONITOR_INIT;
    const size_t state_bytes = max_size(m->loop->engine.model->state_bytes, 1);
    m->n_slots = min_size(MAX_SLOTS, max_size(STATE_BUDGET / state_bytes, 1));
    for (size_t i = 0; i < m->n_slots; i++) /* They take no place, and so hold up no reply. */
        m->slots[i] = (struct slot){
            {.report = report, .images = &m->no_images, .no_cache = true, .shares_place = true}, m};

    loop_call(m->loop, start, m);
    const int rc = await(m, progress, err);
    loop_call(m->loop, withdraw_all, m);
    for (size_t i = 0; i < m->n_slots; i++)
        task_free(&m->slots[i].task);
    monitor_destroy(&m->monitor);
    free(m);
    return rc;
}
