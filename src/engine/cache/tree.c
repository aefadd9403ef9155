#include "engine/cache/tree.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t end_of(const struct tree_node *n)
{
    return n->sequence.length;
}

static size_t edge_length(const struct tree_node *n)
{
    return end_of(n) - end_of(n->parent);
}

static bool is_recurrent(const struct tree *t)
{
    return t->model->state_bytes;
}

static size_t logit_bytes(const struct tree *t)
{
    return t->model->checkpoint->hp.vocabulary * sizeof(float);
}

uint64_t tree_bytes(const struct tree *t)
{
    return t->model->pool.cached + t->logit_bytes;
}

struct tree_node *tree_next(struct tree_node *n)
{
    if (n->child)
        return n->child;
    while (n && !n->sibling)
        n = n->parent;
    return n ? n->sibling : NULL;
}

void tree_path(const struct tree_node *n, uint64_t *keys)
{
    for (; n->parent; n = n->parent)
        memcpy(keys + end_of(n->parent), n->edge, edge_length(n) * sizeof *keys);
}

/* Finding */

/* The node on whose edge the match ends, or the root. */
static struct tree_node *descend(struct tree *t, struct keys keys, size_t *common)
{
    struct tree_node *n = &t->root;
    for (*common = 0; *common == end_of(n) && *common < keys.count;) {
        struct tree_node *child = n->child;
        while (child && child->edge[0] != keys.at[*common])
            child = child->sibling;
        if (!child)
            break;
        n = child;
        *common += keys_common((struct keys){n->edge, edge_length(n)},
                               (struct keys){keys.at + *common, keys.count - *common});
    }
    return n;
}

static struct tree_node *checkpoint_within(struct tree_node *n, size_t length)
{
    while (n->parent && (!n->sequence.state || end_of(n) > length))
        n = n->parent;
    return n;
}

struct tree_match tree_match(struct tree *t, struct keys keys, size_t must_run)
{
    struct tree_match m;
    m.node = descend(t, keys, &m.common);
    if (!must_run && !(m.common == keys.count && end_of(m.node) == m.common && m.node->logits))
        must_run = 1;
    m.usable = min_size(m.common, keys.count - must_run);
    if (is_recurrent(t)) {
        m.node = checkpoint_within(m.node, m.usable);
        m.usable = end_of(m.node);
    }
    return m;
}

/* KV serves all that lies below it, and a checkpoint only those who resume from it. */
static void touch(struct tree *t, struct tree_node *n, uint64_t request)
{
    t->clock++;
    for (; n; n = is_recurrent(t) ? NULL : n->parent) {
        n->used = t->clock;
        n->request = request;
    }
}

void tree_touch(struct tree *t, struct keys keys, uint64_t request)
{
    size_t common;
    struct tree_node *n = descend(t, keys, &common);
    touch(t, is_recurrent(t) ? checkpoint_within(n, common) : n, request);
}

/* Changing. A node's share of the totals is taken out before it changes, and entered after. */

static void account(struct tree *t, const struct tree_node *n, bool enter)
{
    const uint64_t sign = enter ? 1 : UINT64_MAX;
    sequence_mark(t->model, &n->sequence, enter);
    t->checkpoints += n->sequence.state ? sign : 0;
    t->logit_bytes += n->logits ? sign * logit_bytes(t) : 0;
}

static void node_free(struct tree *t, struct tree_node *n)
{
    sequence_free(t->model, &n->sequence);
    free(n->logits);
    free(n->edge);
    free(n);
}

static struct tree_node *node_new(struct tree *t, const uint64_t *edge, size_t count,
                                  const struct sequence *s, size_t length)
{
    struct tree_node *n = calloc(1, sizeof *n);
    if (!n)
        return NULL;
    n->edge = malloc(count * sizeof *edge);
    if (!n->edge || sequence_fork(t->model, &n->sequence, s, length, NULL)) {
        node_free(t, n);
        return NULL;
    }
    memcpy(n->edge, edge, count * sizeof *edge);
    account(t, n, true);
    return n;
}

static void attach(struct tree_node *n, struct tree_node *parent)
{
    n->parent = parent;
    n->sibling = parent->child;
    parent->child = n;
}

static void detach(struct tree_node *n)
{
    struct tree_node **link = &n->parent->child;
    while (*link != n)
        link = &(*link)->sibling;
    *link = n->sibling;
}

/* Returns the node that ends at `length`, on the edge of `n`. */
static struct tree_node *split(struct tree *t, struct tree_node *n, size_t length)
{
    if (length == end_of(n))
        return n;
    const size_t count = length - end_of(n->parent);
    struct tree_node *upper = node_new(t, n->edge, count, &n->sequence, length);
    if (!upper)
        return NULL;
    upper->used = n->used;
    memmove(n->edge, n->edge + count, (end_of(n) - length) * sizeof *n->edge);
    detach(n);
    attach(upper, n->parent);
    attach(n, upper);
    return upper;
}

