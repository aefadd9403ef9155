/* A sequence is saved as a file for each full page, named by all the keys up to its end, so that
 * prompts share them; and one file for the prompt, with its keys and whatever is left. */
#include "engine/cache/disk.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/os/os.h"
#include "engine/cache/identity.h"

static const uint64_t DEFAULT_LIMIT = (uint64_t)16 << 30;
enum { SPARE_SHARE = 64 }; /* room is made for this part of the limit at a time */

/* The start of a prompt's payload. The keys follow, then the last page if it is not full, the
 * recurrent state and the logits. */
struct prompt_head {
    uint64_t count, has_logits;
};

struct entry {
    struct entry *next;
    struct digest name;
    bool has_logits;
    size_t count;
    uint64_t keys[];
};

struct disk {
    struct model *model;
    struct trit_log log;
    struct folder folder;
    struct entry *entries;
    struct record *pages; /* the names of one prompt's, with room for a whole context */
    uint64_t spare;       /* bytes that room has been made for */
    bool failing;         /* a write has failed, and none has succeeded since */

    struct digest unfinished; /* the prompt that the last call left half written, or zeros */
    size_t was_missing;       /* its pages, at the start of that call */
};

struct layout {
    size_t page, state, logits, size;
};

static struct layout layout_of(const struct disk *d, size_t count, bool has_logits)
{
    const struct model *m = d->model;
    struct layout l = {.page = sizeof(struct prompt_head) + count * sizeof(uint64_t)};
    l.state = l.page + (count % KV_PAGE ? m->page_bytes : 0);
    l.logits = l.state + m->state_bytes;
    l.size = l.logits + (has_logits ? m->checkpoint->hp.vocabulary * sizeof(float) : 0);
    return l;
}

static struct keys keys_of(const struct entry *e)
{
    return (struct keys){e->keys, e->count};
}

static struct record record_of(const struct entry *e)
{
    return (struct record){RECORD_PROMPT, e->name};
}

/* Fills d->pages. Each name is the digest of the one before and the keys since. */
static int name_files(struct disk *d, struct keys keys, struct digest *prompt,
                      struct trit_error *err)
{
    int rc = 0;
    *prompt = d->folder.owner;
    for (size_t at = 0; !rc && at <= keys.count; at += KV_PAGE) {
        struct hasher h = {0};
        hasher_add(&h, prompt, sizeof *prompt);
        hasher_add(&h, keys.at + at, min_size(KV_PAGE, keys.count - at) * sizeof *keys.at);
        rc = hasher_finish(&h, prompt, err);
        d->pages[at / KV_PAGE] = (struct record){RECORD_PAGE, *prompt};
    }
    return rc;
}

/* The index */

static struct entry *entry_new(size_t count, bool has_logits)
{
    struct entry *e = malloc(sizeof *e + count * sizeof *e->keys);
    if (e)
        *e = (struct entry){.count = count, .has_logits = has_logits};
    return e;
}

static void forget(struct disk *d, struct entry *e)
{
    struct entry **link = &d->entries;
    while (*link && *link != e)
        link = &(*link)->next;
    *link = e->next;
    free(e);
}

/* A damaged file is deleted, so that it can be written again. One that is gone has only made room
 * for another. */
static void skip(struct disk *d, struct record r, const struct trit_error *why)
{
    if (why->status == TRIT_E_NOT_FOUND)
        return;
    log_printf(&d->log, "skipping a cache file: %s", why->message);
    if (why->status == TRIT_E_FORMAT)
        record_delete(&d->folder, r);
}

static int fail_damaged(const struct disk *d, struct record r, struct trit_error *err)
{
    return fail(err, TRIT_E_FORMAT, "%s: damaged: %s does not hold what its name says",
                d->folder.path, digest_hex(&r.name).text);
}

