#include "engine/cache/index.h"

#include <assert.h>
#include <stdlib.h>

#include "compute/backend.h"

static struct keys own_keys(const struct index_node *n)
{
    return (struct keys){n->keys, n->length - n->parent->length};
}

/* Returns the keys past a node's end, as far as one child can hold them. */
static struct keys keys_after(const struct index_node *n, struct keys keys)
{
    return (struct keys){keys.at + n->length, min_size(KV_PAGE, keys.count - n->length)};
}

static size_t node_bytes(const struct index_node *n)
{
    return sizeof *n + (n->parent ? own_keys(n).count * sizeof *n->keys : sizeof(struct scope));
}

static struct digest owner_of(const struct index_node *n)
{
    struct scope scope;
    while (n->parent)
        n = n->parent;
    memcpy(&scope, n->keys, sizeof scope);
    return scope.owner;
}

struct record index_records(const struct index_node *prompt, struct record *pages)
{
    const struct digest owner = owner_of(prompt);
    for (const struct index_node *n = prompt->parent; pages && n->parent; n = n->parent)
        pages[n->length / KV_PAGE - 1] = (struct record){RECORD_PAGE, owner, n->name};
    return (struct record){RECORD_PROMPT, owner, prompt->name};
}

/* Finding */

static struct index_node *find_scope(struct index *x, const struct scope *scope)
{
    struct index_node *n = x->scopes;
    while (n && memcmp(n->keys, scope, sizeof *scope) != 0)
        n = n->sibling;
    return n;
}

static struct index_node *find_child(struct index_node *n, struct keys keys)
{
    struct index_node *child = n->child;
    while (child && (own_keys(child).count != keys.count ||
                     keys_common(own_keys(child), keys) != keys.count))
        child = child->sibling;
    return child;
}

/* Returns the last full page of the keys that the index has, or else their scope, or else NULL. */
static struct index_node *find_page(struct index *x, const struct scope *scope, struct keys keys)
{
    struct index_node *n = find_scope(x, scope), *page;
    while (n && keys.count - n->length >= KV_PAGE && (page = find_child(n, keys_after(n, keys))))
        n = page;
    return n;
}

static struct index_node *first_below(struct index_node *n)
{
    while (n && n->child)
        n = n->child;
    return n;
}

/* Returns the prompt that follows another below `top`, or NULL. */
static struct index_node *next_below(struct index_node *n, const struct index_node *top)
{
    while (n != top && !n->sibling)
        n = n->parent;
    return n == top ? NULL : first_below(n->sibling);
}

static struct index_node *written_below(struct index_node *top)
{
    struct index_node *n = first_below(top);
    while (n && !n->written)
        n = next_below(n, top);
    return n;
}

struct index_node *index_next(struct index *x, struct index_node *prompt)
{
    return prompt ? next_below(prompt, NULL) : first_below(x->scopes);
}

struct index_node *index_prefix(struct index *x, const struct scope *scope, struct keys keys)
{
    struct index_node *best = NULL;
    for (struct index_node *n = find_page(x, scope, keys); n && !best; n = n->parent)
        for (struct index_node *p = n->child; p; p = p->sibling)
            if (p->written && (!best || p->length > best->length) &&
                keys_common(own_keys(p), keys_after(n, keys)) == own_keys(p).count)
                best = p;
    return best;
}

struct index_node *index_nearest(struct index *x, const struct scope *scope, struct keys keys,
                                 size_t *common)
{
    struct index_node *best = NULL;
    *common = 0;
    for (struct index_node *n = find_page(x, scope, keys); n && !best; n = n->parent) {
        for (struct index_node *child = n->child; child; child = child->sibling) {
            const size_t shared = n->length + keys_common(own_keys(child), keys_after(n, keys));
            struct index_node *prompt = shared > *common ? written_below(child) : NULL;
            if (prompt) {
                best = prompt;
                *common = shared;
            }
        }
    }
    return best;
}

/* Removing */

