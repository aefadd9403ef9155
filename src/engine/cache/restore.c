/* The file thread reads and checks a few pages, and the cache's thread uploads them. The prompt's
 * own file comes last, so the sequence's state changes only when nothing can fail any more.
 * Restores run one at a time, in their order, so that only one of them holds a buffer. */
#include "engine/cache/restore.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "engine/cache/prompt_file.h"

/* An attempt on the files of one prompt. */
struct attempt {
    size_t length; /* The sequence will have this many tokens. */
    struct record prompt, *pages;
    struct prompt_layout layout;
    bool needs_prompt;
    size_t page, end; /* The page files from `page` to `end` are yet to be uploaded, */
    size_t n_read;    /* and this many of them are in the buffer. With none, the prompt's is. */
    size_t state_done;
    char *buffer;
    int rc;
    struct trit_error error;
};

struct cache_restore {
    struct file_job job;
    struct disk *disk;
    struct cache_restore *next;
    enum { QUEUED, READING, UPLOADING, OVER } stage;

    struct scope scope;
    struct keys keys;
    size_t must_run, at_least, before;
    struct sequence *sequence; /* This is NULL once the restore has been ended. */
    float *logits;
    struct attempt attempt;
    uint64_t key_storage[];
};

static void attempt_free(struct attempt *a)
{
    free(a->pages);
    block_free(a->buffer);
    *a = (struct attempt){0};
}

static void restore_free(struct cache_restore *r)
{
    attempt_free(&r->attempt);
    free(r);
}

/* On the file thread */

/* A damaged file is deleted, so that it is written again. Only the first failure is kept. */
static void read_file(struct cache_restore *r, const struct record *record, char *to, size_t size)
{
    struct attempt *a = &r->attempt;
    const int rc = record_read(r->disk->folder.path, record, to, size, a->rc ? NULL : &a->error);
    if (rc == TRIT_E_FORMAT)
        record_delete(r->disk->folder.path, record, NULL);
    a->rc = a->rc ? a->rc : rc;
}

static void read_files(void *user)
{
    struct cache_restore *r = user;
    struct attempt *a = &r->attempt;
    const size_t page_bytes = r->disk->model->page_bytes;
    a->n_read = min_size(a->end - a->page, disk_step_pages(r->disk));
    for (size_t i = 0; i < a->n_read; i++)
        read_file(r, &a->pages[a->page + i], a->buffer + i * page_bytes, page_bytes);
    /* What damaged one file has often damaged more, and they should all heal at once. */
    const bool is_damaged = a->rc == TRIT_E_FORMAT;
    for (size_t i = a->page + a->n_read; is_damaged && i < a->end; i++)
        read_file(r, &a->pages[i], a->buffer, page_bytes);
    if (a->needs_prompt && (!a->n_read || is_damaged))
        read_file(r, &a->prompt, a->buffer, a->layout.size);
}

/* Choosing */

struct index_node *restore_find(struct disk *d, const struct scope *scope, struct keys keys,
                                size_t *length)
{
    if (!d->model->state_bytes)
        return index_nearest(&d->index, scope, keys, length);
    struct index_node *p = index_prefix(&d->index, scope, keys);
    *length = p ? p->length : 0;
    return p;
}

/* The last key must run, unless a checkpoint after it has logits that will do. */
static struct index_node *choose(struct disk *d, const struct scope *scope, struct keys keys,
                                 size_t must_run, size_t *length)
{
    struct index_node *whole =
        d->model->state_bytes && !must_run ? restore_find(d, scope, keys, length) : NULL;
    if (whole && whole->length == keys.count && whole->has_logits)
        return whole;
    keys.count -= max_size(must_run, 1);
    return restore_find(d, scope, keys, length);
}

static void post(struct cache_restore *r)
{
    r->stage = READING;
    file_thread_post(r->disk->thread, &r->job);
}

static void start_attempt(struct cache_restore *r)
{
    const struct model *m = r->disk->model;
    struct attempt *a = &r->attempt;
    attempt_free(a);
    r->stage = OVER;
    const struct index_node *p = choose(r->disk, &r->scope, r->keys, r->must_run, &a->length);
    if (!p || a->length < r->at_least)
        return;
    const size_t n_full = p->length / KV_PAGE, n_wanted = ceil_div(a->length, KV_PAGE);
    a->layout = prompt_layout(m, &r->scope.tenant, p->length, p->has_logits);
    a->needs_prompt = m->state_bytes || n_wanted > n_full;
    a->end = min_size(n_full, n_wanted);
    a->page = m->page_bytes ? r->before / KV_PAGE : a->end;
    const size_t n_buffered = min_size(a->end - a->page, disk_step_pages(r->disk));
    a->buffer = block_alloc(max_size(n_buffered * m->page_bytes, a->layout.size));
    a->pages = calloc(n_full + 1, sizeof *a->pages);
    if (!a->buffer || !a->pages) {
        attempt_free(a);
        return;
    }
    a->prompt = index_records(p, a->pages);
    post(r);
}