/* The name vouches for the keys, and the rest is checked when it is used. */
static int read_entry(struct disk *d, struct record r, struct entry **out, struct trit_error *err)
{
    struct prompt_head *head;
    size_t size;
    int rc = record_read(&d->folder, r, sizeof *head, (void **)&head, &size, err);
    if (!rc &&
        (size < sizeof *head || !head->count || head->count > d->model->checkpoint->hp.context))
        rc = fail_damaged(d, r, err);
    if (!rc && !(*out = entry_new((size_t)head->count, head->has_logits)))
        rc = fail_nomem(err);
    block_free(head);
    if (rc)
        return rc;
    struct entry *e = *out;
    const size_t wanted = layout_of(d, e->count, false).page;
    rc = record_read(&d->folder, r, wanted, (void **)&head, &size, err);
    if (!rc && size == wanted) {
        memcpy(e->keys, head + 1, e->count * sizeof *e->keys);
        rc = name_files(d, keys_of(e), &e->name, err);
    }
    block_free(head);
    return rc || !memcmp(&e->name, &r.name, sizeof r.name) ? rc : fail_damaged(d, r, err);
}

static void index_prompt(void *user, struct record r)
{
    struct disk *d = user;
    struct entry *e = NULL;
    struct trit_error err;
    if (read_entry(d, r, &e, &err)) {
        skip(d, r, &err);
        free(e);
        return;
    }
    e->next = d->entries;
    d->entries = e;
}

int disk_open(struct disk **out, struct model *m, const struct trit_model_options *options,
              struct trit_error *err)
{
    struct disk *d = calloc(1, sizeof *d);
    if (!d)
        return fail_nomem(err);
    struct digest owner;
    const uint64_t limit = options->cache_disk ? options->cache_disk : DEFAULT_LIMIT;
    d->model = m;
    d->log = options->log;
    d->pages = calloc(m->checkpoint->hp.context / KV_PAGE + 1, sizeof *d->pages);
    int rc = d->pages ? folder_open(&d->folder, options->cache_dir, limit, err) : fail_nomem(err);
    if (!rc)
        rc = model_identity(&owner, &d->folder, m, options, err);
    if (rc) {
        disk_close(d);
        return rc;
    }
    d->folder.owner = owner;
    folder_make_room(&d->folder, 0);
    const size_t foreign = folder_list(&d->folder, index_prompt, d);
    if (foreign)
        log_printf(&d->log, "%s: skipping %zu cached prompt%s of another model or other settings",
                   d->folder.path, foreign, foreign == 1 ? "" : "s");
    *out = d;
    return 0;
}

void disk_close(struct disk *d)
{
    if (!d)
        return;
    while (d->entries)
        forget(d, d->entries);
    folder_close(&d->folder);
    free(d->pages);
    free(d);
}

/* The prompt is dated first and its first page last, as that is the order in which they should go.
 * Returns how many pages are missing. */
static size_t touch_files(struct disk *d, const struct entry *e)
{
    const size_t n_pages = e->count / KV_PAGE;
    size_t missing = 0;
    record_touch(&d->folder, record_of(e), 0);
    for (size_t i = n_pages; i--;)
        missing += !record_touch(&d->folder, d->pages[i], n_pages - i);
    return missing;
}

/* Restoring */

static size_t usable_length(const struct disk *d, const struct entry *e, struct keys keys,
                            size_t must_run)
{
    const size_t common = keys_common(keys_of(e), keys);
    const bool with_logits = !must_run && e->has_logits && e->count == keys.count;
    const size_t usable = min_size(common, keys.count - (with_logits ? 0 : max_size(must_run, 1)));
    return d->model->state_bytes && usable < e->count ? 0 : usable;
}

static int read_exactly(struct disk *d, struct record r, size_t size, char **payload)
{
    struct trit_error err;
    size_t found;
    int rc = record_read(&d->folder, r, size + 1, (void **)payload, &found, &err);
    if (!rc && found != size)
        rc = fail_damaged(d, r, &err);
    if (rc)
        skip(d, r, &err);
    return rc;
}

