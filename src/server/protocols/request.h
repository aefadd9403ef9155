/* The one kind of request that every protocol is turned into, and the fields they spell alike. */
#ifndef TRIT_SERVER_PROTOCOLS_REQUEST_H
#define TRIT_SERVER_PROTOCOLS_REQUEST_H

#include "chat/request.h"
#include "server/protocols/fields.h"

enum {
    MAX_CHOICES = 16,
    MAX_STOP_STRINGS = 64,     /* and as many stop tokens, and as many of DRY's breakers */
    MAX_STOP_BYTES = 16 << 10, /* of each; a byte takes eight to match */
    MAX_TOP_LOGPROBS = 20,
    MAX_LOGPROBS = 200000, /* in a reply that sets no max_tokens */
};

/* A request starts zeroed, which asks for the server's defaults. Its strings point into the body,
 * which outlives it. */
struct api_request {
    struct chat_request chat;
    const char *model;      /* may be NULL */
    const char *cache_salt; /* may be NULL */

    bool stream;
    bool usage_apart;       /* a stream ends with a chunk that has the usage and no choices */
    bool count_only;        /* set by the route: count the prompt's tokens, and generate nothing */
    bool return_progress;   /* send EVENT_PROGRESS */
    bool timings_per_token; /* for the adapter; the timings are always current */
    bool asks_for_thought;  /* some field speaks of thinking */
    bool hides_thought;     /* the reply leaves the reasoning out */

    /* The rest is kept only for the reading of the request. */
    struct bytes choices_grammar; /* `chat.gbnf` may point here */
    const char *format_field;     /* the field that set `chat.format`, or NULL */
    const char *hosted_tool;      /* the type of a tool that was left out, or NULL */
    const char *unreadable_part;  /* the type of the last part that became a note */
    size_t unreadable_turn;       /* the index of that part's turn */
};

void request_free(struct api_request *r);

/* Reads the fields that any protocol's body may hold, and refuses those that are not supported. The
 * server calls it before the adapter's parse(). docs/fields.md lists the fields. */
int request_parse_common(struct api_request *r, json_t *body, struct trit_error *err);
/* Refuses `n` above 1, for a protocol that has no place for more. */
int request_expect_one_choice(const struct api_request *r, struct trit_error *err);

#endif