/* A prompt whose files have failed is forgotten. */
static void forget_prompt(struct cache_restore *r)
{
    struct index *x = &r->disk->index;
    for (struct index_node *p = NULL; (p = index_next(x, p));) {
        if (memcmp(&p->name, &r->attempt.prompt.name, sizeof p->name) != 0)
            continue;
        p->written = false;
        if (!p->is_saving)
            index_remove(x, p, NULL);
        return;
    }
}

static void files_were_read(void *user)
{
    struct cache_restore *r = user;
    r->stage = UPLOADING;
    if (!r->sequence) {
        restore_free(r);
    } else if (r->attempt.rc == TRIT_E_NOMEM) {
        attempt_free(&r->attempt);
        r->stage = OVER;
    } else if (r->attempt.rc) {
        disk_log_skip(r->disk, &r->attempt.error);
        forget_prompt(r);
        start_attempt(r);
    }
}

/* Returns the oldest restore that is not over, or NULL. */
static struct cache_restore *current(const struct restores *all)
{
    struct cache_restore *oldest = NULL;
    for (struct cache_restore *r = all->first; r; r = r->next)
        oldest = r->stage == OVER ? oldest : r;
    return oldest;
}

struct cache_restore *restore_start(struct restores *all, const struct cache_request *request,
                                    size_t must_run, size_t at_least, struct sequence *s,
                                    float *logits)
{
    const struct scope scope = disk_scope(all->disk, &request->tenant);
    const struct keys keys = request->keys;
    size_t length;
    assert(at_least > s->length && keys.count >= max_size(must_run, 1));
    if (!choose(all->disk, &scope, keys, must_run, &length) || length < at_least)
        return NULL;
    struct cache_restore *r = malloc(sizeof *r + keys.count * sizeof *keys.at);
    if (!r)
        return NULL;
    *r = (struct cache_restore){.job = {read_files, files_were_read, r, NULL},
                                .disk = all->disk,
                                .next = all->first,
                                .scope = scope,
                                .keys = {r->key_storage, keys.count},
                                .must_run = must_run,
                                .at_least = at_least,
                                .before = s->length,
                                .sequence = s,
                                .logits = logits};
    memcpy(r->key_storage, keys.at, keys.count * sizeof *keys.at);
    if (!current(all))
        start_attempt(r);
    return all->first = r;
}

/* Uploading */

static void finish(struct cache_restore *r)
{
    r->sequence->length = r->attempt.length;
    sequence_draft_restart(r->disk->model, r->sequence, r->sequence->length);
    attempt_free(&r->attempt);
    r->stage = OVER;
}

static void upload_pages(struct cache_restore *r)
{
    struct model *m = r->disk->model;
    struct attempt *a = &r->attempt;
    for (size_t i = 0; i < a->n_read; i++)
        page_write(&m->pool, r->sequence->kv.pages[a->page++], 0, a->buffer + i * m->page_bytes,
                   m->page_bytes);
    if (a->page < a->end || a->needs_prompt)
        post(r);
    else
        finish(r);
}

static void upload_prompt(struct cache_restore *r, size_t most)
{
    struct model *m = r->disk->model;
    struct attempt *a = &r->attempt;
    const struct prompt_layout *l = &a->layout;
    const size_t size = min_size(most, m->state_bytes - a->state_done);
    if (size)
        page_write(&m->pool, r->sequence->state, a->state_done,
                   a->buffer + l->state + a->state_done, size);
    a->state_done += size;
    if (a->state_done < m->state_bytes)
        return;
    if (l->state > l->page)
        page_write(&m->pool, r->sequence->kv.pages[a->end], 0, a->buffer + l->page, m->page_bytes);
    if (a->length == r->keys.count)
        memcpy(r->logits, a->buffer + l->logits, l->size - l->logits);
    finish(r);
}

bool restores_step(struct restores *all)
{
    struct cache_restore *r = current(all);
    if (!r || r->stage == READING)
        return false;
    if (r->stage == QUEUED)
        start_attempt(r);
    else if (r->attempt.n_read)
        upload_pages(r);
    else
        upload_prompt(r, DISK_STEP_BYTES);
    return true;
}

bool restore_is_over(const struct cache_restore *r)
{
    return r->stage == OVER;
}

size_t restore_end(struct restores *all, struct cache_restore *r)
{
    struct cache_restore **link = &all->first;
    while (*link != r)
        link = &(*link)->next;
    *link = r->next;
    /* A state that is partly overwritten would spoil the sequence, so the upload is finished. */
    if (r->stage == UPLOADING && r->attempt.state_done)
        upload_prompt(r, SIZE_MAX);
    const size_t gained = r->sequence->length - r->before;
    r->sequence = NULL;
    if (r->stage != READING)
        restore_free(r);
    return gained;
}
