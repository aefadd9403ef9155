/* Where in the cache a named model lies, whole or in part. Nothing here uses the network. */
#ifndef TRIT_HUB_LOCAL_H
#define TRIT_HUB_LOCAL_H

#include "hub/cache.h"
#include "hub/choose.h"

/* The model's files in one snapshot. Starts zeroed. */
struct copy {
    struct commit commit;
    struct hub_choice choice;
};

/* Starts zeroed. */
struct copies {
    struct cache cache;
    struct copy *items;
    size_t count;
    /* Why a snapshot offered no copy, if the reason was that the name fits several files. */
    struct trit_error ambiguity;
};

/* The commits that stand for a repository's main branch, as paths: the one in refs/main, then
 * those that trit fetched before it. Other tools' snapshots may be of any branch. */
int local_commits(const struct cache *cache, struct listing *out, struct trit_error *err);

/* Every copy, best first. With `on_disk`, a name that fits several of the repository's files
 * stands for the only one of them that is here. */
int local_copies(struct copies *out, const struct model_name *name, bool on_disk,
                 struct trit_error *err);
void local_free(struct copies *copies);

/* The first copy that is all there; NULL if none is. */
const struct copy *local_complete(const struct copies *copies);
/* What trit_model_open() takes. */
struct path local_path(const struct cache *cache, const struct copy *copy);

#endif
