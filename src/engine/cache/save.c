#include "engine/cache/save.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"

static size_t count_pages(const struct save *s)
{
    return s->keys.count / KV_PAGE;
}

static int64_t page_date(const struct save *s, size_t page)
{
    return s->date + (int64_t)(count_pages(s) - page + 1) * SAVE_DATE_STEP;
}

/* On the file thread */

/* A file counts only if its envelope is right, which that of an emptied or foreign one is not. */
static bool date_if_present(const struct save *s, const struct record *r, size_t size, int64_t date)
{
    const char *folder = s->disk->folder.path;
    uint64_t found;
    return !record_peek(folder, r, NULL, 0, &found, NULL) && found == size &&
           record_set_date(folder, r, date, true);
}

static int plan(struct save *s)
{
    const size_t page_bytes = s->disk->model->page_bytes;
    bool was_lost;
    int rc = disk_keep_folder(s->disk, &was_lost, &s->error);
    s->folder_was_lost |= was_lost;
    if (rc)
        return rc;
    s->n_missing = 0;
    for (size_t i = 0; i < count_pages(s); i++)
        if (!date_if_present(s, &s->pages[i], page_bytes, page_date(s, i)))
            s->missing[s->n_missing++] = i;
    s->has_prompt = date_if_present(s, &s->prompt, s->layout.size, s->date);
    const uint64_t bytes = s->n_missing * (uint64_t)(RECORD_ENVELOPE + page_bytes) +
                           (s->has_prompt ? 0 : RECORD_ENVELOPE + s->layout.size);
    if (bytes)
        rc = folder_take_room(&s->disk->folder, bytes, s->may_delete ? s->date : INT64_MIN,
                              &s->gone, &s->error);
    s->lacks_room = rc;
    return rc;
}

static int write_file(struct save *s, const struct record *r, const char *payload, size_t size,
                      int64_t date)
{
    const int rc = record_write(s->disk->folder.path, r, payload, size, &s->error);
    if (!rc)
        record_set_date(s->disk->folder.path, r, date, false);
    return rc;
}

static int write_pages(struct save *s)
{
    const size_t size = s->disk->model->page_bytes;
    int rc = 0;
    for (size_t i = 0; !rc && i < s->n_buffered; i++) {
        const size_t page = s->missing[s->n_written++];
        rc = write_file(s, &s->pages[page], s->buffer + i * size, size, page_date(s, page));
    }
    return rc;
}

static void run_job(void *user)
{
    struct save *s = user;
    if (s->stage == SAVE_PLANNING)
        s->rc = plan(s);
    else if (s->stage == SAVE_PAGES)
        s->rc = write_pages(s);
    else
        s->rc = write_file(s, &s->prompt, s->buffer, s->layout.size, s->date);
}

/* On the cache's thread */

static void job_is_done(void *user)
{
    struct save *s = user;
    s->is_posted = false;
    s->has_prompt |= s->stage == SAVE_PROMPT;
    s->stage = s->rc                         ? SAVE_OVER
               : s->n_written < s->n_missing ? SAVE_PAGES
               : s->has_prompt               ? SAVE_OVER
                                             : SAVE_PROMPT;
}

static void post_unless(struct save *s, int rc)
{
    s->rc = rc;
    s->is_posted = !rc;
    if (rc)
        s->stage = SAVE_OVER;
    else
        file_thread_post(s->disk->thread, &s->job);
}

void save_start(struct save *s, const struct index_node *prompt)
{
    assert(!s->is_posted && prompt->length == s->keys.count);
    s->job = (struct file_job){run_job, job_is_done, s, NULL};
    s->stage = SAVE_PLANNING;
    s->layout = prompt_layout(s->disk->model, &s->tenant, s->keys.count, s->has_logits);
    if (!s->pages) {
        s->pages = calloc(count_pages(s) + 1, sizeof *s->pages);
        s->missing = calloc(count_pages(s) + 1, sizeof *s->missing);
    }
    s->prompt = index_records(prompt, s->pages);
    post_unless(s, s->pages && s->missing ? 0 : fail_nomem(&s->error));
}

static void download_pages(struct save *s, const struct sequence *sequence)
{
    struct model *m = s->disk->model;
    for (size_t i = 0; m->page_bytes && i < s->n_buffered; i++)
        page_read(&m->pool, sequence->kv.pages[s->missing[s->n_written + i]], 0,
                  s->buffer + i * m->page_bytes, m->page_bytes);
}

/* Returns whether the payload is whole. */
static bool download_prompt(struct save *s, const struct sequence *sequence, const float *logits)
{
    struct model *m = s->disk->model;
    const struct prompt_layout *l = &s->layout;
    const size_t size = min_size(DISK_STEP_BYTES, m->state_bytes - s->state_done);
    if (size)
        page_read(&m->pool, sequence->state, s->state_done, s->buffer + l->state + s->state_done,
                  size);
    s->state_done += size;
    if (s->state_done < m->state_bytes)
        return false;
    prompt_write_keys(s->buffer, &s->tenant, s->keys, s->has_logits, s->is_ahead);
    if (l->state > l->page)
        page_read(&m->pool, sequence->kv.pages[count_pages(s)], 0, s->buffer + l->page,
                  m->page_bytes);
    if (s->has_logits)
        memcpy(s->buffer + l->logits, logits, l->size - l->logits);
    return true;
}

void save_step(struct save *s, const struct sequence *sequence, const float *logits)
{
    struct model *m = s->disk->model;
    assert(!s->is_posted && s->stage != SAVE_OVER && sequence->length == s->keys.count);
    s->n_buffered = min_size(s->n_missing - s->n_written, disk_step_pages(s->disk));
    if (!s->buffer)
        s->buffer = block_alloc(max_size(s->n_buffered * m->page_bytes, s->layout.size));
    if (!s->buffer) {
        post_unless(s, fail_nomem(&s->error));
        return;
    }
    if (s->stage == SAVE_PAGES)
        download_pages(s, sequence);
    const bool is_whole = s->stage == SAVE_PAGES || download_prompt(s, sequence, logits);
    const int rc = model_finish(m, &s->error);
    if (rc || is_whole)
        post_unless(s, rc);
}

void save_free(struct save *s)
{
    assert(!s->is_posted);
    bytes_free(&s->gone);
    free(s->pages);
    free(s->missing);
    block_free(s->buffer);
    *s = (struct save){0};
}
