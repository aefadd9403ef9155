/* Which waiting session starts next, and from what that the cache has.
 *
 * The longest match goes first. A session waits while another is computing a prefix that it wants,
 * and that other one stops just there, so that even a recurrent state can be shared.
 */
#include "base/os/os.h"
#include "engine/core.h"

enum {
    MIN_SHARE = 16,     /* tokens that are worth a wait, a checkpoint or a read from the disk */
    MAX_OVERTAKEN = 32, /* times, after which a session is next whatever its match */
    SPARSE_GAP = 2048,  /* the least distance between the checkpoints along a long prompt */
    SPARSE_PARTS = 4,
};

/* A prompt can do with logits that were stored. */
static size_t must_run(const struct trit_session *s)
{
    return s->work.is_prompt ? 0 : s->work.n_outputs;
}

static bool may_reuse(const struct trit_session *s)
{
    return s->cacheable && !s->work.fresh;
}

static struct tree_match match_of(const struct trit_session *s)
{
    struct tree *tree = &s->engine->tree;
    return may_reuse(s) ? tree_match(tree, session_keys(s), must_run(s))
                        : (struct tree_match){.node = &tree->root};
}

/* Has the running sessions share what they can with `s`. Returns whether it should wait for one. */
static bool wait_for_others(struct trit_session *s)
{
    struct engine *e = s->engine;
    const struct keys wanted = {s->keys, s->length - s->work.n_outputs};
    size_t usable = match_of(s).usable;
    bool wait = false;
    for (struct trit_session *p = e->roster; p && may_reuse(s); p = p->next) {
        if (!p->working || !p->resident || !p->cacheable || p->uncacheable)
            continue;
        const size_t shared = keys_common(wanted, session_keys(p)), at = p->sequence.length;
        if (shared < usable + MIN_SHARE)
            continue;
        if (at < shared) {
            p->stop = min_size(p->stop, shared);
            wait = true;
        } else if (at == shared || !e->model->state_bytes) {
            memory_publish(p, NULL);
            usable = match_of(s).usable;
        }
    }
    return wait;
}

/* One that was set aside has had its wait. */
static size_t priority(const struct trit_session *s)
{
    const bool resumes = !s->work.is_prompt || s->work.advance.admitted;
    return resumes || s->work.overtaken >= MAX_OVERTAKEN ? SIZE_MAX : match_of(s).usable;
}

static struct trit_session *choose(struct engine *e)
{
    struct trit_session *best = NULL;
    size_t highest = 0;
    for (struct trit_session *s = e->roster; s; s = s->next) {
        if (!s->working || s->resident || wait_for_others(s))
            continue;
        const size_t p = priority(s);
        if (!best || p > highest || (p == highest && s->request < best->request)) {
            best = s;
            highest = p;
        }
    }
    return best;
}

static void add_mark(struct work *w, size_t position)
{
    if (w->n_marks < MAX_MARKS)
        w->marks[w->n_marks++] = position;
}

/* Besides the caller's marks: where the prompt leaves the tree, for the next one that does, and a
 * few along the way, for an edit in the middle. Those that have been passed are kept fresh. */
static void plan_checkpoints(struct trit_session *s, size_t common)
{
    struct work *w = &s->work;
    const size_t start = s->sequence.length;
    const size_t gap = max_size(SPARSE_GAP, session_remaining(s) / SPARSE_PARTS);
    common = min_size(common, s->length - 1);
    if (common >= start + MIN_SHARE)
        add_mark(w, common);
    for (size_t at = start + gap; at + gap <= s->length; at += gap)
        add_mark(w, at);
    for (size_t i = 0; i < w->n_marks; i++)
        if (w->marks[i] < start)
            tree_touch(&s->engine->tree, (struct keys){s->keys, w->marks[i]}, s->request);
}

/* Returns whether the logits came too. */
static bool read_from_disk(struct trit_session *s)
{
    struct engine *e = s->engine;
    const size_t before = s->sequence.length;
    if (!e->disk || !may_reuse(s))
        return false;
    disk_restore(e->disk, session_keys(s), must_run(s), before + MIN_SHARE, &s->sequence,
                 s->work.out);
    if (s->sequence.length == before)
        return false;
    e->stats.restored_tokens += s->sequence.length - before;
    sequence_draft_restart(e->model, &s->sequence, s->sequence.length);
    memory_publish(s, session_remaining(s) ? NULL : s->work.out);
    return !session_remaining(s);
}

static void set_stop(struct trit_session *s)
{
    s->stop = s->length;
    for (size_t i = 0; s->engine->model->state_bytes && i < s->work.n_marks; i++)
        if (s->work.marks[i] > s->sequence.length)
            s->stop = min_size(s->stop, s->work.marks[i]);
}

/* False if it has to wait for memory. */
static bool admit(struct trit_session *s)
{
    struct engine *e = s->engine;
    struct work *w = &s->work;
    const struct tree_match m = match_of(s);
    int rc = sequence_fork(e->model, &s->sequence, &m.node->sequence, m.usable, &w->error);
    if (rc) {
        work_finish(s, rc);
        return true;
    }
    if (!memory_could_admit(s)) {
        sequence_free(e->model, &s->sequence);
        return false;
    }
    s->resident = true;
    tree_touch(&e->tree, (struct keys){s->keys, m.usable}, s->request);
    bool complete = m.usable == s->length;
    if (complete)
        memcpy(w->out, m.node->logits, e->vocabulary * sizeof *w->out);
    else if (memory_reserve(s))
        complete = read_from_disk(s);
    else
        return !s->working;

    if (!w->advance.admitted) {
        w->advance =
            (struct advance){true, s->sequence.length, s->sequence.length, clock_seconds()};
        if (w->is_prompt)
            plan_checkpoints(s, m.common);
    }
    w->advance.length = max_size(w->advance.length, s->sequence.length);
    set_stop(s);
    if (complete)
        work_finish(s, 0);
    return true;
}

static bool has_free_place(const struct engine *e)
{
    size_t active = 0;
    for (const struct trit_session *s = e->roster; s; s = s->next)
        active += session_is_active(s);
    return active < e->parallel;
}

bool admit_sessions(struct engine *e)
{
    bool changed = false;
    for (struct trit_session *s = e->roster; s; s = s->next)
        if (s->working && s->resident)
            set_stop(s);
    /* Choosing also sets stops, so it is done even when no place is free. */
    for (struct trit_session *s; (s = choose(e)) && has_free_place(e) && admit(s); changed = true)
        for (struct trit_session *p = e->roster; p; p = p->next)
            if (p->working && !p->resident && p->request < s->request)
                p->work.overtaken++;
    return changed;
}
