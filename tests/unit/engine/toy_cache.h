/* A prompt cache over a toy model, and the part of an engine that drives it. The toy's memory is a
 * running hash of the keys, so whatever the cache gives back can be checked against the keys alone.
 * The including file defines CHECK. */
#ifndef TRIT_TESTS_TOY_CACHE_H
#define TRIT_TESTS_TOY_CACHE_H

#include <stdatomic.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "engine/cache/cache.h"
#include "engine/cache/identity.h"

enum { TOY_VOCABULARY = 4, TOY_MIN_GAIN = 16 };

/* The back end */

static struct buffer *toy_buffer_new(struct backend *b, size_t bytes)
{
    (void)b;
    return calloc(1, bytes);
}

static void toy_buffer_free(struct backend *b, struct buffer *buffer)
{
    (void)b;
    free(buffer);
}

static void toy_write(struct backend *b, struct buffer *to, size_t at, const void *from, size_t n)
{
    (void)b;
    memcpy((char *)to + at, from, n);
}

static void toy_read(struct backend *b, void *to, const struct buffer *from, size_t at, size_t n)
{
    (void)b;
    memcpy(to, (const char *)from + at, n);
}

static void toy_copy(struct backend *b, struct buffer *to, size_t to_at, const struct buffer *from,
                     size_t from_at, size_t n)
{
    toy_write(b, to, to_at, (const char *)from + from_at, n);
}

static int toy_finish(struct backend *b, struct trit_error *err)
{
    (void)b, (void)err;
    return 0;
}

/* This stands in for engine/cache/identity.c, which needs a model's files. The size of the state
 * plays the weights, and that of a page the settings. */
int identity_find(struct identity *out, const char *folder, const struct model *m,
                  const struct trit_model_options *options, struct trit_error *err)
{
    (void)folder, (void)options;
    const size_t sizes[] = {m->state_bytes, m->page_bytes};
    const int rc = digest_bytes(&out->weights, sizes, sizeof *sizes, err);
    return rc ? rc : digest_bytes(&out->owner, sizes, sizeof sizes, err);
}

/* The model */

/* The caller sets the first three members. A page has at least KV_PAGE bytes, or none. */
struct toy {
    size_t page_bytes, state_bytes;
    struct trit_model_options options;

    bool is_forged; /* A file may hold anything, so nothing is compared. */
    struct checkpoint checkpoint;
    struct backend backend;
    struct model model;
    struct cache *cache;
};

static inline void toy_close(struct toy *t)
{
    cache_close(t->cache);
    t->cache = NULL;
    CHECK(!t->model.pool.bytes);
}

/* Pages and states lie in two stages, so that every file has to join them. */
static inline struct page_size toy_split(size_t bytes)
{
    return (struct page_size){{bytes / 3, bytes - bytes / 3}};
}

/* Opens the cache, or closes it and opens it again. */
static inline void toy_start(struct toy *t)
{
    toy_close(t);
    t->checkpoint.hp.vocabulary = TOY_VOCABULARY;
    t->backend = (struct backend){.buffer_new = toy_buffer_new,
                                  .buffer_free = toy_buffer_free,
                                  .write = toy_write,
                                  .read = toy_read,
                                  .copy = toy_copy,
                                  .finish = toy_finish};
    t->model = (struct model){.checkpoint = &t->checkpoint,
                              .backend = &t->backend,
                              .pool = {.backends = {&t->backend, &t->backend}},
                              .page_size = toy_split(t->page_bytes),
                              .state_size = toy_split(t->state_bytes),
                              .page_bytes = t->page_bytes,
                              .state_bytes = t->state_bytes};
    CHECK(!cache_open(&t->cache, &t->model, &t->options, NULL, NULL, NULL));
}

static inline uint8_t toy_hash(uint8_t before, uint64_t key)
{
    return (uint8_t)(before * UINT64_C(3) + key + key / 251);
}

