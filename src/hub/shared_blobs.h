/* huggingface_hub may keep a file once for all repositories, at the root of the cache:
 *
 *   blobs/XX/HASH        the bytes, to which a repository's blob is then a link
 *   blobs/XX/HASH.refs   the paths of those links from the root, one on each line
 *   blobs/XX/HASH.lock   held by whoever adds a link or removes the bytes
 *
 * trit reads such files through their links, and never adds one. */
#ifndef TRIT_HUB_SHARED_BLOBS_H
#define TRIT_HUB_SHARED_BLOBS_H

#include "hub/cache.h"

/* Call after removing a blob that was a link to `hash`. Removes the bytes if it is certain that no
 * other link leads to them, and returns how many that freed. */
uint64_t shared_blob_release(const struct cache *cache, const char *hash);

#endif