/* Nothing is written to the sequence before it has been checked, and its state comes last. */
static int read_sequence(struct disk *d, const struct entry *e, size_t length, struct sequence *s,
                         float *logits)
{
    struct backend *b = d->model->backend;
    const size_t page_bytes = d->model->page_bytes;
    const struct layout l = layout_of(d, e->count, e->has_logits);
    struct digest name;
    char *prompt = NULL;
    int rc = name_files(d, keys_of(e), &name, NULL);
    if (!rc)
        rc = read_exactly(d, record_of(e), l.size, &prompt);
    for (size_t i = s->length / KV_PAGE; !rc && page_bytes && i * KV_PAGE < length; i++) {
        char *page = NULL;
        if (i < e->count / KV_PAGE)
            rc = read_exactly(d, d->pages[i], page_bytes, &page);
        if (!rc)
            b->write(b, s->kv.buffers[i], 0, page ? page : prompt + l.page, page_bytes);
        block_free(page);
    }
    if (!rc && s->state)
        b->write(b, s->state->buffer, 0, prompt + l.state, d->model->state_bytes);
    if (!rc && logits)
        memcpy(logits, prompt + l.logits, l.size - l.logits);
    block_free(prompt);
    return rc;
}

void disk_restore(struct disk *d, struct keys keys, size_t must_run, size_t at_least,
                  struct sequence *s, float *logits)
{
    for (;;) {
        struct entry *best = NULL;
        size_t length = at_least - 1;
        for (struct entry *e = d->entries; e; e = e->next)
            if (usable_length(d, e, keys, must_run) > length) {
                best = e;
                length = usable_length(d, e, keys, must_run);
            }
        if (!best)
            return;
        if (!read_sequence(d, best, length, s, length == keys.count ? logits : NULL)) {
            s->length = length;
            touch_files(d, best);
            return;
        }
        forget(d, best);
    }
}

/* Saving */

static int write_page(struct disk *d, const struct sequence *s, size_t i, struct trit_error *err)
{
    struct backend *b = d->model->backend;
    const size_t size = d->model->page_bytes;
    char *page = block_alloc(size);
    if (!page)
        return fail_nomem(err);
    if (size)
        b->read(b, page, s->kv.buffers[i], 0, size);
    int rc = b->finish(b, err);
    if (!rc)
        rc = record_write(&d->folder, d->pages[i], (struct span){page, size}, err);
    block_free(page);
    return rc;
}

static int write_prompt(struct disk *d, const struct tree_node *n, const struct entry *e,
                        struct trit_error *err)
{
    struct backend *b = d->model->backend;
    const struct layout l = layout_of(d, e->count, e->has_logits);
    const struct prompt_head head = {e->count, e->has_logits};
    char *payload = block_alloc(l.size);
    if (!payload)
        return fail_nomem(err);
    memcpy(payload, &head, sizeof head);
    memcpy(payload + sizeof head, e->keys, e->count * sizeof *e->keys);
    if (l.state > l.page)
        b->read(b, payload + l.page, n->sequence.kv.buffers[e->count / KV_PAGE], 0,
                l.state - l.page);
    if (l.logits > l.state)
        b->read(b, payload + l.state, n->sequence.state->buffer, 0, l.logits - l.state);
    if (n->logits)
        memcpy(payload + l.logits, n->logits, l.size - l.logits);
    int rc = b->finish(b, err);
    if (!rc)
        rc = record_write(&d->folder, record_of(e), (struct span){payload, l.size}, err);
    block_free(payload);
    return rc;
}

static bool starts_with(const struct entry *e, struct keys keys)
{
    return keys_common(keys_of(e), keys) == keys.count;
}

/* KV alone can be cut anywhere, so in a dense model a prompt stands for all its prefixes. */
static bool stands_for(const struct disk *d, const struct entry *e, const struct entry *other)
{
    return starts_with(e, keys_of(other)) &&
           (!d->model->state_bytes ||
            (e->count == other->count && e->has_logits >= other->has_logits));
}

static void enter(struct disk *d, struct entry *e)
{
    for (struct entry *old = d->entries, *next; old; old = next) {
        next = old->next;
        if (!stands_for(d, e, old))
            continue;
        if (old->count < e->count)
            record_delete(&d->folder, record_of(old));
        forget(d, old);
    }
    e->next = d->entries;
    d->entries = e;
}

