#include "engine/cache/tree.h"

#include <assert.h>
#include <stdlib.h>

static size_t edge_length(const struct tree_node *n)
{
    return tree_length(n) - tree_length(n->parent);
}

static size_t logit_bytes(const struct tree *t)
{
    return t->model->checkpoint->hp.vocabulary * sizeof(float);
}

static bool can_be_saved(const struct tree *t, const struct tree_node *n)
{
    return tree_length(n) && (tree_is_recurrent(t) ? n->sequence.state != NULL : !n->child);
}

uint64_t tree_bytes(const struct tree *t)
{
    return t->model->pool.cached + t->logit_bytes;
}

static void check_node(const struct tree *t, const struct tree_node *n)
{
    const struct sequence *s = &n->sequence;
    assert(n->parent == &t->root ? !s->length && n->child : s->length > tree_length(n->parent));
    assert(!s->length || !n->sibling || n->edge[0] != n->sibling->edge[0]);
    assert(n->child || sequence_can_resume(t->model, s));
    assert(!n->logits || s->state);
    assert(!n->unsaved || can_be_saved(t, n));
    assert(s->kv.count == ceil_div(s->length, KV_PAGE));
    for (size_t i = 0; i < s->kv.count; i++) {
        const struct page *page = s->kv.pages[i];
        assert(!page || (page->marks && page->marks <= page->holders));
    }
}

void tree_check(struct tree *t)
{
    size_t tokens = 0, checkpoints = 0, with_logits = 0, unsaved = 0;
    for (struct tree_node *n = &t->root; (n = tree_next(n, &t->root));) {
        check_node(t, n);
        tokens += edge_length(n);
        checkpoints += n->sequence.state != NULL;
        with_logits += n->logits != NULL;
        unsaved += n->unsaved;
    }
    assert(tokens == t->tokens && checkpoints == t->checkpoints && unsaved == t->n_unsaved);
    assert(with_logits * logit_bytes(t) == t->logit_bytes);
    assert(t->model->pool.cached <= t->model->pool.bytes && (tokens || !t->model->pool.cached));
}

/* Finding */

struct tree_node *tree_find(struct tree *t, const struct tenant *tenant, struct keys keys,
                            size_t *common)
{
    struct tree_node *n = t->root.child;
    while (n && memcmp(n->edge, tenant, sizeof *tenant) != 0)
        n = n->sibling;
    for (*common = 0; n && *common == tree_length(n) && *common < keys.count;) {
        struct tree_node *child = n->child;
        while (child && child->edge[0] != keys.at[*common])
            child = child->sibling;
        if (!child)
            break;
        n = child;
        *common += keys_common((struct keys){n->edge, edge_length(n)},
                               (struct keys){keys.at + *common, keys.count - *common});
    }
    return n ? n : &t->root;
}

struct tree_node *tree_checkpoint(struct tree_node *n, size_t length)
{
    while (tree_length(n) && (!n->sequence.state || tree_length(n) > length))
        n = n->parent;
    return n;
}

struct tree_node *tree_next(struct tree_node *n, const struct tree_node *top)
{
    if (n->child)
        return n->child;
    while (n != top && !n->sibling)
        n = n->parent;
    return n == top ? NULL : n->sibling;
}

void tree_path(const struct tree_node *n, struct tenant *tenant, uint64_t *keys)
{
    for (; tree_length(n); n = n->parent)
        memcpy(keys + tree_length(n->parent), n->edge, edge_length(n) * sizeof *keys);
    memcpy(tenant, n->edge, sizeof *tenant);
}

/* Nodes */

void tree_set_unsaved(struct tree *t, struct tree_node *n, bool unsaved)
{
    unsaved &= t->has_folder && can_be_saved(t, n);
    if (unsaved == n->unsaved)
        return;
    n->unsaved = unsaved;
    t->n_unsaved += unsaved ? 1 : SIZE_MAX;
    if (unsaved) {
        n->next_unsaved = t->unsaved;
        n->unsaved_link = &t->unsaved;
    }
    *n->unsaved_link = unsaved ? n : n->next_unsaved;
    if (n->next_unsaved)
        n->next_unsaved->unsaved_link = unsaved ? &n->next_unsaved : n->unsaved_link;
}

