/* The events of a reply, as every front end gets them. They come in this order:
 *
 *     CHAT_PROGRESS ...   while the prompt is computed
 *     for each choice:    any number of tokens, reasoning, text, calls and notices; CHAT_FINISH
 *     CHAT_END            always, and last; after a failure it may come at any point
 *
 * The events of different choices interleave. The notices about the request itself are in the job
 * before it is submitted. One thread at a time takes a reply's events. */
#ifndef TRIT_CHAT_EVENTS_H
#define TRIT_CHAT_EVENTS_H

#include "chat/job.h"
#include "engine/request.h"

enum chat_ending {
    CHAT_ENDED_NOT_YET,
    CHAT_ENDED_BY_MODEL,
    CHAT_ENDED_WITH_CALLS, /* The model stopped after calls, all of them complete. */
    CHAT_ENDED_BY_STOP_STRING,
    CHAT_ENDED_BY_LENGTH,  /* It reached max_tokens, or the model stopped inside a call. */
    CHAT_ENDED_BY_CONTEXT, /* The context is full. */
    CHAT_ENDED_BY_LOOP,    /* The reply kept repeating itself. */
    CHAT_ENDED_BY_CANCEL,
};

enum chat_event_kind {
    CHAT_PROGRESS, /* The first says that the request has left the waiting line. */
    CHAT_TOKEN,    /* It comes before the parts that the token releases, if there are any. */
    CHAT_REASONING,
    CHAT_TEXT,
    CHAT_CALL_START, /* The text is the tool's whole name. */
    CHAT_CALL_ARGUMENTS,
    CHAT_CALL_END,    /* It never comes for a call that is cut off. */
    CHAT_THOUGHT_CUT, /* The thought was closed for the model, and the text says why. */
    CHAT_FINISH,
    CHAT_END,
};

/* What an event points to is valid until the next is asked for. */
struct chat_event {
    enum chat_event_kind kind;
    const struct engine_counts *counts; /* They cover all choices so far. */
    size_t choice;
    struct span text;                  /* It holds whole characters. */
    const struct generate_step *token; /* CHAT_TOKEN sets it, with the log-probabilities. */
    enum chat_ending ending;           /* CHAT_FINISH sets it. */
    const char *stop_string; /* CHAT_ENDED_BY_STOP_STRING sets it to the request's own string. */
    const struct trit_error *error; /* CHAT_END sets it, to NULL if every choice has finished. */
};

struct chat_reply;

/* What the engine is given for a prepared job, which it points into. Before submitting it, the
 * caller may set what only it knows: `wake` and `user`. */
struct engine_submission chat_job_submission(const struct chat_job *job);

/* Starts the reply, and never waits for the engine. The job must outlive the reply. */
int chat_submit(struct chat_reply **out, struct trit_model *model, const struct chat_job *job,
                const struct engine_submission *submission, struct trit_error *err);
/* The next event, or NULL if none comes within `seconds`, which may be 0 or INFINITY. After a NULL,
 * the submission's `wake` is called when there is one. */
const struct chat_event *chat_reply_next(struct chat_reply *reply, double seconds);
/* The engine's request, for any thread to cancel it or to end its thinking. */
struct engine_request *chat_reply_request(const struct chat_reply *reply);
/* Whether the conversation's next prompt is worth computing ahead (next_turn.h), if the reply ends
 * with the events that have been taken. */
bool chat_reply_has_sequel(const struct chat_reply *reply);
/* If it is, cancels what is left of the reply, renders that prompt, and leaves it to the engine. */
void chat_reply_compute_ahead(struct chat_reply *reply);
/* Cancels what is left. NULL is ignored. */
void chat_reply_free(struct chat_reply *reply);

#endif
