#include "engine/cache/cache.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "base/system.h"
#include "engine/cache/purge.h"
#include "engine/cache/restore.h"
#include "engine/cache/retention.h"
#include "engine/cache/save_policy.h"

struct cache {
    uint64_t byte_limit;
    size_t token_limit;
    uint64_t restored_tokens;
    struct tree tree;
    struct retention retention;
    struct file_thread *thread;

    /* These are used only if the tree has a folder. */
    struct disk disk;
    struct save_policy saving;
    struct restores restores;
};

/* The default is a quarter of what the weights leave, up to 8 GiB. */
static uint64_t default_byte_limit(const struct checkpoint *c)
{
    const uint64_t quarter = (memory_limit() - c->memory_bytes) / 4, most = (uint64_t)8 << 30;
    return quarter < most ? quarter : most;
}

int cache_open(struct cache **out, struct model *m, const struct trit_model_options *options,
               void (*wake)(void *user), void *user, struct trit_error *err)
{
    struct cache *c = malloc(sizeof *c);
    if (!c)
        return fail_nomem(err);
    *c = (struct cache){
        .byte_limit = options->cache_ram ? options->cache_ram : default_byte_limit(m->checkpoint),
        .token_limit = SIZE_MAX,
        .tree = {.model = m},
        .retention = {.tree = &c->tree},
        .saving = {.disk = &c->disk, .tree = &c->tree},
        .restores = {.disk = &c->disk},
    };
    int rc = file_thread_new(&c->thread, wake, user, err);
    if (!rc && options->cache_dir)
        rc = disk_open(&c->disk, m, options, c->thread, err);
    if (rc) {
        cache_close(c);
        return rc;
    }
    c->tree.has_folder = options->cache_dir;
    *out = c;
    return 0;
}

void cache_close(struct cache *c)
{
    if (!c)
        return;
    assert(!c->restores.first);
    if (c->tree.has_folder)
        save_policy_finish(&c->saving);
    file_thread_free(c->thread);
    disk_close(&c->disk);
    tree_check(&c->tree);
    tree_clear(&c->tree);
    free(c);
}

/* A transfer has a copy of the keys, and a buffer for one step's pages or the prompt's file. */
uint64_t cache_transfer_bytes(const struct memory_plan *plan, size_t vocabulary, size_t tokens)
{
    const uint64_t keys = tokens * sizeof(uint64_t);
    const uint64_t kv = memory_plan_sequence(plan, tokens) - memory_plan_sequence(plan, 0);
    const uint64_t pages = kv < DISK_STEP_BYTES ? kv : DISK_STEP_BYTES;
    const uint64_t prompt = keys + memory_plan_sequence(plan, 1) + vocabulary * sizeof(float);
    return 2 * (keys + (pages > prompt ? pages : prompt));
}

double cache_step(struct cache *c, bool busy)
{
    const bool collected = file_thread_collect(c->thread, false);
    if (restores_step(&c->restores))
        return 0;
    const double seconds =
        c->tree.has_folder ? save_policy_step(&c->saving, busy || c->restores.first) : INFINITY;
    return collected ? 0 : seconds;
}

void cache_save_soon(struct cache *c)
{
    c->saving.is_hurried = true;
}

void cache_post(struct cache *c, struct file_job *job)
{
    file_thread_post(c->thread, job);
}

struct cache_match cache_match(struct cache *c, const struct cache_request *r, size_t must_run)
{
    const size_t count = r->keys.count;
    struct cache_match m = {0};
    struct tree_node *n = tree_find(&c->tree, &r->tenant, r->keys, &m.common);
    if (!must_run && m.common == count && tree_length(n) == count)
        m.logits = n->logits;
    m.usable = min_size(m.common, m.logits ? count : count - max_size(must_run, 1));
    if (tree_is_recurrent(&c->tree)) {
        n = tree_checkpoint(n, m.usable);
        m.usable = tree_length(n);
    }
    m.sequence = &n->sequence;
    return m;
}

