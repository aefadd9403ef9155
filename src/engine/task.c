#include "engine/task.h"

#include <assert.h>
#include <stdlib.h>

int task_reserve(struct task *t, size_t count, struct trit_error *err)
{
    if (count <= t->capacity)
        return 0;
    const size_t capacity = round_up(max_size(count, t->capacity + t->capacity / 2), KV_PAGE);
    int32_t *tokens = realloc(t->tokens, capacity * sizeof *tokens);
    if (!tokens)
        return fail_nomem(err);
    t->tokens = tokens;
    uint64_t *keys = realloc(t->keys, capacity * sizeof *keys);
    if (!keys)
        return fail_nomem(err);
    t->keys = keys;
    t->capacity = capacity;
    return 0;
}

void task_free(struct task *t)
{
    assert(!t->enrolled && !t->resident);
    free(t->tokens);
    free(t->keys);
}

void task_push(struct task *t, const int32_t *tokens, size_t count)
{
    assert(count <= t->capacity - t->length);
    for (size_t i = 0; i < count; i++, t->length++) {
        t->tokens[t->length] = tokens[i];
        t->keys[t->length] = (uint64_t)tokens[i];
    }
}

bool task_take_draft(struct task *t, int32_t token)
{
    struct draft_round *r = &t->round;
    if (!r->n_drafts || r->kept > r->n_drafts || token != r->drafts[r->kept - 1])
        return false;
    task_push(t, &token, 1);
    r->kept++;
    r->counts.accepted++;
    return true;
}

/* Prompts */

void task_add_mark(struct task *t, size_t position)
{
    if (t->n_marks < MAX_MARKS)
        t->marks[t->n_marks++] = position;
}

static void add_inner_mark(struct task *t, size_t position)
{
    if (position && position < t->length)
        task_add_mark(t, position);
}

static void take_marks(struct task *t, const struct trit_prompt *prompt)
{
    t->n_marks = 0;
    add_inner_mark(t, prompt->stable);
    add_inner_mark(t, prompt->opening);
    if (prompt->n_images)
        add_inner_mark(t, image_end(&prompt->images[prompt->n_images - 1]));
    for (size_t i = 0; i < prompt->n_marks; i++)
        add_inner_mark(t, prompt->marks[i]);
    t->work.ends_at_mark = !prompt->stable || prompt->stable >= prompt->count;
    t->cache.lineage = (struct lineage){0};
    t->cache.n_marks = t->n_marks;
    t->cache.anchor = t->work.ends_at_mark ? prompt->count : prompt->stable;
}

int task_set_prompt(struct task *t, struct placed_images *images, const struct trit_prompt *prompt,
                    float *out, struct trit_error *err)
{
    assert(!t->length && !images->count);
    int rc = task_reserve(t, prompt->count, err);
    if (rc)
        return rc;
    task_push(t, prompt->tokens, prompt->count);
    t->images = images;
    t->recalls = !t->no_cache && !prompt->fresh;
    t->work = (struct work){.n_outputs = 1, .is_prompt = true, .fresh = prompt->fresh};
    t->work.out = out;
    take_marks(t, prompt);
    for (size_t i = 0; !rc && i < prompt->n_images; i++)
        rc = placed_images_add(images, &prompt->images[i], t->keys, err);
    return rc;
}

int task_copy_prompt(struct task *t, const struct task *from, struct trit_error *err)
{
    assert(!t->length && from->length);
    int rc = task_reserve(t, from->length, err);
    if (rc)
        return rc;
    t->length = from->length;
    memcpy(t->tokens, from->tokens, t->length * sizeof *t->tokens);
    memcpy(t->keys, from->keys, t->length * sizeof *t->keys);
    memcpy(t->marks, from->marks, sizeof t->marks);
    t->n_marks = from->n_marks;
    t->images = from->images;
    t->recalls = from->recalls;
    t->known = t->length;
    t->cache = from->cache;
    return 0;
}

struct cache_request *task_cache_request(struct task *t, size_t count)
{
    t->cache.keys = (struct keys){t->keys, count};
    t->cache.marks = t->marks;
    return &t->cache;
}

/* Lists */

void task_list_add(struct task_list *list, struct task *t)
{
    t->previous = list->last;
    t->next = NULL;
    *(list->last ? &list->last->next : &list->first) = t;
    list->last = t;
    list->count++;
}

void task_list_remove(struct task_list *list, struct task *t)
{
    assert(list->count && (t->previous ? t->previous->next : list->first) == t);
    *(t->previous ? &t->previous->next : &list->first) = t->next;
    *(t->next ? &t->next->previous : &list->last) = t->previous;
    list->count--;
}
