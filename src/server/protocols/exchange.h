/* A request and its reply so far, and the events by which the reply grows.
 *
 * A reply is EVENT_START, then the events of its choices, which may interleave, then EVENT_END. A
 * choice is any number of reasoning, text and call events, then EVENT_FINISH. EVENT_HEARTBEAT and
 * EVENT_PROGRESS may come anywhere after the start, and EVENT_ERROR may take the place of all that
 * is left. */
#ifndef TRIT_SERVER_PROTOCOLS_EXCHANGE_H
#define TRIT_SERVER_PROTOCOLS_EXCHANGE_H

#include "chat/events.h"
#include "server/protocols/item_store.h"
#include "server/protocols/json_text.h"
#include "server/protocols/request.h"

enum { ID_SIZE = 48 };

struct logprob {
    struct span text; /* the token's bytes, which may be part of a character */
    int32_t token;
    float logprob; /* finite */
};

/* A token of the answer. The probabilities are there only if the request asked for them. */
struct scored_token {
    struct logprob chosen;
    struct logprob *top; /* the likeliest first */
    size_t n_top;
};

struct made_call {
    char id[ID_SIZE]; /* unique; starts with the adapter's call_prefix */
    struct bytes name;
    struct bytes arguments; /* the text of a JSON object, once the call is complete */
    bool complete;          /* false while it is written, and for good if it was cut off */
};

/* All text is valid UTF-8, and its `data` is NULL while it is empty. */
struct reply_choice {
    struct bytes reasoning, text;
    struct made_call *calls;
    size_t n_calls;
    /* These are the tokens outside the think block, with the stop token. Events have brought the
     * first `n_reported`. A stream forgets those, and counts them in `n_dropped`. */
    struct scored_token *tokens;
    size_t n_tokens, n_reported, n_dropped;
    enum chat_ending ending;
    const char *stop_string; /* of CHAT_ENDED_BY_STOP_STRING */
};

/* Over all choices so far. Only prompt_tokens is known at EVENT_START. */
struct reply_tally {
    size_t prompt_tokens, cached_tokens;    /* the first includes the second */
    size_t output_tokens, reasoning_tokens; /* likewise */
    size_t decoded_tokens;                  /* those that decode_seconds paid for */
    size_t drafted, accepted;               /* tokens that were guessed, and rightly */
    double prefill_seconds, decode_seconds;
};

/* For rates: 0 if there is nothing to divide by. */
static inline double ratio(double a, double b)
{
    return b > 0 ? a / b : 0;
}

/* Why a request was refused, or its stream broke off. */
struct failure {
    int status; /* HTTP: 400, 401, 403, 404, 405, 413, 500, 503 or 507 */
    const char *message;
    /* A prompt too long for the context has both, and the adapter words it as its clients expect;
     * any other failure has zeros. */
    size_t prompt_tokens, context;
    bool asked_to_truncate; /* The request wanted such a prompt shortened. */
};

enum event_kind {
    EVENT_START,
    EVENT_HEARTBEAT, /* nothing has been written for a while: write something */
    EVENT_PROGRESS,  /* of the prefill */
    EVENT_REASONING,
    EVENT_TEXT,
    EVENT_CALL_START, /* the call has its id and its whole name */
    EVENT_CALL_ARGUMENTS,
    EVENT_CALL_END, /* never comes for a call that is cut off */
    EVENT_FINISH,   /* the choice has its ending */
    EVENT_END,      /* the tally is final */
    EVENT_ERROR,
};

/* The exchange already holds what the event brings. */
struct event {
    enum event_kind kind;
    size_t choice;    /* for a heartbeat or progress, one that has not finished */
    size_t call;      /* of the call events: an index into the choice's calls */
    struct span text; /* of reasoning, text and arguments: whole characters, and never empty */
    /* Of EVENT_TEXT and EVENT_FINISH: the tokens that no earlier event has brought. */
    const struct scored_token *tokens;
    size_t n_tokens;
    size_t processed;              /* of EVENT_PROGRESS: prompt tokens, with the cached ones */
    const struct failure *failure; /* of EVENT_ERROR */
};