size_t cache_saved(struct cache *c, const struct tenant *tenant, struct keys keys)
{
    if (!c->tree.has_folder)
        return 0;
    const struct scope scope = disk_scope(&c->disk, tenant);
    size_t length = 0;
    restore_find(&c->disk, &scope, keys, &length);
    return length;
}

uint64_t cache_version(const struct cache *c)
{
    return c->tree.version;
}

static void begin_in_folder(struct cache *c, struct cache_request *r)
{
    const struct scope scope = disk_scope(&c->disk, &r->tenant);
    size_t common = 0;
    if (r->lineage.conversation == r->lineage.request)
        index_nearest(&c->disk.index, &scope, r->keys, &common);
    if (common < r->keys.count && common > cache_saved(c, &r->tenant, r->keys))
        r->lineage.branch = common;
    save_policy_keep_marks(&c->saving, r);
}

void cache_begin(struct cache *c, struct cache_request *r, size_t reused)
{
    if (r->is_ahead)
        return;
    const bool is_new = c->tree.has_folder && !r->lineage.request;
    retention_begin(&c->retention, r, reused,
                    is_new ? save_policy_find_conversation(&c->saving, r) : 0, record_date_now());
    if (is_new)
        begin_in_folder(c, r);
    c->saving.last_busy = clock_seconds();
}

void cache_insert(struct cache *c, const struct cache_request *r, const struct sequence *s,
                  const float *logits)
{
    assert((r->lineage.request || r->is_ahead) && s->length <= r->keys.count);
    struct tree_node *n = tree_insert(&c->tree, &r->tenant, r->keys.at, s, logits);
    if (!n)
        return;
    retention_inserted(&c->retention, r, n);
    while ((cache_stats(c).bytes > c->byte_limit || c->tree.tokens > c->token_limit) &&
           (r->is_ahead ? retention_drop_spare(&c->retention, &r->lineage)
                        : retention_drop(&c->retention, n)))
        continue;
    c->saving.last_busy = clock_seconds();
}

bool cache_shrink(struct cache *c)
{
    return retention_drop(&c->retention, NULL);
}

bool cache_shrink_spare(struct cache *c)
{
    return retention_drop_spare(&c->retention, NULL);
}

void cache_reset(struct cache *c, size_t tokens)
{
    tree_check(&c->tree);
    tree_clear(&c->tree);
    c->token_limit = tokens ? tokens : SIZE_MAX;
}

void cache_evict(struct cache *c, const struct tenant *tenant, struct keys prefix,
                 void (*done)(void *user, size_t freed, const struct trit_error *failure),
                 void *user)
{
    static const uint64_t no_keys[1];
    prefix.at = prefix.count ? prefix.at : no_keys;
    save_policy_abandon(&c->saving);
    const size_t freed = tree_remove(&c->tree, tenant, prefix);
    tree_check(&c->tree);
    if (c->tree.has_folder)
        purge_start(&c->disk, tenant, prefix, freed, done, user);
    else
        done(user, freed, NULL);
}

struct cache_restore *cache_restore_start(struct cache *c, const struct cache_request *r,
                                          size_t must_run, size_t at_least, struct sequence *s,
                                          float *logits)
{
    return c->tree.has_folder ? restore_start(&c->restores, r, must_run, at_least, s, logits)
                              : NULL;
}

bool cache_restore_is_over(const struct cache_restore *restore)
{
    return restore_is_over(restore);
}

size_t cache_restore_end(struct cache *c, struct cache_restore *restore)
{
    const size_t gained = restore_end(&c->restores, restore);
    c->restored_tokens += gained;
    return gained;
}

struct cache_stats cache_stats(const struct cache *c)
{
    const struct tree *t = &c->tree;
    return (struct cache_stats){.bytes = tree_bytes(t) + c->disk.index.bytes,
                                .host_bytes = t->logit_bytes + c->disk.index.bytes,
                                .tokens = t->tokens,
                                .checkpoints = t->checkpoints,
                                .unsaved = t->n_unsaved,
                                .restored_tokens = c->restored_tokens};
}
