/* An index of the folder's prompts, in memory. It has the shape of the files' names: under a node
 * for each scope, a node for each page of KV_PAGE keys, and a leaf for each prompt with the keys
 * that are left. So prompts share the keys that they have in common, and a page is needed exactly
 * as long as it has a child. */
#ifndef TRIT_ENGINE_CACHE_INDEX_H
#define TRIT_ENGINE_CACHE_INDEX_H

#include "engine/cache/keys.h"
#include "engine/cache/record.h"

/* Prompts share files only within a scope. */
struct scope {
    struct digest owner;
    struct tenant tenant;
};

struct index_node {
    struct index_node *parent, *child, *sibling;
    struct digest name;
    size_t length; /* This counts the keys up to the node's end. */
    bool is_prompt;

    /* The rest matter only to a prompt. */
    bool written;   /* Until its file is whole, no search finds it. */
    bool is_saving; /* A save holds on to the node, so nothing else may remove it. */
    bool has_logits;
    bool is_anchor, is_ahead, shared; /* These mean what they do in the tree. */
    uint64_t conversation, request;   /* These are 0 until a request of this process uses it. */

    uint64_t keys[]; /* A scope's node holds its struct scope here. */
};

/* It starts zeroed. */
struct index {
    struct index_node *scopes;
    uint64_t bytes;
};

void index_free(struct index *x);

/* Finds or makes the node of a prompt. */
int index_add(struct index *x, const struct scope *scope, struct keys keys, struct index_node **out,
              struct trit_error *err);
/* Removes a prompt and the pages that only it needs. If `files` is given, their records are
 * appended to it, the prompt's first. */
void index_remove(struct index *x, struct index_node *prompt, struct bytes *files);
/* Removes the prompts that start with the keys, and those that were made ahead. If there are any of
 * the former, or with `is_cached`, it also removes the shorter ones along the keys that lead to
 * nothing else and have no logits. Returns the most tokens that one prompt lost. */
size_t index_evict(struct index *x, const struct scope *scope, struct keys keys, bool is_cached,
                   struct bytes *files);

/* Returns the longest prompt that the keys start with, or NULL. */
struct index_node *index_prefix(struct index *x, const struct scope *scope, struct keys keys);
/* Returns a prompt that has the most keys in common with these, or NULL if none has any. */
struct index_node *index_nearest(struct index *x, const struct scope *scope, struct keys keys,
                                 size_t *common);
/* Steps through all prompts, from NULL to NULL. The caller may remove one once it has the next. */
struct index_node *index_next(struct index *x, struct index_node *prompt);

/* Returns the record of a prompt. If `pages` is given, it gets those of the prompt's full pages. */
struct record index_records(const struct index_node *prompt, struct record *pages);

#endif
