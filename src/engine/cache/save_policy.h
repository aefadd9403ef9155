/* Which of the tree's nodes go to the folder and when, and which files they replace. */
#ifndef TRIT_ENGINE_CACHE_SAVE_POLICY_H
#define TRIT_ENGINE_CACHE_SAVE_POLICY_H

#include "engine/cache/save.h"
#include "engine/cache/tree.h"

/* The caller sets the first two members, and the rest starts zeroed. */
struct save_policy {
    struct disk *disk;
    struct tree *tree;

    /* These are clock readings. */
    double last_busy, overdue_at, retry_at;
    bool is_hurried; /* Nothing waits until all has been saved. */
    bool is_closing;
    bool is_failing; /* A save has failed, and none has succeeded since. */

    /* A save is under way while there are keys. Once it has been abandoned it has no prompt. */
    uint64_t *keys;
    struct save save;
    struct index_node *prompt;
    struct tree_use use; /* This was the node's when the save started. */
};

/* Saves a little, if that is due. Returns the seconds until it has more to do of its own accord. */
double save_policy_step(struct save_policy *s, bool busy);
/* Gives up the save under way, and deletes what only it has written. Its node stays unsaved. */
void save_policy_abandon(struct save_policy *s);
/* Tries once to write each node that is unsaved, and waits for the file thread. */
void save_policy_finish(struct save_policy *s);

/* Returns the conversation whose anchor in the folder the request reaches, or 0. */
uint64_t save_policy_find_conversation(struct save_policy *s, const struct cache_request *r);
/* Keeps the files of the request's marks, which the tree may no longer have, from going stale. */
void save_policy_keep_marks(struct save_policy *s, const struct cache_request *r);

#endif
