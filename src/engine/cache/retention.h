/* What the tree keeps: it follows conversations from turn to turn, and ranks nodes by their use. */
#ifndef TRIT_ENGINE_CACHE_RETENTION_H
#define TRIT_ENGINE_CACHE_RETENTION_H

#include "engine/cache/tree.h"

/* The caller sets the tree, and the rest starts zeroed. */
struct retention {
    struct tree *tree;
    uint64_t clock;    /* It ticks with each use of a node. */
    uint64_t requests; /* This many have begun, */
    int64_t date;      /* the last of them at this date. */
    uint64_t inserter; /* This request made the latest insertion. */
};

/* Notes that the request goes on from `reused` tokens, and fills its lineage if that is zeroed.
 * `conversation` is the one that it continues if the tree knows of none, or 0. `now` is in
 * nanoseconds since 1970. */
void retention_begin(struct retention *k, struct cache_request *r, size_t reused,
                     uint64_t conversation, int64_t now);
/* Notes that the request has inserted the node. */
void retention_inserted(struct retention *k, const struct cache_request *r, struct tree_node *n);

/* Drops the node that is worth least, and returns false if there is none. If `inserted` is given,
 * that node stays, and so do the others of its request once no other request has any. */
bool retention_drop(struct retention *k, const struct tree_node *inserted);
/* Does that for work ahead, which must not cost a live conversation anything. If `origin` is given,
 * the work has just inserted a node on that request's behalf: the request's own nodes may then go,
 * the new one included, but only while another request has any. */
bool retention_drop_spare(struct retention *k, const struct lineage *origin);

#endif
