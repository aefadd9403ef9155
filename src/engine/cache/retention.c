#include "engine/cache/retention.h"

#include <math.h>

enum {
    MIN_PATIENCE = 16,   /* A conversation stays live for at least this many requests. */
    DATE_STEP = 1000000, /* Requests are dated this many nanoseconds apart, or more. */
};

/* Using nodes */

static enum tree_role role_at(const struct cache_request *r, size_t position)
{
    if (position == r->anchor)
        return TREE_ANCHOR;
    for (size_t i = 0; i < r->n_marks; i++)
        if (position == r->marks[i])
            return TREE_MARK;
    return TREE_PLAIN;
}

/* KV serves all that lies below it, and a checkpoint only those who resume from it. */
static void touch(struct retention *k, const struct cache_request *r, struct tree_node *n)
{
    k->clock++;
    for (; n; n = tree_is_recurrent(k->tree) ? NULL : n->parent) {
        n->use.clock = k->clock;
        n->use.request = r->lineage.request;
    }
}

/* Makes the request the node's owner. The node is unsaved even if it has a file, which needs the
 * new date. */
static void claim(struct retention *k, const struct cache_request *r, struct tree_node *n)
{
    struct tree_use *use = &n->use;
    if (use->owner.request > r->lineage.request)
        return;
    use->shared |= use->owner.request && use->owner.conversation != r->lineage.conversation;
    use->shared |= tree_length(n) == r->lineage.branch && n->sequence.state && !r->is_ahead;
    use->owner = r->lineage;
    use->role = role_at(r, tree_length(n));
    use->was_anchor |= use->role == TREE_ANCHOR;
    use->stale = false;
    n->is_ahead &= r->is_ahead;
    tree_set_unsaved(k->tree, n, true);
}

/* Following conversations */

/* Whether a request that runs through the node, and leaves the tree after `common` keys, continues
 * the node's owner. */
static bool continues(const struct cache_request *r, const struct tree_node *n, size_t common)
{
    const struct tree_use *use = &n->use;
    if (use->role != TREE_MARK)
        return use->role == TREE_ANCHOR;
    if (role_at(r, tree_length(n)) == TREE_PLAIN)
        return !use->shared;
    /* In a tool loop, a client may take back a reminder from the end of its last prompt. */
    const size_t end = use->owner.prompt_length;
    return use->was_anchor && common < end && end - common < common - tree_length(n);
}

static void make_stale(struct tree_node *n, uint64_t request)
{
    if (n->use.owner.request != request)
        return;
    n->use.role = TREE_PLAIN;
    n->use.stale = !n->use.shared;
}

/* Takes over the conversation of the request that owns `met`. That one's nodes may lie on two
 * branches, if its next turn was computed ahead. */
static void succeed(struct lineage *lineage, struct tree_node *met)
{
    const struct lineage earlier = met->use.owner;
    const uint64_t patience = 2 * (lineage->request - earlier.request);
    lineage->conversation = earlier.conversation;
    lineage->due = lineage->request + (patience > MIN_PATIENCE ? patience : MIN_PATIENCE);
    lineage->rewrites = met->use.role != TREE_ANCHOR;
    struct tree_node *tenant = met;
    while (tree_length(tenant))
        tenant = tenant->parent;
    for (struct tree_node *n = tenant; n; n = tree_next(n, tenant))
        make_stale(n, earlier.request);
}

static struct lineage new_lineage(struct retention *k, const struct cache_request *r,
                                  uint64_t conversation, int64_t now)
{
    k->requests++;
    k->date = now > k->date + DATE_STEP ? now : k->date + DATE_STEP;
    return (struct lineage){.request = k->requests,
                            .conversation = conversation ? conversation : k->requests,
                            .due = k->requests + MIN_PATIENCE,
                            .date = k->date,
                            .prompt_length = r->keys.count};
}

/* `passed` is the deepest node that the request runs through. */
static void find_predecessor(struct cache_request *r, struct tree_node *passed, size_t common)
{
    while (passed && !continues(r, passed, common))
        passed = passed->parent;
    if (passed)
        succeed(&r->lineage, passed);
}

void retention_begin(struct retention *k, struct cache_request *r, size_t reused,
                     uint64_t conversation, int64_t now)
{
    size_t common;
    struct tree_node *n = tree_find(k->tree, &r->tenant, r->keys, &common);
    if (tree_length(n) > common)
        n = n->parent;
    if (!r->lineage.request) {
        r->lineage = new_lineage(k, r, conversation, now);
        find_predecessor(r, n, common);
    }
    for (; tree_length(n); n = n->parent) {
        const bool is_mark = role_at(r, tree_length(n)) != TREE_PLAIN;
        const bool is_borrowed = tree_length(n) == reused && n->sequence.state &&
                                 n->use.owner.conversation != r->lineage.conversation;
        if (is_mark || is_borrowed)
            claim(k, r, n);
        if (is_mark && n->sequence.state)
            touch(k, r, n);
    }
    n = tree_find(k->tree, &r->tenant, (struct keys){r->keys.at, reused}, &common);
    touch(k, r, tree_is_recurrent(k->tree) ? tree_checkpoint(n, common) : n);
}

/* A dense model needs no checkpoints, but its marks still tell who continues whom. */
static void claim_mark(struct retention *k, const struct cache_request *r, struct tree_node *below,
                       size_t position)
{
    struct tree_node *n =
        position && position < tree_length(below) ? tree_split(k->tree, below, position) : NULL;
    if (n)
        claim(k, r, n);
}

/* Once a request has reached its anchor, the earlier turns need no files. The first checkpoint of a
 * path is the exception, since it is the likeliest to serve other conversations. */
