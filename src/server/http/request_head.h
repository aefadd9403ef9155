/* A copy of a request's first line and headers, made as they arrive.
 *
 * libevent shows a request only once it has the whole body. This copy lets the server decide before
 * then whether the body may come. It only decides that: libevent's parser reads the request. */
#ifndef TRIT_SERVER_HTTP_REQUEST_HEAD_H
#define TRIT_SERVER_HTTP_REQUEST_HEAD_H

#include "base/bytes.h"

enum { MAX_HEADER_BYTES = 64 << 10 };

/* Starts zeroed. */
struct request_head {
    struct bytes text; /* each line ends with one NUL, and no line is empty */
    bool whole;
};

/* Takes what belongs to the head from the next bytes of the request, and returns how many. */
size_t request_head_add(struct request_head *h, struct span piece);
void request_head_clear(struct request_head *h);

/* Not decoded, and without the query. It is empty until the first line has arrived. */
struct span request_head_path(const struct request_head *h);
/* NULL if there is no such header. */
const char *request_head_header(const struct request_head *h, const char *name);
/* What Content-Length says, or 0. */
uint64_t request_head_body_size(const struct request_head *h);

#endif
