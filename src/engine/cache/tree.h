/* The prefix tree: every cached sequence of a model, in a radix tree over its keys.
 *
 * Each node owns a fork of the sequence that ends with it, so paths share their pages. In a
 * recurrent model only a node whose sequence has a state, a checkpoint, can be resumed from, and
 * every leaf is one.
 */
#ifndef TRIT_ENGINE_CACHE_TREE_H
#define TRIT_ENGINE_CACHE_TREE_H

#include "engine/cache/keys.h"
#include "model/sequence.h"

struct tree_node {
    struct tree_node *parent, *child, *sibling;
    uint64_t *edge; /* the keys from the parent's length to this one's */
    struct sequence sequence;
    float *logits;    /* those that follow a checkpoint at the end of a prompt, or NULL */
    uint64_t used;    /* the tree's clock */
    uint64_t request; /* that used it last */
    bool unsaved;
};

/* Set the model and the limits; the rest starts zeroed. */
struct tree {
    struct model *model;
    uint64_t byte_limit;
    size_t token_limit;

    struct tree_node root;
    size_t tokens, checkpoints;
    uint64_t logit_bytes;
    uint64_t clock, latest_request;
};

struct tree_match {
    size_t common;          /* keys that the tree has */
    size_t usable;          /* of those, the ones that need not be run */
    struct tree_node *node; /* whose sequence has them */
};

/* The last `must_run` keys are not usable. With none, a match of all keys comes with logits. */
struct tree_match tree_match(struct tree *t, struct keys keys, size_t must_run);
/* Notes that a request has a use for the keys, as far as they are usable. */
void tree_touch(struct tree *t, struct keys keys, uint64_t request);

/* Enters a sequence, with the logits that follow it or NULL, and then evicts down to the limits all
 * but what this request has used. If memory is short it enters nothing. Returns the node, or NULL.
 */
struct tree_node *tree_insert(struct tree *t, const uint64_t *keys, const struct sequence *s,
                              const float *logits, uint64_t request);

/* Drops the leaf or checkpoint that is worth least; false if the tree is empty. */
bool tree_evict(struct tree *t);
/* Drops all that starts with the keys, from the last fork or stop before their end. Returns the
 * tokens freed. No keys empty the tree. */
size_t tree_remove(struct tree *t, struct keys keys);

/* Every node but the root, starting from &t->root; NULL at the end. */
struct tree_node *tree_next(struct tree_node *n);
/* Writes the keys that lead to a node. */
void tree_path(const struct tree_node *n, uint64_t *keys);
uint64_t tree_bytes(const struct tree *t);

#endif
