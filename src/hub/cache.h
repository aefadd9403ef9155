/* One repository's part of the cache that Hugging Face's tools share:
 *
 *   models--OWNER--NAME/blobs/DIGEST            a checked file; DIGEST.incomplete until then
 *   models--OWNER--NAME/snapshots/COMMIT/PATH   a link to the blob, or the file itself
 *   models--OWNER--NAME/refs/main               a commit
 *   models--OWNER--NAME/trit/COMMIT.json        trit's own: the listing of that commit
 *   .locks/models--OWNER--NAME/DIGEST.lock      held by whoever writes or removes the blob
 *   CACHEDIR.TAG                                tells backup programs to skip the cache
 *
 * The saved listing lets a name choose the same files with the network as without, and tells a
 * complete folder from an interrupted one. */
#ifndef TRIT_HUB_CACHE_H
#define TRIT_HUB_CACHE_H

#include "hub/listing.h"
#include "hub/name.h"

enum { CACHE_ROOT_LIMIT = 2048 };

/* Passed by value. The limits on its parts leave room for every path of the cache. */
struct path {
    char text[CACHE_ROOT_LIMIT + 2 * REPO_PATH_LIMIT];
};

struct commit {
    char id[SHA1_DIGITS + 1];
};

struct cache {
    char root[CACHE_ROOT_LIMIT];
    char folder[REPO_LIMIT + sizeof "models---"];
};

/* Names ignore case, so a folder of another spelling is taken if there is none of this one. */
int cache_init(struct cache *cache, const char *repo, struct trit_error *err);
/* Lists the other folders whose names differ from this one's only in case. */
int cache_other_spellings(const struct cache *cache, struct listing *out, struct trit_error *err);
/* A path below the repository's folder. */
struct path cache_path(const struct cache *cache, const char *format, ...) PRINTF_LIKE(2, 3);

/* Where in the cache a path lies. */
struct cache_place {
    char repo[REPO_LIMIT];
    struct commit commit;
    const char *file; /* This is the rest of the path, or "" for the snapshot itself. */
};

/* False unless the path goes through models--OWNER--NAME/snapshots/COMMIT. */
bool cache_place_of(struct cache_place *out, const char *path);

/* Reading */

/* The names in a folder, sorted, as the paths of a listing; none if it does not exist. */
int cache_read_folder(const char *folder, struct listing *out, struct trit_error *err);
/* False if refs/main names no commit. */
bool cache_read_main(const struct cache *cache, struct commit *out);
/* The files that a snapshot holds, with the digests of those that are links. */
int cache_scan(const struct cache *cache, const char *commit, struct listing *out,
               struct trit_error *err);
/* Does the same for any folder. */
int cache_scan_folder(const char *folder, struct listing *out, struct trit_error *err);
/* The commit's saved listing, or else what cache_scan() finds. */
int cache_read_listing(const struct cache *cache, const char *commit, struct listing *out,
                       struct trit_error *err);
/* The blob that `path` links to; "" if it is no such link. */
struct blob_name cache_linked_digest(const char *path);
/* Tells whether any snapshot links to the blob. */
int cache_blob_is_linked(const struct cache *cache, const char *digest, bool *linked,
                         struct trit_error *err);
/* Whether the snapshot has this file, with its size and no other digest. */
bool cache_holds(const struct cache *cache, const char *commit, const struct repo_file *file);
/* How many of the file's bytes have arrived. */
uint64_t cache_bytes(const struct cache *cache, const char *commit, const struct repo_file *file);
uint64_t cache_total_bytes(const struct cache *cache, const char *commit,
                           const struct listing *files);

/* Writing. A file appears under its name whole or not at all. */

int cache_make_parents(const char *path, struct trit_error *err);
/* Marks the cache for backup programs to skip, if it can. */
void cache_tag(const struct cache *cache);
/* Sets *fd to OS_NO_FILE if another process has the lock. Closing *fd releases it. */
int cache_try_lock(const struct cache *cache, const char *digest, int *fd, struct trit_error *err);
/* Puts a finished blob into a snapshot. The caller holds its lock. */
int cache_link(const struct cache *cache, const char *commit, const struct repo_file *file,
               struct trit_error *err);
int cache_write_main(const struct cache *cache, const char *commit, struct trit_error *err);
int cache_write_listing(const struct cache *cache, const char *commit,
                        const struct listing *listing, struct trit_error *err);
/* Gives the error for a failed write to `path`, or 0 if `cause` is 0. */
int cache_check_write(int cause, const char *path, struct trit_error *err);

#endif
