#include "engine/cache/save_policy.h"

#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"

/* Saving starts when the model has been idle, or a node unsaved, for this many seconds. */
static const double IDLE = 1, OVERDUE = 30;
static const double RETRY = 5; /* It pauses for this many after a failure. */

/* A checkpoint is written at once if it has at most this many times the bytes of the KV that it
 * adds. Any other waits a second for each so many of its bytes, and by then most are stale. */
enum { STATE_PER_KV = 2, STATE_BYTES_PER_SECOND = 256 << 10 };

/* Checkpoints in the folder */

/* A checkpoint is large, so one that is already in the folder stands in for another that is only
 * this many tokens further on. */
static size_t stand_in_reach(const struct save_policy *s)
{
    enum { BYTES_PER_TOKEN = 64 << 10, MOST = 256 };
    return min_size(s->disk->model->state_bytes / BYTES_PER_TOKEN, MOST);
}

static void claim(struct index_node *p, const struct lineage *owner)
{
    p->shared |= p->request && p->conversation != owner->conversation;
    if (owner->request < p->request)
        return;
    p->conversation = owner->conversation;
    p->request = owner->request;
}

uint64_t save_policy_find_conversation(struct save_policy *s, const struct cache_request *r)
{
    const struct scope scope = disk_scope(s->disk, &r->tenant);
    struct keys keys = r->keys;
    for (struct index_node *p; (p = index_prefix(&s->disk->index, &scope, keys));) {
        if (p->is_anchor) {
            p->is_anchor = false;
            return p->conversation;
        }
        keys.count = p->length - 1;
    }
    return 0;
}

void save_policy_keep_marks(struct save_policy *s, const struct cache_request *r)
{
    const struct scope scope = disk_scope(s->disk, &r->tenant);
    for (size_t i = 0; tree_is_recurrent(s->tree) && i < r->n_marks; i++) {
        struct index_node *p =
            r->marks[i] < min_size(r->anchor, r->keys.count)
                ? index_prefix(&s->disk->index, &scope, (struct keys){r->keys.at, r->marks[i]})
                : NULL;
        if (p)
            claim(p, &r->lineage);
    }
}

/* Replacing files */

/* Returns the first checkpoint on the way to the one that is being saved, or NULL. */
static const struct index_node *first_checkpoint(struct save_policy *s)
{
    const struct scope scope = disk_scope(s->disk, &s->save.tenant);
    struct index_node *first = NULL;
    struct keys keys = s->save.keys;
    for (struct index_node *p; (p = index_prefix(&s->disk->index, &scope, keys));) {
        first = p;
        keys.count = p->length - 1;
    }
    return tree_is_recurrent(s->tree) ? first : NULL;
}

/* Once a request's anchor or reply is saved, the earlier turns of its conversation need no files.
 * Those that others have used stay, as does the first checkpoint, which others are likely to. */
static void delete_earlier_turns(struct save_policy *s)
{
    const struct lineage *owner = &s->use.owner;
    struct index *x = &s->disk->index;
    struct bytes files = {0};
    if (s->use.role != TREE_ANCHOR && s->save.keys.count < owner->prompt_length)
        return;
    const struct index_node *first = first_checkpoint(s);
    for (struct index_node *p = index_next(x, NULL), *next; p; p = next) {
        next = index_next(x, p);
        if (p->conversation == owner->conversation && p->request < owner->request && !p->shared &&
            p != first && p != s->prompt)
            index_remove(x, p, &files);
    }
    disk_delete(s->disk, &files);
}

/* KV alone can be cut anywhere, so in a dense model a prompt stands for all its prefixes. */
static void delete_prefixes(struct save_policy *s)
{
    const struct scope scope = disk_scope(s->disk, &s->save.tenant);
    const struct keys shorter = {s->keys, s->save.keys.count - 1};
    struct bytes files = {0};
    for (struct index_node *p; (p = index_prefix(&s->disk->index, &scope, shorter));)
        index_remove(&s->disk->index, p, &files);
    disk_delete(s->disk, &files);
}

static int by_bytes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

static void forget_gone(struct index *x, struct bytes *names)
{
    const size_t count = names->size / sizeof(struct digest);
    if (!count)
        return;
    qsort(names->data, count, sizeof(struct digest), by_bytes);
    for (struct index_node *p = index_next(x, NULL), *next; p; p = next) {
        next = index_next(x, p);
        if (!p->is_saving && bsearch(&p->name, names->data, count, sizeof p->name, by_bytes))
            index_remove(x, p, NULL);
    }
    bytes_free(names);
}

