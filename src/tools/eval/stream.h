/* Puts a Chat Completions reply together as it arrives: from server-sent events, or from one JSON
 * body if the server does not stream. */
#ifndef TRIT_TOOLS_EVAL_STREAM_H
#define TRIT_TOOLS_EVAL_STREAM_H

#include "tools/eval/fields.h"

enum { STREAM_MAX_BYTES = 64 << 20, STREAM_MAX_CALLS = 256 };

struct streamed_call {
    struct bytes id, name, arguments;
};

/* It starts zeroed. */
struct eval_stream {
    /* The first and last tokens came at these clock_seconds(), or they are 0. */
    double first, last;

    /* These are the line being read, and the lines that were no events. */
    struct bytes line, other;
    size_t received;
    bool has_events, finished;
    struct bytes content, reasoning, complaint;
    struct streamed_call calls[STREAM_MAX_CALLS];
    size_t n_calls;
    json_t *facts; /* This has the latest of each field that comes whole. */
};

int stream_add(struct eval_stream *s, struct span data, struct trit_error *err);
/* Gives the reply as a receipt has it. If there is no whole one, *reply is NULL and `complaint`
 * says why, in the server's words if it had any. */
int stream_end(struct eval_stream *s, json_t **reply, struct trit_error *err);
void stream_free(struct eval_stream *s);

#endif