/* Checks what the sequence holds, runs the keys up to `end`, and returns the last hash. */
static inline uint8_t toy_run(struct toy *t, struct sequence *s, const uint64_t *keys, size_t end)
{
    struct page_pool *pool = &t->model.pool;
    uint8_t hash = 0, found;
    CHECK(end == s->length || !sequence_reserve(&t->model, s, end - s->length, NULL));
    for (size_t i = 0; i < end; i++) {
        hash = found = toy_hash(hash, keys[i]);
        if (t->page_bytes && i < s->length)
            page_read(pool, s->kv.pages[i / KV_PAGE], i % KV_PAGE, &found, 1);
        else if (t->page_bytes)
            page_write(pool, s->kv.pages[i / KV_PAGE], i % KV_PAGE, &hash, 1);
        CHECK(found == hash || t->is_forged);
        if (t->state_bytes && i + 1 == s->length)
            page_read(pool, s->state, t->state_bytes - 1, &found, 1);
        CHECK(found == hash || t->is_forged);
    }
    if (t->state_bytes && end > s->length)
        page_write(pool, s->state, t->state_bytes - 1, &hash, 1);
    s->length = end;
    return hash;
}

/* The engine */

static inline void toy_step(struct toy *t)
{
    if (cache_step(t->cache, false) > 0)
        thread_yield();
}

/* Takes what the tree and the folder have of the prompt. Returns where it leaves the tree. */
static inline size_t toy_admit(struct toy *t, struct cache_request *r, struct sequence *s,
                               float *logits)
{
    const struct cache_match m = cache_match(t->cache, r, 0);
    const size_t rest = r->keys.count - m.usable;
    CHECK(!sequence_fork(&t->model, s, m.sequence, m.usable, NULL) && !rest == !!m.logits);
    if (m.logits)
        memcpy(logits, m.logits, TOY_VOCABULARY * sizeof *logits);
    cache_begin(t->cache, r, m.usable);
    if (!rest)
        return m.common;
    CHECK(!sequence_reserve(&t->model, s, rest, NULL));
    struct cache_restore *restore =
        cache_restore_start(t->cache, r, 0, m.usable + TOY_MIN_GAIN, s, logits);
    while (restore && !cache_restore_is_over(restore))
        toy_step(t);
    if (restore && cache_restore_end(t->cache, restore))
        cache_insert(t->cache, r, s, s->length == r->keys.count ? logits : NULL);
    return m.common;
}

/* Runs a request, and then `n_reply` more of its keys. An anchor of 0 is
 * the prompt's end. Returns the tokens reused. */
static inline size_t toy_ask(struct toy *t, struct cache_request r, size_t n_reply)
{
    struct sequence s = {0};
    float logits[TOY_VOCABULARY] = {0};
    r.anchor = r.anchor ? r.anchor : r.keys.count;
    const size_t common = toy_admit(t, &r, &s, logits), reused = s.length;
    for (size_t at = reused + 1; t->state_bytes && at < r.keys.count; at++) {
        bool is_stop = at == r.anchor || (at == common && common >= reused + TOY_MIN_GAIN);
        for (size_t i = 0; i < r.n_marks; i++)
            is_stop |= at == r.marks[i];
        if (is_stop) {
            toy_run(t, &s, r.keys.at, at);
            cache_insert(t->cache, &r, &s, NULL);
        }
    }
    const float last = toy_run(t, &s, r.keys.at, r.keys.count);
    CHECK(reused < r.keys.count || logits[TOY_VOCABULARY - 1] == last || t->is_forged);
    logits[TOY_VOCABULARY - 1] = last;
    if (!t->state_bytes || r.anchor == r.keys.count)
        cache_insert(t->cache, &r, &s, logits);
    r.keys.count += n_reply;
    toy_run(t, &s, r.keys.at, r.keys.count);
    cache_insert(t->cache, &r, &s, NULL);
    sequence_free(&t->model, &s);
    return reused;
}

static inline void toy_evicted(void *user, size_t freed, const struct trit_error *failure)
{
    CHECK(!failure);
    *(size_t *)user = freed;
}

static inline size_t toy_evict(struct toy *t, struct tenant tenant, struct keys prefix)
{
    size_t freed = SIZE_MAX;
    cache_evict(t->cache, &tenant, prefix, toy_evicted, &freed);
    while (freed == SIZE_MAX)
        toy_step(t);
    return freed;
}

static inline void toy_count_call(void *user)
{
    ++*(atomic_int *)user;
}

/* Saves all that is unsaved, as a pause would, and waits until the file thread has nothing left. */
static inline void toy_save(struct toy *t)
{
    cache_save_soon(t->cache);
    while (cache_stats(t->cache).unsaved)
        toy_step(t);
    /* The end of a save may post one more job. */
    for (int round = 0; round < 2; round++) {
        atomic_int calls = 0;
        struct file_job last = {toy_count_call, toy_count_call, &calls, NULL};
        cache_post(t->cache, &last);
        while (calls < 2)
            toy_step(t);
    }
}

#endif