static void forget_checkpoint(struct tree *t, struct tree_node *n)
{
    account(t, n, false);
    page_drop(&t->model->pool, &n->sequence.state);
    sequence_draft_restart(t->model, &n->sequence, end_of(n));
    free(n->logits);
    n->logits = NULL;
    n->unsaved = false;
    account(t, n, true);
}

/* The path's own copies of a page that was continued, or computed again, have the same bits. */
static void share_pages(struct tree *t, struct tree_node *n, const struct sequence *s)
{
    for (; n->parent; n = n->parent) {
        account(t, n, false);
        table_share(&t->model->pool, &n->sequence.kv, &s->kv, end_of(n));
        account(t, n, true);
    }
}

static void add_checkpoint(struct tree *t, struct tree_node *n, const struct sequence *s,
                           const float *logits)
{
    struct sequence fork = {0};
    account(t, n, false);
    if (!n->sequence.state && !sequence_fork(t->model, &fork, s, s->length, NULL)) {
        sequence_free(t->model, &n->sequence);
        n->sequence = fork;
        n->unsaved = true;
    }
    if (logits && n->sequence.state && !n->logits && (n->logits = malloc(logit_bytes(t)))) {
        memcpy(n->logits, logits, logit_bytes(t));
        n->unsaved = true;
    }
    account(t, n, true);
}

/* Evicting */

static struct tree_node *remove_leaf(struct tree *t, struct tree_node *n)
{
    struct tree_node *parent = n->parent;
    t->tokens -= edge_length(n);
    detach(n);
    account(t, n, false);
    node_free(t, n);
    return parent;
}

/* Also removes the KV above it that no checkpoint could resume from. Returns what is left. */
static struct tree_node *remove_branch(struct tree *t, struct tree_node *n)
{
    struct tree_node *const above = n->parent;
    while (n != above) {
        while (n->child)
            n = n->child;
        n = remove_leaf(t, n);
    }
    while (n->parent && !n->child && !sequence_can_resume(t->model, &n->sequence))
        n = remove_leaf(t, n);
    return n;
}

/* The tokens that a node saves for each byte, over its age; in a dense model that is plain LRU.
 * Recency alone would drop a path's early checkpoints first, and those are the shared ones. */
static double worth(const struct tree *t, struct tree_node *n)
{
    const double age = (double)(t->clock - n->used + 1);
    if (!is_recurrent(t))
        return n->child ? INFINITY : 1 / age;
    if (!n->sequence.state)
        return INFINITY;
    const size_t saved = end_of(n) - end_of(checkpoint_within(n->parent, end_of(n)));
    const size_t kv = n->child ? 0 : ceil_div(edge_length(n), KV_PAGE) * t->model->page_bytes;
    return (double)saved / (double)(t->model->state_bytes + kv) / age;
}

static bool evict(struct tree *t, bool spare_latest)
{
    struct tree_node *victim = NULL;
    double least = INFINITY;
    for (struct tree_node *n = tree_next(&t->root); n; n = tree_next(n)) {
        double w = spare_latest && n->request == t->latest_request ? INFINITY : worth(t, n);
        if (w < least) {
            victim = n;
            least = w;
        }
    }
    if (victim && victim->child)
        forget_checkpoint(t, victim);
    else if (victim)
        remove_branch(t, victim);
    return least < INFINITY;
}

bool tree_evict(struct tree *t)
{
    return evict(t, true) || evict(t, false);
}

size_t tree_remove(struct tree *t, struct keys keys)
{
    size_t common;
    const size_t before = t->tokens;
    struct tree_node *n = descend(t, keys, &common);
    for (struct tree_node *child = keys.count ? NULL : n->child, *next; child; child = next) {
        next = child->sibling;
        remove_branch(t, child);
    }
    if (keys.count && common == keys.count) {
        n = remove_branch(t, n);
        n->unsaved |= !is_recurrent(t); /* on the disk it may have been part of what has gone */
    }
    return before - t->tokens;
}

struct tree_node *tree_insert(struct tree *t, const uint64_t *keys, const struct sequence *s,
                              const float *logits, uint64_t request)
{
    size_t common;
    if (!s->length || !sequence_can_resume(t->model, s))
        return NULL;
    struct tree_node *n = descend(t, (struct keys){keys, s->length}, &common);
    n = split(t, n, common);
    if (n && common < s->length) {
        struct tree_node *leaf = node_new(t, keys + common, s->length - common, s, s->length);
        if (leaf) {
            attach(leaf, n);
            leaf->unsaved = true;
            t->tokens += edge_length(leaf);
        }
        n = leaf;
    }
    if (!n)
        return NULL;
    if (is_recurrent(t))
        add_checkpoint(t, n, s, logits);
    if (common < s->length)
        share_pages(t, n->parent, s);
    t->latest_request = request;
    touch(t, n, request);
    while ((tree_bytes(t) > t->byte_limit || t->tokens > t->token_limit) && evict(t, true))
        continue;
    return n;
}