/* Ending a save */

static void note_failure(struct save_policy *s, struct tree_node *n, const struct trit_error *why,
                         bool is_final)
{
    if (!s->is_failing)
        log_printf(&s->disk->log, "a prompt is cached only in memory: %s", why->message);
    s->is_failing = true;
    if (is_final || s->is_closing)
        tree_set_unsaved(s->tree, n, false);
    else
        s->retry_at = clock_seconds() + RETRY;
}

/* Lets go of the prompt, which leaves the index if it has no file. */
static void release_prompt(struct save_policy *s, bool with_pages)
{
    struct bytes files = {0};
    s->prompt->is_saving = false;
    if (!s->prompt->written)
        index_remove(&s->disk->index, s->prompt, with_pages ? &files : NULL);
    disk_delete(s->disk, &files);
    s->prompt = NULL;
    s->tree->saving = NULL;
}

void save_policy_abandon(struct save_policy *s)
{
    if (s->prompt)
        release_prompt(s, true);
}

static void enter_prompt(struct save_policy *s)
{
    struct index_node *p = s->prompt;
    p->written = true;
    p->has_logits = s->save.has_logits;
    p->is_ahead = s->save.is_ahead;
    p->is_anchor = s->use.role == TREE_ANCHOR;
    p->shared |= s->use.shared;
    claim(p, &s->use.owner);
    s->is_failing = false;
    delete_earlier_turns(s);
    if (!tree_is_recurrent(s->tree))
        delete_prefixes(s);
}

/* A node that has been used or has gained logits since the save started stays unsaved. */
static void settle(struct save_policy *s, struct tree_node *n)
{
    const bool is_current =
        n->use.owner.request == s->use.owner.request && s->save.has_logits == (n->logits != NULL);
    if (s->save.rc < 0)
        note_failure(s, n, &s->save.error, false);
    else if (is_current)
        tree_set_unsaved(s->tree, n, false);
    if (!s->save.rc)
        enter_prompt(s);
    release_prompt(s, s->save.n_written);
}

static void mark_all_unsaved(struct tree *t)
{
    for (struct tree_node *n = &t->root; (n = tree_next(n, &t->root));)
        if (!n->use.stale)
            tree_set_unsaved(t, n, true);
}

static void end_save(struct save_policy *s)
{
    if (s->save.folder_was_lost && !s->is_closing)
        mark_all_unsaved(s->tree);
    if (s->prompt)
        settle(s, s->tree->saving);
    save_free(&s->save);
    free(s->keys);
    s->keys = NULL;
}

static void continue_save(struct save_policy *s)
{
    struct save *save = &s->save;
    forget_gone(&s->disk->index, &save->gone);
    if (s->prompt && save->stage != SAVE_OVER) {
        save_step(save, &s->tree->saving->sequence, s->tree->saving->logits);
    } else if (s->prompt && save->lacks_room && !save->may_delete) {
        /* The conversation's own stale files make room before anybody else's do. */
        delete_earlier_turns(s);
        save->may_delete = true;
        save_start(save, s->prompt);
    } else {
        end_save(s);
    }
}

/* Starting a save */

/* The latest request goes first, in case there is no room or time for all. Its nodes go in their
 * order, so that each can stand in for the next. */
static bool goes_before(const struct tree_node *a, const struct tree_node *b)
{
    const uint64_t request = a->use.owner.request, other = b->use.owner.request;
    return request > other || (request == other && tree_length(a) < tree_length(b));
}

/* Returns the next node to save, or else NULL and in *later the time at which there will be one. */
static struct tree_node *choose(const struct save_policy *s, double now, double *later)
{
    struct tree_node *best = NULL;
    *later = INFINITY;
    for (struct tree_node *n = s->tree->unsaved; n; n = n->next_unsaved) {
        if (n->save_at > now && !s->is_hurried)
            *later = fmin(*later, n->save_at);
        else if (!best || goes_before(n, best))
            best = n;
    }
    return best;
}

