/* The items and the response object of OpenAI's Responses protocol, whole or in a stream. Functions
 * that give a value give a new one, or NULL if memory ran out. */
#ifndef TRIT_SERVER_PROTOCOLS_RESPONSES_OUTPUT_H
#define TRIT_SERVER_PROTOCOLS_RESPONSES_OUTPUT_H

#include "server/protocols/exchange.h"

enum item_kind {
    ITEM_NONE,
    ITEM_REASONING,
    ITEM_MESSAGE,
    ITEM_FUNCTION_CALL,
    ITEM_CUSTOM_CALL,
    ITEM_SEARCH_CALL,
};

/* An output item is a call, or the reasoning or text from `start` to the end so far. */
struct output_item {
    enum item_kind kind;
    char id[ID_SIZE];
    size_t call, start, first_token;
};

struct responses_state {
    json_t *origins, *recalled; /* see responses_read() */
    json_t *output;             /* the items that have ended */
    bool summarises;            /* the client shows a thought's summary, so that repeats it */
    bool stores;                /* later requests may refer to the items */
    struct output_item open;    /* of a stream */
    size_t sequence;            /* of a stream's next event */
};

int responses_parse(struct exchange *x, struct trit_error *err);
void responses_release(struct exchange *x);
json_t *responses_whole(struct exchange *x);

struct output_item item_new(enum item_kind kind);
struct output_item item_for_call(const struct exchange *x, size_t call);
/* `status` is NULL for an item that is just starting. */
json_t *item_json(const struct exchange *x, const struct output_item *item, const char *status);
/* A part of the reasoning or the message, of this type. Unless it is `whole`, it has no text yet.
 */
json_t *item_part(const struct exchange *x, const struct output_item *item, const char *type,
                  bool whole);
/* Adds the item to the output, and to the store. It gives the item as it ended. */
json_t *item_finish(struct exchange *x, const struct output_item *item, bool complete);

/* Whether the reply was left to end by itself. */
bool response_is_complete(const struct exchange *x);
json_t *response_json(const struct exchange *x, const char *status);
json_t *response_final(const struct exchange *x);

#endif
