#include "engine/cache/prompt_file.h"

#include <stdlib.h>

enum { HAS_LOGITS = 1, HAS_TENANT = 2, IS_AHEAD = 4 };

struct head {
    uint64_t count, flags;
    struct tenant tenant;
};

static size_t head_size(bool has_tenant)
{
    return has_tenant ? sizeof(struct head) : offsetof(struct head, tenant);
}

struct prompt_layout prompt_layout(const struct model *m, const struct tenant *tenant, size_t count,
                                   bool has_logits)
{
    struct prompt_layout l = {.keys = head_size(!tenant_is_empty(tenant))};
    l.page = l.keys + count * sizeof(uint64_t);
    l.state = l.page + (count % KV_PAGE ? m->page_bytes : 0);
    l.logits = l.state + m->state_bytes;
    l.size = l.logits + (has_logits ? m->checkpoint->hp.vocabulary * sizeof(float) : 0);
    return l;
}

void prompt_write_keys(char *payload, const struct tenant *tenant, struct keys keys,
                       bool has_logits, bool is_ahead)
{
    const bool has_tenant = !tenant_is_empty(tenant);
    const uint64_t flags =
        (has_logits ? HAS_LOGITS : 0) | (has_tenant ? HAS_TENANT : 0) | (is_ahead ? IS_AHEAD : 0);
    const struct head head = {keys.count, flags, *tenant};
    memcpy(payload, &head, head_size(has_tenant));
    memcpy(payload + head_size(has_tenant), keys.at, keys.count * sizeof *keys.at);
}

static int read_head(struct head *head, const char *folder, const struct record *r,
                     struct trit_error *err)
{
    uint64_t size;
    *head = (struct head){0};
    const int rc = record_peek(folder, r, head, sizeof *head, &size, err);
    if (rc)
        return rc;
    const size_t before_keys = head_size(head->flags & HAS_TENANT);
    if (!(head->flags & HAS_TENANT))
        head->tenant = (struct tenant){0};
    const bool is_sound = size >= before_keys && head->count && head->count <= INT32_MAX &&
                          head->count <= (size - before_keys) / sizeof(uint64_t);
    return is_sound ? 0 : record_fail_damaged(folder, r, err);
}

static int enter(struct index *x, const char *folder, const struct record *r,
                 const struct head *head, const uint64_t *keys, struct trit_error *err)
{
    struct index_node *n;
    const struct scope scope = {r->owner, head->tenant};
    const int rc = index_add(x, &scope, (struct keys){keys, (size_t)head->count}, &n, err);
    if (rc)
        return rc;
    if (memcmp(&n->name, &r->name, sizeof r->name) != 0) {
        if (!n->written)
            index_remove(x, n, NULL);
        return record_fail_damaged(folder, r, err);
    }
    n->written = true;
    n->has_logits = head->flags & HAS_LOGITS;
    n->is_ahead = head->flags & IS_AHEAD;
    return 0;
}

int prompt_enter(struct index *x, const char *folder, const struct record *r,
                 const struct tenant *only, struct trit_error *err)
{
    struct head head;
    uint64_t size;
    int rc = read_head(&head, folder, r, err);
    if (rc || (only && !tenant_equal(only, &head.tenant)))
        return rc;
    const size_t skipped = head_size(head.flags & HAS_TENANT) / sizeof(uint64_t);
    const size_t n_words = skipped + (size_t)head.count;
    uint64_t *words = calloc(n_words, sizeof *words);
    rc = words ? record_peek(folder, r, words, n_words * sizeof *words, &size, err)
               : fail_nomem(err);
    if (!rc)
        rc = enter(x, folder, r, &head, words + skipped, err);
    free(words);
    return rc;
}
