/* The prompt cache of one model: a prefix tree in memory, and optionally a folder behind it.
 *
 * One thread at a time calls these functions, the one that owns the model's back ends and pages.
 * Only cache_open and cache_close wait for a file. Trouble with a file is logged, and costs only
 * its reuse. docs/caching.md has the policies and the format.
 */
#ifndef TRIT_ENGINE_CACHE_CACHE_H
#define TRIT_ENGINE_CACHE_CACHE_H

#include "engine/cache/file_thread.h"
#include "engine/cache/keys.h"
#include "model/sequence.h"

struct cache;

/* It reads cache_ram, cache_dir, cache_disk, the log and the settings that change the bits from
 * the options. The file thread calls `wake` when cache_step has something new to do. */
int cache_open(struct cache **out, struct model *m, const struct trit_model_options *options,
               void (*wake)(void *user), void *user, struct trit_error *err);
/* Writes what is unsaved, and finishes every job and eviction. Every restore must have been ended.
 * NULL is ignored. */
void cache_close(struct cache *c);

/* Returns the most host memory that a cache with a folder takes for its transfers, which are one
 * save and one restore at a time, if no sequence has more than `tokens`. */
uint64_t cache_transfer_bytes(const struct memory_plan *plan, size_t vocabulary, size_t tokens);

/* Takes what the file thread has finished, moves a bounded number of bytes to or from the back
 * end, and starts saving when that is due. `busy` says whether the engine has passes to run.
 * Returns the seconds after which it wants another call even if nothing wakes the caller: 0 for at
 * once, and INFINITY for never. */
double cache_step(struct cache *c, bool busy);
/* Has all that is unsaved now written without waiting. */
void cache_save_soon(struct cache *c);
/* Runs other slow file work on the file thread. Its `done` is called from cache_step. */
void cache_post(struct cache *c, struct file_job *job);

/* Using the tree */

struct cache_match {
    size_t common; /* The tree has this many of the keys, */
    size_t usable; /* and this many need not be run. */
    /* These two last until the version changes. The caller forks `usable` tokens of the sequence.
     * The logits follow the last key if all keys are usable, and are NULL otherwise. */
    const struct sequence *sequence;
    const float *logits;
};

/* The last `must_run` keys are not usable. With none, a match of all keys comes with logits. */
struct cache_match cache_match(struct cache *c, const struct cache_request *r, size_t must_run);
/* Returns how many of the keys a restore could supply, if more of them followed. */
size_t cache_saved(struct cache *c, const struct tenant *tenant, struct keys keys);
/* Returns a number that changes whenever the result of a match may have. */
uint64_t cache_version(const struct cache *c);

/* Notes that the request starts to run, from `reused` tokens of the tree. It fills the lineage on
 * the first call, and must come before the request's restores and insertions. */
void cache_begin(struct cache *c, struct cache_request *r, size_t reused);
/* Enters a sequence of the request's first keys, with the logits that follow it or NULL, and then
 * shrinks the tree to its budget. If memory is short it enters nothing. */
void cache_insert(struct cache *c, const struct cache_request *r, const struct sequence *s,
                  const float *logits);

/* Drops the leaf or checkpoint that is worth least. Returns false if the tree is empty. */
bool cache_shrink(struct cache *c);
/* Does that among those which no live conversation needs. Returns false if there is none. */
bool cache_shrink_spare(struct cache *c);
/* Empties the tree, which from now on holds at most `tokens`, or any number if that is 0. */
void cache_reset(struct cache *c, size_t tokens);

/* Drops the tenant's prompts that start with the prefix, and all that only they use; no keys drop
 * all of the tenant's. They can no longer be matched or restored when it returns. Once their files
 * have gone too, `done` gets the tokens dropped and a failure or NULL, from this call or from
 * cache_step. The caller sees to it that no running request enters the prefix again. */
void cache_evict(struct cache *c, const struct tenant *tenant, struct keys prefix,
                 void (*done)(void *user, size_t freed, const struct trit_error *failure),
                 void *user);

/* Restoring from the folder */

struct cache_restore;

/* Starts to lengthen `s`, a sequence of the request's first keys, if the folder can bring it to
 * `at_least` tokens; otherwise it returns NULL. The sequence's pages and state must be reserved for
 * all the keys. `must_run` is as for a match, and `logits` gets those of a match of all keys. The
 * caller leaves both alone, and in place, until it ends the restore. */
struct cache_restore *cache_restore_start(struct cache *c, const struct cache_request *r,
                                          size_t must_run, size_t at_least, struct sequence *s,
                                          float *logits);
/* Whether the restore is over, which only cache_step brings about. */
bool cache_restore_is_over(const struct cache_restore *restore);
/* Frees the restore, and cancels it if it is not over. Returns the tokens that the sequence has
 * gained, which the caller then inserts. With none, the sequence is as good as it was. */
size_t cache_restore_end(struct cache *c, struct cache_restore *restore);

/* Counters, which cost no walk of the tree */

struct cache_stats {
    uint64_t bytes;      /* This is all that the cache holds, with `host_bytes`. */
    uint64_t host_bytes; /* This part is in no page pool: logits, and the folder's index. */
    size_t tokens, checkpoints;
    size_t unsaved;           /* These prompts are yet to be written to the folder. */
    uint64_t restored_tokens; /* These have been read from it so far. */
};

struct cache_stats cache_stats(const struct cache *c);

#endif