static bool is_saved(const struct disk *d, const struct entry *e)
{
    for (const struct entry *old = d->entries; old; old = old->next)
        if (stands_for(d, old, e) && record_exists(&d->folder, record_of(old)))
            return true;
    return false;
}

/* Takes `bytes` of room, for part of a prompt of `whole` bytes. Making room looks at every file, so
 * enough is made for many prompts. */
static void take_room(struct disk *d, uint64_t bytes, uint64_t whole)
{
    if (bytes > d->spare) {
        d->spare = bytes + (d->folder.limit - whole) / SPARE_SHARE;
        folder_make_room(&d->folder, d->spare);
        for (struct entry *e = d->entries, *next; e; e = next) {
            next = e->next;
            if (!record_exists(&d->folder, record_of(e)))
                forget(d, e);
        }
    }
    d->spare -= bytes;
}

enum { UNFINISHED = 1, NOT_NEEDED };

static int write_files(struct disk *d, const struct tree_node *n, struct entry *e, double deadline,
                       struct trit_error *err)
{
    const uint64_t page = record_file_bytes(d->model->page_bytes);
    const uint64_t prompt = record_file_bytes(layout_of(d, e->count, e->has_logits).size);
    const uint64_t whole = e->count / KV_PAGE * page + prompt;
    if (whole > d->folder.limit)
        return fail(err, TRIT_E_IO, "%s: %zu tokens are more than --cache-disk has room for",
                    d->folder.path, e->count);
    int rc = name_files(d, keys_of(e), &e->name, err);
    if (rc)
        return rc;
    const size_t missing = touch_files(d, e);
    if (!missing && is_saved(d, e))
        return NOT_NEEDED;
    /* Making room takes a prompt's own pages if one has grown, or other files will not go. */
    if (!memcmp(&d->unfinished, &e->name, sizeof e->name) && missing >= d->was_missing)
        return fail(err, TRIT_E_IO,
                    "%s: its files go as fast as they are written; empty the folder",
                    d->folder.path);
    d->was_missing = missing;
    take_room(d, missing * page + prompt, whole);
    for (size_t i = 0; i < e->count / KV_PAGE; i++) {
        if (record_exists(&d->folder, d->pages[i]))
            continue;
        rc = write_page(d, &n->sequence, i, err);
        if (rc || clock_seconds() > deadline)
            return rc ? rc : UNFINISHED;
    }
    rc = write_prompt(d, n, e, err);
    touch_files(d, e);
    return rc;
}

bool disk_save(struct disk *d, const struct tree_node *n, double deadline)
{
    struct trit_error err;
    struct entry *e = entry_new(n->sequence.length, n->logits);
    if (e)
        tree_path(n, e->keys);
    const int rc = e ? write_files(d, n, e, deadline, &err) : fail_nomem(&err);
    if (rc < 0 && !d->failing)
        log_printf(&d->log, "a prompt is cached only in memory: %s", err.message);
    d->failing = rc < 0 || (rc && d->failing);
    d->unfinished = rc == UNFINISHED ? e->name : (struct digest){0};
    if (rc)
        free(e);
    else
        enter(d, e);
    return rc != UNFINISHED;
}

/* Removing */

size_t disk_remove(struct disk *d, struct keys keys)
{
    size_t most = 0, shared = 0; /* how many of the keys the prompts that stay have too */
    for (const struct entry *e = d->entries; e; e = e->next)
        if (!starts_with(e, keys))
            shared = max_size(shared, keys_common(keys_of(e), keys));
    for (struct entry *e = d->entries, *next; e; e = next) {
        next = e->next;
        if (!starts_with(e, keys))
            continue;
        struct digest name;
        record_delete(&d->folder, record_of(e));
        if (!name_files(d, keys_of(e), &name, NULL))
            for (size_t i = shared / KV_PAGE; i < e->count / KV_PAGE; i++)
                record_delete(&d->folder, d->pages[i]);
        most = max_size(most, e->count - shared);
        forget(d, e);
    }
    return most;
}
