/* The prefix tree: every cached sequence of a model, in a radix tree for each tenant. This file
 * keeps its shape and its counts; retention.h decides what stays.
 *
 * Invariants, which tree_check asserts:
 * - The root's children stand for tenants. They have no tokens, and at least one child.
 * - Every other node is longer than its parent, and siblings differ in their first key.
 * - A node owns a fork of the sequence that ends with it, with a page for each KV_PAGE positions,
 *   and has marked each of its pages once. So the pool counts a shared page as cached once.
 * - In a recurrent model only a node with a state, a checkpoint, can be resumed from or have
 *   logits, and every leaf is one.
 * - The tree's counters are the sums over its nodes, and only what can be saved is unsaved.
 */
#ifndef TRIT_ENGINE_CACHE_TREE_H
#define TRIT_ENGINE_CACHE_TREE_H

#include "engine/cache/keys.h"
#include "model/sequence.h"

/* What a node's position is to the request that owns it. */
enum tree_role { TREE_PLAIN, TREE_MARK, TREE_ANCHOR };

struct tree_node {
    struct tree_node *parent, *child, *sibling;
    uint64_t *edge; /* These are the keys past the parent's length, or else a tenant's digest. */
    struct sequence sequence;
    float *logits; /* These follow a checkpoint at the end of a prompt, and are NULL elsewhere. */
    bool ended;    /* A whole prompt or a reply ended here. */
    bool is_ahead; /* It was made ahead, and no request has claimed it. */
    bool unsaved;
    double save_at; /* Unless this clock reading is 0, saving has been put off until then. */
    struct tree_node *next_unsaved, **unsaved_link;

    struct tree_use {
        uint64_t clock, request; /* These tell when the node was last used, and by whom. */
        struct lineage owner;
        enum tree_role role;
        bool was_anchor; /* It has been some request's anchor. */
        bool stale;      /* The owner's conversation has moved on. */
        bool shared;     /* More than one conversation has used it. */
    } use;
};

/* The caller sets the first two members, and the rest starts zeroed. */
struct tree {
    struct model *model;
    bool has_folder; /* Without one, nothing counts as unsaved. */

    struct tree_node root;
    uint64_t version;
    size_t tokens, checkpoints, n_unsaved;
    uint64_t logit_bytes;
    struct tree_node *unsaved; /* This is the head of a list. */
    struct tree_node *saving;  /* The tree clears this when the node can no longer be saved. */
};

static inline size_t tree_length(const struct tree_node *n)
{
    return n->sequence.length;
}

static inline bool tree_is_recurrent(const struct tree *t)
{
    return t->model->state_bytes;
}

uint64_t tree_bytes(const struct tree *t);
void tree_check(struct tree *t);

/* Finding */

/* Returns the node on whose edge the match ends, which has no tokens if nothing matches. */
struct tree_node *tree_find(struct tree *t, const struct tenant *tenant, struct keys keys,
                            size_t *common);
/* Returns the deepest checkpoint at or above `n` that is no longer than `length`, or else a node
 * with no tokens. */
struct tree_node *tree_checkpoint(struct tree_node *n, size_t length);
/* Steps through the nodes below `top`, starting from `top` itself. Returns NULL at the end. */
struct tree_node *tree_next(struct tree_node *n, const struct tree_node *top);
/* Writes the tenant and the keys that lead to a node. */
void tree_path(const struct tree_node *n, struct tenant *tenant, uint64_t *keys);

/* Changing. The two that return a node return NULL if memory is short. */

/* Enters a sequence, with the logits that follow it or NULL. */
struct tree_node *tree_insert(struct tree *t, const struct tenant *tenant, const uint64_t *keys,
                              const struct sequence *s, const float *logits);
/* Returns the node that ends at `length`, at or above `n`, and makes it if need be. */
struct tree_node *tree_split(struct tree *t, struct tree_node *n, size_t length);
/* Drops a leaf, or the state of a checkpoint that is none, and whatever that leaves useless. */
void tree_drop(struct tree *t, struct tree_node *n);
/* Drops all that starts with the keys, and all before that which no other prompt uses. What was
 * made ahead for the tenant goes too, since it may hold the same text under other keys. Returns the
 * tokens freed. */
size_t tree_remove(struct tree *t, const struct tenant *tenant, struct keys keys);
void tree_clear(struct tree *t);

/* Only a checkpoint can be unsaved, or in a dense model a leaf, which stands for all above it. */
void tree_set_unsaved(struct tree *t, struct tree_node *n, bool unsaved);

#endif