/* Removes `n` and those above it for as long as they have no children. */
static void prune(struct index *x, struct index_node *n, struct bytes *files)
{
    struct record r = {.owner = owner_of(n)};
    while (n && !n->child) {
        struct index_node *parent = n->parent, **link = parent ? &parent->child : &x->scopes;
        r.kind = n->is_prompt ? RECORD_PROMPT : RECORD_PAGE;
        r.name = n->name;
        if (files && parent)
            bytes_append(files, &r, sizeof r);
        while (*link != n)
            link = &(*link)->sibling;
        *link = n->sibling;
        x->bytes -= node_bytes(n);
        free(n);
        n = parent;
    }
}

void index_remove(struct index *x, struct index_node *prompt, struct bytes *files)
{
    assert(prompt->is_prompt && !prompt->is_saving);
    prune(x, prompt, files);
}

void index_free(struct index *x)
{
    while (x->scopes)
        index_remove(x, first_below(x->scopes), NULL);
    assert(!x->bytes);
}

/* Returns a prompt other than `except` that starts with the keys, or NULL. */
static struct index_node *find_extension(struct index *x, const struct scope *scope,
                                         struct keys keys, const struct index_node *except)
{
    struct index_node *n = find_page(x, scope, keys);
    if (!n || keys.count - n->length >= KV_PAGE)
        return NULL;
    const struct keys rest = keys_after(n, keys);
    for (struct index_node *child = n->child; child; child = child->sibling)
        if (child != except && keys_common(own_keys(child), rest) == rest.count)
            return first_below(child);
    return NULL;
}

static struct index_node *find_ahead(struct index *x, const struct scope *scope)
{
    struct index_node *top = find_scope(x, scope), *p = first_below(top);
    while (p && !p->is_ahead)
        p = next_below(p, top);
    return p;
}

size_t index_evict(struct index *x, const struct scope *scope, struct keys keys, bool is_cached,
                   struct bytes *files)
{
    size_t longest = 0, kept;
    struct index_node *p;
    while ((p = find_extension(x, scope, keys, NULL))) {
        longest = max_size(longest, p->written ? p->length : 0);
        index_remove(x, p, files);
    }
    while ((p = find_ahead(x, scope)))
        index_remove(x, p, files);
    while ((longest || is_cached) && (p = index_prefix(x, scope, keys)) && !p->has_logits &&
           !find_extension(x, scope, (struct keys){keys.at, p->length}, p))
        index_remove(x, p, files);
    index_nearest(x, scope, keys, &kept);
    return longest ? longest - kept : 0;
}

/* Adding */

/* A node's name is the digest of the name before it and its content. */
static struct index_node *node_new(struct index *x, struct index_node *parent, const void *content,
                                   size_t size)
{
    struct index_node **link = parent ? &parent->child : &x->scopes;
    struct digest name;
    struct hasher h = {0};
    if (parent)
        hasher_add(&h, &parent->name, sizeof parent->name);
    hasher_add(&h, content, size);
    struct index_node *n = hasher_finish(&h, &name, NULL) ? NULL : malloc(sizeof *n + size);
    if (!n)
        return NULL;
    const size_t count = size / sizeof *n->keys;
    *n = (struct index_node){.parent = parent,
                             .sibling = *link,
                             .name = name,
                             .length = parent ? parent->length + count : 0,
                             .is_prompt = parent && count < KV_PAGE};
    memcpy(n->keys, content, size);
    x->bytes += node_bytes(n);
    return *link = n;
}

int index_add(struct index *x, const struct scope *scope, struct keys keys, struct index_node **out,
              struct trit_error *err)
{
    struct index_node *n = find_page(x, scope, keys);
    if (!n && !(n = node_new(x, NULL, scope, sizeof *scope)))
        return fail_nomem(err);
    if (!n->parent && tenant_is_empty(&scope->tenant))
        n->name = scope->owner;
    while (!n->is_prompt) {
        const struct keys next = keys_after(n, keys);
        struct index_node *child = find_child(n, next);
        if (!child && !(child = node_new(x, n, next.at, next.count * sizeof *next.at))) {
            prune(x, n, NULL);
            return fail_nomem(err);
        }
        n = child;
    }
    *out = n;
    return 0;
}