static void leave_earlier_turns_unsaved(struct tree *t, const struct lineage *lineage)
{
    for (struct tree_node *n = t->unsaved, *next; n; n = next) {
        next = n->next_unsaved;
        const bool is_first =
            tree_is_recurrent(t) && !tree_length(tree_checkpoint(n->parent, SIZE_MAX));
        if (n->use.stale && n->use.owner.conversation == lineage->conversation && !is_first)
            tree_set_unsaved(t, n, false);
    }
}

/* What was only loaded belongs to no request, and has its files already. */
static void inserted_ahead(struct retention *k, const struct cache_request *r, struct tree_node *n)
{
    n->is_ahead |= !n->use.owner.request;
    if (n->use.owner.request < r->lineage.request)
        claim(k, r, n);
    k->inserter = r->lineage.request;
    touch(k, r, n);
}

void retention_inserted(struct retention *k, const struct cache_request *r, struct tree_node *n)
{
    if (r->is_ahead) {
        inserted_ahead(k, r, n);
        return;
    }
    k->inserter = r->lineage.request;
    n->ended |= tree_length(n) >= r->lineage.prompt_length;
    claim(k, r, n);
    tree_set_unsaved(k->tree, n, true);
    if (!tree_is_recurrent(k->tree)) {
        for (size_t i = 0; i < r->n_marks; i++)
            claim_mark(k, r, n, r->marks[i]);
        claim_mark(k, r, n, r->anchor);
    }
    touch(k, r, n);
    if (n->unsaved && tree_length(n) >= r->anchor)
        leave_earlier_turns_unsaved(k->tree, &r->lineage);
}

/* Dropping */

/* Whether a live conversation is expected to resume from this checkpoint. */
static bool is_awaited(const struct retention *k, const struct tree_node *n)
{
    const struct tree_use *use = &n->use;
    return n->sequence.state && use->owner.due >= k->requests &&
           (use->role == TREE_ANCHOR || use->shared ||
            (use->role == TREE_MARK && use->owner.rewrites));
}

/* The tokens that a node saves for each byte, over its age; in a dense model that is plain LRU.
 * Recency alone would drop a path's early checkpoints first, and those are the shared ones. */
static double worth(const struct retention *k, const struct tree_node *n)
{
    const struct model *m = k->tree->model;
    const double age = (double)(k->clock - n->use.clock + 1);
    if (!m->state_bytes)
        return 1 / age;
    const size_t length = tree_length(n), own = length - tree_length(n->parent);
    const size_t saved = length - tree_length(tree_checkpoint(n->parent, length));
    const size_t kv = n->child ? 0 : ceil_div(own, KV_PAGE) * m->page_bytes;
    return (double)saved / (double)(m->state_bytes + kv) / age;
}

/* Whether the node is of a live conversation's latest turn. */
static bool is_current(const struct retention *k, const struct tree_node *n)
{
    return !n->use.stale && n->use.owner.due > k->requests;
}

/* In a dense model a live conversation goes on from its leaf. */
static bool is_needed(const struct retention *k, const struct tree_node *n)
{
    return tree_is_recurrent(k->tree) ? is_awaited(k, n) : is_current(k, n);
}

/* A dense leaf is also used by a request that takes only the start of its edge. */
static bool is_of_latest_request(const struct retention *k, const struct tree_node *n)
{
    return (tree_is_recurrent(k->tree) ? n->use.request : n->use.owner.request) == k->inserter;
}

/* The checkpoints that are awaited go last, and before them the others that a live conversation has
 * just asked for or ended at. Of each kind, the latest request's go last. */
static int rank_of(const struct retention *k, const struct tree_node *n)
{
    const bool is_wanted =
        n->sequence.state && is_current(k, n) && (n->ended || n->use.role == TREE_MARK);
    return 2 * (is_awaited(k, n) ? 2 : is_wanted) + is_of_latest_request(k, n);
}

/* Which nodes a drop must leave alone. */
struct protection {
    const struct tree_node *node;
    bool needed;         /* Those that live conversations need stay, */
    uint64_t but_own;    /* unless this request owns them. */
    bool latest_request; /* Its nodes all stay once no other request has any. */
};

static bool is_protected(const struct retention *k, const struct protection *p,
                         const struct tree_node *n)
{
    const bool is_own = p->but_own && n->use.owner.request == p->but_own;
    return n == p->node || (p->needed && !is_own && is_needed(k, n));
}

/* Nodes go by rank, and then by worth. */
static bool drop_least(struct retention *k, struct protection p)
{
    struct tree *t = k->tree;
    struct tree_node *victim = NULL;
    int lowest = 0;
    double least = INFINITY;
    bool any_other = false;
    for (struct tree_node *n = &t->root; (n = tree_next(n, &t->root));) {
        if (tree_is_recurrent(t) ? !n->sequence.state : n->child != NULL)
            continue;
        const int rank = rank_of(k, n);
        const double w = worth(k, n);
        any_other |= !is_of_latest_request(k, n);
        if (!is_protected(k, &p, n) &&
            (!victim || rank < lowest || (rank == lowest && w < least))) {
            victim = n;
            lowest = rank;
            least = w;
        }
    }
    if (!victim || (p.latest_request && !any_other))
        return false;
    tree_drop(t, victim);
    return true;
}

bool retention_drop(struct retention *k, const struct tree_node *inserted)
{
    return drop_least(k, (struct protection){.node = inserted, .latest_request = inserted});
}

bool retention_drop_spare(struct retention *k, const struct lineage *origin)
{
    return drop_least(k, (struct protection){.needed = true,
                                             .but_own = origin ? origin->request : 0,
                                             .latest_request = origin});
}
