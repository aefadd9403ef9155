/* A task is one sequence that the engine extends: a session, or one choice of a request.
 *
 * Its owner adds tokens and describes the work, "run these tokens and give the last logits". The
 * engine reports back when the work has advanced or is over.
 *
 * Lengths: sequence.length <= length <= capacity, and a task that is not resident has no sequence.
 * The model has run the first sequence.length tokens, unless the task is `tentative`: then it has
 * run round.kept more, which become part of the sequence when the next work starts.
 *
 * Threads: the engine's thread owns a task that has work. While a session is idle, its thread owns
 * the first group of fields, except that it never changes the keys below sequence.length, the marks
 * or the cache request of a resident task. The engine's thread always owns the second group. */
#ifndef TRIT_ENGINE_TASK_H
#define TRIT_ENGINE_TASK_H

#include "engine/cache/cache.h"
#include "engine/placed_images.h"
#include "engine/sample/sampler.h"
#include "engine/speculation.h"

enum { MAX_MARKS = 16 };

enum task_state {
    TASK_IDLE,    /* It has no work, and may or may not be resident. */
    TASK_WAITING, /* It has work, and is not resident. */
    TASK_RUNNING, /* It has work, and is resident. */
    TASK_STATES,
};

struct work_progress {
    bool admitted;
    size_t reused, length; /* These are the sequence's length at admission, and since. */
    double since;          /* The clock read this at admission. */
};

struct work {
    size_t n_outputs; /* This many of the last tokens give logits, and so does each draft. */
    /* The logits are copied here. If it is NULL they are left in the pass's outputs, from
     * `first_output` on, and of a GPU's only what `needs` says is read back. */
    float *out;
    struct sampler_needs needs;
    size_t first_output;
    float *pooled; /* Unless NULL, it receives the sum of the states that `pooling` names. */
    enum trit_pooling pooling;

    size_t stop_at; /* Work ahead runs only as far as this position, which its owner moves on. */

    bool is_prompt, fresh, may_draft;
    bool noticed;      /* The idle work has been told of this prompt. */
    bool ends_at_mark; /* The next prompt is expected to go on from the end of this one. */

    struct work_progress progress;
    int rc;
    bool over_limit; /* The work failed because it could never fit in the memory limit. */
    struct trit_error error;
};

/* What admission remembers of a waiting task. */
struct candidacy {
    size_t usable;    /* The cache had this many of its tokens, */
    uint64_t version; /* in this version. */
    size_t common;    /* At admission the cache knew this many, usable or not. */
    size_t overtaken; /* This many younger tasks have been admitted first. */
    bool deferred;    /* A running task is computing a prefix that it wants. */
};

struct task {
    /* The engine's thread calls this after a step in which the work advanced or ended. */
    void (*report)(struct task *t);
    int32_t *tokens;
    uint64_t *keys;
    size_t length, capacity;
    const struct placed_images *images;
    struct cache_request cache; /* Its keys and marks are filled by task_cache_request. */
    size_t marks[MAX_MARKS];    /* A recurrent state is cached at each of these positions. */
    size_t n_marks;             /* The first cache.n_marks are the prompt's own. */
    bool no_cache;
    bool recalls;        /* It may draft from its tenant's history. */
    bool has_own_thread; /* It is a session. */
    struct draft_round round;
    struct work work;

    enum task_state state;
    struct task *previous, *next; /* These are its neighbours in the list of its state. */
    struct task *next_changed;
    bool enrolled, changed;
    bool resident;    /* It has its sequence, which may be behind its tokens. */
    bool cacheable;   /* The sequence goes to the cache when it is given up, */
    bool uncacheable; /* unless it was evicted on command, damaged or made up. */
    bool tentative;
    bool keeps_place;   /* It is idle, but is yet to be reported, or its event queue is full. */
    bool shares_place;  /* It needs no place of its own: it is a later choice, or embeds a text. */
    bool stalled;       /* It sits this step out, for want of memory. */
    bool batched;       /* The batch that is being filled has considered it. */
    uint64_t seniority; /* It rises with each prompt; the lowest is the last to lose its memory. */
    struct candidacy candidacy;
    size_t known;    /* Its tenant had sent this many of its tokens before. */
    size_t share_at; /* A waiting task wants the sequence at this length; 0 if none does. */
    struct sequence sequence;
    struct page *log;              /* A tentative pass notes here what a replay needs. */
    struct encoding *encoding;     /* This is of the image that the sequence has reached. */
    struct cache_restore *restore; /* While there is one, the sequence is the cache's to write. */
};

/* Makes room for `count` tokens in all. The arrays may move. */
int task_reserve(struct task *t, size_t count, struct trit_error *err);
/* Frees the arrays of a task that the engine does not know. */
void task_free(struct task *t);
/* Appends tokens, for which there must be room. */
void task_push(struct task *t, const int32_t *tokens, size_t count);
/* If the token is the next draft, the last pass has its logits already, as row round.kept - 1
 * afterwards. It is then appended, and the result is true. */
bool task_take_draft(struct task *t, int32_t token);

/* Gives an empty task the prompt's tokens, images and marks, and the work of running them. */
int task_set_prompt(struct task *t, struct placed_images *images, const struct trit_prompt *prompt,
                    float *out, struct trit_error *err);
/* Gives an empty task the tokens of another, and its place in the cache. */
int task_copy_prompt(struct task *t, const struct task *from, struct trit_error *err);
/* A mark for which there is no room is dropped. */
void task_add_mark(struct task *t, size_t position);

/* The cache's view of the task's first `count` tokens. */
struct cache_request *task_cache_request(struct task *t, size_t count);

static inline size_t task_remaining(const struct task *t)
{
    return t->length - t->sequence.length;
}

/* Whether its work is to decode one token, which may bring drafts along. */
static inline bool task_is_stream(const struct task *t)
{
    return t->work.may_draft && task_remaining(t) == 1;
}

/* Whether a running task can be given rows in this step. */
static inline bool task_is_ready(const struct task *t)
{
    return !t->restore && !t->stalled;
}

/* A list of tasks, in the order in which they were added. It starts zeroed. */
struct task_list {
    struct task *first, *last;
    size_t count;
};

void task_list_add(struct task_list *list, struct task *t);
void task_list_remove(struct task_list *list, struct task *t);

#endif