/* A node's share of the totals is taken out before it changes, and entered after. */
static void account(struct tree *t, const struct tree_node *n, bool enter)
{
    const uint64_t sign = enter ? 1 : UINT64_MAX;
    sequence_mark(t->model, &n->sequence, enter);
    t->checkpoints += n->sequence.state ? sign : 0;
    t->logit_bytes += n->logits ? sign * logit_bytes(t) : 0;
    t->version++;
}

static void stop_saving(struct tree *t, struct tree_node *n)
{
    tree_set_unsaved(t, n, false);
    if (t->saving == n)
        t->saving = NULL;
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

static struct tree_node *node_new(struct tree *t, struct tree_node *parent, struct span edge,
                                  const struct sequence *s, size_t length)
{
    struct tree_node *n = calloc(1, sizeof *n);
    uint64_t *copy = malloc(edge.size);
    if (!n || !copy || sequence_fork(t->model, &n->sequence, s, length, NULL)) {
        free(n);
        free(copy);
        return NULL;
    }
    n->edge = memcpy(copy, edge.data, edge.size);
    account(t, n, true);
    attach(n, parent);
    return n;
}

static void node_free(struct tree *t, struct tree_node *n)
{
    stop_saving(t, n);
    detach(n);
    account(t, n, false);
    sequence_free(t->model, &n->sequence);
    free(n->logits);
    free(n->edge);
    free(n);
}

static struct span edge_of(const uint64_t *keys, size_t count)
{
    return (struct span){(const char *)keys, count * sizeof *keys};
}

/* Removing */

/* Returns the parent. */
static struct tree_node *remove_leaf(struct tree *t, struct tree_node *n)
{
    struct tree_node *parent = n->parent;
    assert(!n->child);
    t->tokens -= edge_length(n);
    node_free(t, n);
    return parent;
}

/* Returns the parent. */
static struct tree_node *remove_branch(struct tree *t, struct tree_node *n)
{
    struct tree_node *const above = n->parent;
    while (n != above) {
        while (n->child)
            n = n->child;
        n = remove_leaf(t, n);
    }
    return above;
}

/* Removes `n` and those above it while they are leaves that cannot be resumed from, or with
 * `to_an_end` at which nothing ended. Returns the first that stays. */
static struct tree_node *prune(struct tree *t, struct tree_node *n, bool to_an_end)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): no node is its own ancestor. */
    while (n->parent && !n->child && (!can_be_saved(t, n) || (to_an_end && !n->ended)))
        n = remove_leaf(t, n);
    return n;
}

/* Joins a node without a state to its only child, which keeps a long conversation's path short. */
static void merge(struct tree *t, struct tree_node *n)
{
    struct tree_node *child = n->child;
    if (!n->parent || !child || child->sibling || sequence_can_resume(t->model, &n->sequence))
        return;
    const size_t upper = edge_length(n), lower = edge_length(child);
    uint64_t *edge = realloc(child->edge, (upper + lower) * sizeof *edge);
    if (!edge)
        return;
    memmove(edge + upper, edge, lower * sizeof *edge);
    child->edge = memcpy(edge, n->edge, upper * sizeof *edge);
    attach(child, n->parent);
    node_free(t, n);
}

static void forget_checkpoint(struct tree *t, struct tree_node *n)
{
    stop_saving(t, n);
    account(t, n, false);
    page_drop(&t->model->pool, &n->sequence.state);
    sequence_draft_restart(t->model, &n->sequence, tree_length(n));
    free(n->logits);
    n->logits = NULL;
    account(t, n, true);
}

void tree_drop(struct tree *t, struct tree_node *n)
{
    const bool stood_for_parent = n->unsaved && !tree_is_recurrent(t);
    assert(can_be_saved(t, n));
    if (n->child)
        forget_checkpoint(t, n);
    else
        n = prune(t, remove_leaf(t, n), false);
    if (stood_for_parent)
        tree_set_unsaved(t, n, true);
    merge(t, n);
}