struct adapter;

struct exchange {
    const struct adapter *adapter;
    json_t *body;
    struct api_request request;
    void *state; /* the adapter's own: state_size bytes, which start zeroed */
    /* The server sets these before parse(): its one store, and the index of the client's API key.
     */
    struct item_store *items;
    size_t caller;

    char id[ID_SIZE];  /* unique; starts with the adapter's id_prefix */
    int64_t created;   /* Unix time */
    const char *model; /* the id of the model that replies; set before the first event */
    struct reply_choice choices[MAX_CHOICES]; /* request.chat.n of them */
    struct reply_tally tally;
    json_t *notices; /* NULL, or [{"type", "message"}, ...] */

    struct bytes out; /* what the adapter has written and the server has yet to send */
};

/* Writes `prefix` and 24 random letters and digits. */
void make_id(char out[ID_SIZE], const char *prefix);

/* Appends one server-sent event, whose `name` may be NULL. Takes over `data`; NULL stands for a
 * failed allocation, and ends the request. */
void exchange_send(struct exchange *x, const char *name, json_t *data);
/* Tells the client that a part of its request is not done in full. */
int exchange_not_honoured(struct exchange *x, struct trit_error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Whether the text is one that make_id() could have written with this prefix. */
bool is_own_id(const char *text, const char *prefix);

/* New values, or NULL if memory ran out. */

json_t *exchange_model(const struct exchange *x);
json_t *exchange_timings(const struct exchange *x); /* llama-server's `timings` */
/* llama-server's `prompt_progress`, for an EVENT_PROGRESS. */
json_t *exchange_progress(const struct exchange *x, const struct event *e);
json_t *exchange_openai_usage(const struct exchange *x); /* as in Chat Completions */
/* {"token", "logprob", "bytes", "top_logprobs": [{"token", "logprob", "bytes"}]} for each. */
json_t *openai_logprobs(const struct scored_token *tokens, size_t count);
/* {"error": {"message", "type", "code", ...}}, with context overflow worded as agents expect. */
json_t *openai_error(const struct failure *failure);
json_t *json_byte_values(struct span text); /* an array of numbers */
/* The body of OpenAI's /input_tokens. */
json_t *openai_input_tokens(size_t prompt_tokens);
/* A whole reply of Chat Completions or Completions, which takes over the choices. */
json_t *openai_reply(const struct exchange *x, const char *object, json_t *choices);

/* These add to an object, as json_put() does. */

json_t *with_timings_and_notices(const struct exchange *x, json_t *reply);
/* No protocol has a word for a reply that was stopped because it looped, so this adds
 * "stop_cause": "loop" to the object that says how it ended. */
json_t *with_stop_cause(json_t *object, enum chat_ending ending);
json_t *with_finish_reason(json_t *choice, enum chat_ending ending);

/* "stop", "tool_calls" or "length". A loop counts as "length". */
const char *openai_finish_reason(enum chat_ending ending);

/* For the server */

/* Adds what the event brings to the choices, and writes it to x->out if the request is streamed.
 * Some events write nothing. The caller leaves `call` and `tokens` alone, and gives an
 * EVENT_CALL_START the tool's name as its text. */
int exchange_add(struct exchange *x, struct event e, struct trit_error *err);
/* Tells the client, with the reply's usage, of something that was not done in full. The types are
 * "thought_cut" for a thought that was closed for the model, and "not_honoured" for a part of the
 * request. A notice that is already there is not repeated. */
int exchange_notice(struct exchange *x, const char *type, struct span message,
                    struct trit_error *err);
/* Keeps a copy of the token, for the next event that brings tokens. */
int exchange_record_token(struct exchange *x, size_t choice, const struct scored_token *token,
                          struct trit_error *err);
void exchange_free(struct exchange *x);

#endif
