/* The inside of the engine, shared by the files that make it up.
 *
 * A session's thread submits work, "hold these tokens and give the last logits", and waits. There
 * is no thread of the engine's own for that: whichever waiting thread finds the turn free takes it,
 * and runs one step for all sessions. The turn guards the back end, the pages, the tree and the
 * disk; the monitor guards only the turn and the handing over of work.
 *
 *     session.c    the public calls             scheduler.c  the turn, and waiting
 *     admission.c  who runs, and with what      step.c       one pass
 *     memory.c     making room                  saver.c      from the tree to the disk
 */
#ifndef TRIT_ENGINE_CORE_H
#define TRIT_ENGINE_CORE_H

#include <stdatomic.h>

#include "base/os/os.h"
#include "engine/cache/disk.h"
#include "engine/engine.h"
#include "engine/placed_images.h"
#include "engine/speculation.h"

enum { MAX_MARKS = 16 };

struct advance {
    bool admitted;
    size_t reused, length;
    double since; /* a clock reading, at admission */
};

struct trit_session {
    struct trit_model *model;
    struct engine *engine;

    /* The owner's, and the turn's while the session is working. The keys below the length of the
     * sequence change only with the turn. */
    int32_t *tokens;
    uint64_t *keys;
    size_t length;
    struct placed_images placed_images;
    float *logit_rows;   /* MAX_TENTATIVE of them */
    const float *logits; /* among those, or NULL */
    struct round round;
    bool ever_used;
    struct work {
        size_t kept;      /* the length that a failure goes back to, at least */
        size_t n_outputs; /* the last rows, whose logits go to `out` */
        float *out;
        bool is_prompt, fresh, may_draft;
        bool ends_at_mark; /* the prompt's end is where the next one will go on */
        size_t marks[MAX_MARKS], n_marks;
        size_t overtaken;
        struct advance advance;
        int rc;
        struct trit_error error;
    } work;

    /* The turn's */
    struct trit_session *next;
    bool enrolled, working;
    bool resident;    /* it has its sequence, which may be behind its tokens */
    bool cacheable;   /* the sequence goes to the tree when it is given up */
    bool uncacheable; /* it must not: it was evicted on command, or made up */
    bool tentative;   /* the round's rows have run, but are not yet part of the sequence */
    uint64_t request; /* rises with each prompt: the lower, the more senior */
    uint64_t ticket;  /* rises with each submission */
    struct sequence sequence;
    struct page *log;
    struct encoding *encoding; /* of the picture that the sequence has reached */
    size_t stop;               /* where this step's rows must end */
    bool visited;              /* by the loop under way */

    /* The monitor's */
    struct trit_session *next_incoming;
    enum { HANDOVER_NONE, HANDOVER_SUBMITTED, HANDOVER_TAKEN } handover;
    bool awaited;
    struct advance shown;
    atomic_bool streaming;
};

struct engine {
    struct model *model;
    size_t context, vocabulary;
    _Atomic uint64_t memory_limit;

    /* The turn's */
    size_t parallel;
    struct trit_session *roster; /* all that have ever submitted work */
    uint64_t tickets;
    struct tree tree;
    struct disk *disk; /* or NULL */
    struct speculation speculation;
    struct vision_encoder vision_encoder;
    struct engine_stats stats;
    struct { /* room for one batch */
        struct trit_session **sessions;
        struct segment *segments;
        struct input_row *inputs;
        struct output *outputs;
    } batch;

    /* The monitor's */
    struct monitor monitor;
    bool busy;      /* someone has the turn */
    size_t wanting; /* it, for something other than a step; they go first */
    bool stalled;   /* the last step could do nothing, and nothing has changed since */
    struct trit_session *incoming;
    size_t n_awaited;
    double step_ended, step_seconds;
    struct engine_stats shown;
    struct thread saver;
    bool has_saver, closing;
};

struct engine *engine_of(struct trit_model *model);

/* scheduler.c */

/* The engine starts zeroed, and is freed even after a failure. */
int engine_init(struct engine *e, struct model *m, const struct trit_model_options *options,
                struct trit_error *err);
void engine_free(struct engine *e);

/* `s` is the session on whose behalf, or NULL. */
void turn_take(struct engine *e, struct trit_session *s);
void turn_give(struct engine *e);
void work_submit(struct trit_session *s);
/* Returns once the work is over, with its status in s->work. */
void work_wait(struct trit_session *s, const struct trit_progress *progress, size_t *reused);
/* With the turn. */
void roster_remove(struct trit_session *s);

/* The rest need the turn. */

/* Ends the work. With a failure, s->work.error has been filled. */
void work_finish(struct trit_session *s, int rc);

static inline struct keys session_keys(const struct trit_session *s)
{
    return (struct keys){s->keys, s->length};
}

static inline size_t session_remaining(const struct trit_session *s)
{
    return s->length - s->sequence.length;
}

/* Whether it takes one of the `parallel` places. */
static inline bool session_is_active(const struct trit_session *s)
{
    return s->resident && (s->working || s->streaming);
}

/* admission.c: starts what can be started, and sets every running session's stop. Returns whether
 * anything changed. */
bool admit_sessions(struct engine *e);

/* step.c */

/* False if no session could go on. */
bool step_run(struct engine *e);
/* Keeps the rows of the last round that the owner has agreed with. */
void step_settle(struct trit_session *s);

/* memory.c */

/* Enters the session's sequence in the tree, if it may be. */
void memory_publish(struct trit_session *s, const float *logits);
/* Does that, and takes the sequence away. */
void memory_release(struct trit_session *s);
/* Whether the session's remaining tokens would fit if no cache or idle session held memory. */
bool memory_could_admit(const struct trit_session *s);
/* Takes the pages for them, at the cost of the cache, idle sessions and younger ones, in that
 * order. If older ones have the memory it sets this one aside, and if nobody has it fails the work.
 */
bool memory_reserve(struct trit_session *s);
/* Room for what a session can do without, at the cost of the cache alone. */
bool memory_spare(struct engine *e, uint64_t bytes);

/* saver.c */

int saver_start(struct engine *e, struct trit_error *err);
/* Without the turn. Writes what is left first. */
void saver_stop(struct engine *e);
size_t saver_count_unsaved(struct engine *e);

#endif