static struct tree_node *find_leaf_ahead(struct tree *t, const struct tenant *tenant)
{
    size_t common;
    struct tree_node *const top = tree_find(t, tenant, (struct keys){0}, &common), *n = top;
    while (top->parent && (n = tree_next(n, top)))
        if (n->is_ahead && !n->child)
            return n;
    return NULL;
}

size_t tree_remove(struct tree *t, const struct tenant *tenant, struct keys keys)
{
    size_t common;
    const size_t before = t->tokens;
    struct tree_node *n;
    while ((n = find_leaf_ahead(t, tenant)))
        tree_drop(t, n);
    n = tree_find(t, tenant, keys, &common);
    if (n->parent && common == keys.count)
        n = remove_branch(t, n);
    if (n->parent && tree_length(n) <= common)
        n = prune(t, n, true);
    /* In the folder, what stays may have been a part of what goes. */
    for (struct tree_node *p = n; p && t->tokens < before; p = p->parent)
        if (!p->use.stale || !p->child)
            tree_set_unsaved(t, p, true);
    merge(t, n);
    return before - t->tokens;
}

void tree_clear(struct tree *t)
{
    for (struct tree_node *n = t->root.child, *next; n; n = next) {
        next = n->sibling;
        remove_branch(t, n);
    }
    assert(!t->tokens && !t->checkpoints && !t->n_unsaved && !tree_bytes(t));
}

/* Inserting */

struct tree_node *tree_split(struct tree *t, struct tree_node *n, size_t length)
{
    assert(length <= tree_length(n));
    while (tree_length(n) && tree_length(n->parent) >= length)
        n = n->parent;
    if (length == tree_length(n))
        return n;
    const size_t count = length - tree_length(n->parent);
    struct tree_node *upper = node_new(t, n->parent, edge_of(n->edge, count), &n->sequence, length);
    if (!upper)
        return NULL;
    upper->use = (struct tree_use){.clock = n->use.clock, .owner = n->use.owner};
    upper->is_ahead = n->is_ahead;
    memmove(n->edge, n->edge + count, (tree_length(n) - length) * sizeof *n->edge);
    detach(n);
    attach(n, upper);
    return upper;
}

/* The path's own copies of a page that was continued, or computed again, have the same bits as the
 * sequence's, which take their place. */
static void share_pages(struct tree *t, struct tree_node *n, const struct sequence *s)
{
    for (; tree_length(n); n = n->parent) {
        const size_t last = n->sequence.kv.count - 1;
        if (n->sequence.kv.pages[last] == s->kv.pages[last])
            continue;
        account(t, n, false);
        table_share(&t->model->pool, &n->sequence.kv, &s->kv, tree_length(n));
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
    }
    if (logits && n->sequence.state && !n->logits && (n->logits = malloc(logit_bytes(t))))
        memcpy(n->logits, logits, logit_bytes(t));
    account(t, n, true);
}

static struct tree_node *add_leaf(struct tree *t, struct tree_node *parent, const uint64_t *keys,
                                  const struct sequence *s)
{
    const size_t from = tree_length(parent);
    struct tree_node *leaf =
        node_new(t, parent, edge_of(keys + from, s->length - from), s, s->length);
    if (!leaf) {
        prune(t, parent, false);
        return NULL;
    }
    t->tokens += edge_length(leaf);
    if (!can_be_saved(t, parent))
        tree_set_unsaved(t, parent, false);
    share_pages(t, parent, s);
    return leaf;
}

struct tree_node *tree_insert(struct tree *t, const struct tenant *tenant, const uint64_t *keys,
                              const struct sequence *s, const float *logits)
{
    size_t common;
    if (!s->length || !sequence_can_resume(t->model, s))
        return NULL;
    struct tree_node *n = tree_find(t, tenant, (struct keys){keys, s->length}, &common);
    if (n == &t->root)
        n = node_new(t, n, (struct span){(const char *)tenant, sizeof *tenant}, &n->sequence, 0);
    else
        n = tree_split(t, n, common);
    if (n && common < s->length)
        n = add_leaf(t, n, keys, s);
    if (n && tree_is_recurrent(t))
        add_checkpoint(t, n, s, logits);
    if (n)
        check_node(t, n);
    return n;
}