/* Returns whether the node, which adds `gain` tokens to the folder, is now left for later. */
static bool put_off(const struct save_policy *s, struct tree_node *n, size_t gain)
{
    const struct model *m = s->disk->model;
    const uint64_t kv = (uint64_t)gain * m->page_bytes / KV_PAGE;
    if (!gain || m->state_bytes <= STATE_PER_KV * kv || n->save_at || s->is_hurried)
        return false;
    n->save_at = clock_seconds() + (double)m->state_bytes / STATE_BYTES_PER_SECOND;
    return true;
}

static int check_size(const struct save_policy *s, const struct tree_node *n,
                      const struct tenant *tenant, struct trit_error *err)
{
    const struct model *m = s->disk->model;
    const size_t length = tree_length(n);
    const uint64_t bytes = length / KV_PAGE * (uint64_t)(RECORD_ENVELOPE + m->page_bytes) +
                           RECORD_ENVELOPE + prompt_layout(m, tenant, length, n->logits).size;
    return bytes <= s->disk->folder.limit
               ? 0
               : fail(err, TRIT_E_ARGUMENT,
                      "%s: %zu tokens are more than --cache-disk has room for",
                      s->disk->folder.path, length);
}

/* Starts the save of a node, unless another's file will do for it or it can wait. */
static int start_with_keys(struct save_policy *s, struct tree_node *n, struct trit_error *err)
{
    struct tenant tenant;
    tree_path(n, &tenant, s->keys);
    const struct scope scope = disk_scope(s->disk, &tenant);
    const struct keys keys = {s->keys, tree_length(n)};
    const bool is_anchor = n->use.role == TREE_ANCHOR;
    struct index_node *other = index_prefix(&s->disk->index, &scope, keys);
    const size_t gain = keys.count - (other ? other->length : 0);
    if (other && gain && gain <= stand_in_reach(s) && !is_anchor && !n->logits && !n->use.shared) {
        claim(other, &n->use.owner);
        tree_set_unsaved(s->tree, n, false);
        return 0;
    }
    if (put_off(s, n, gain))
        return 0;
    int rc = check_size(s, n, &tenant, err);
    if (rc || (rc = index_add(&s->disk->index, &scope, keys, &s->prompt, err)))
        return rc;
    s->prompt->is_saving = true;
    s->tree->saving = n;
    s->use = n->use;
    /* Of a request's files, the anchor's is the last to go. */
    s->save = (struct save){.disk = s->disk,
                            .tenant = tenant,
                            .keys = keys,
                            .has_logits = n->logits,
                            .is_ahead = n->is_ahead,
                            .date = n->use.owner.date + (is_anchor ? SAVE_DATE_STEP : 0)};
    save_start(&s->save, s->prompt);
    return 0;
}

static void start_save(struct save_policy *s, struct tree_node *n)
{
    struct trit_error why;
    s->keys = malloc(tree_length(n) * sizeof *s->keys);
    const int rc = s->keys ? start_with_keys(s, n, &why) : fail_nomem(&why);
    if (rc)
        note_failure(s, n, &why, rc == TRIT_E_ARGUMENT);
    if (!s->prompt) {
        free(s->keys);
        s->keys = NULL;
    }
}

double save_policy_step(struct save_policy *s, bool busy)
{
    const double now = clock_seconds();
    if (busy)
        s->last_busy = now;
    if (!s->tree->saving)
        save_policy_abandon(s);
    if (s->keys && !s->save.is_posted)
        continue_save(s);
    if (s->keys)
        return s->save.is_posted ? INFINITY : 0;
    double later;
    struct tree_node *next = choose(s, now, &later);
    if (!next) {
        s->overdue_at = 0;
        s->is_hurried = s->is_closing;
        return later - now;
    }
    if (!s->overdue_at)
        s->overdue_at = now + OVERDUE;
    const double due =
        fmax(s->retry_at, s->is_hurried ? now : fmin(s->last_busy + IDLE, s->overdue_at));
    if (now < due && !s->is_closing)
        return due - now;
    start_save(s, next);
    return 0;
}

void save_policy_finish(struct save_policy *s)
{
    bool was_lost;
    while (file_thread_collect(s->disk->thread, true))
        continue;
    disk_keep_folder(s->disk, &was_lost, NULL);
    if (was_lost || s->save.folder_was_lost)
        mark_all_unsaved(s->tree);
    s->is_closing = s->is_hurried = true;
    while (s->keys || s->tree->unsaved)
        if (save_policy_step(s, false) > 0)
            file_thread_collect(s->disk->thread, true);
}
