/* The disk's own index knows only one owner, and nothing that others have written since it was
 * made. So the file thread makes another, of all that the folder holds for the tenant. */
#include "engine/cache/purge.h"

#include <stdlib.h>

#include "engine/cache/prompt_file.h"

struct purge {
    struct file_job job;
    const struct disk *disk;
    purge_done *done;
    void *user;
    size_t freed_in_memory, freed_on_disk;
    int rc;
    struct trit_error error;

    struct tenant tenant;
    size_t count;
    uint64_t keys[];
};

/* A file that cannot be understood holds no prompt that could ever be restored. */
static int enter_file(struct purge *p, struct index *x, struct record r)
{
    const char *folder = p->disk->folder.path;
    int rc = record_find_owner(folder, &r, &p->error);
    if (!rc && !disk_is_of_other_weights(p->disk, &r.owner))
        rc = prompt_enter(x, folder, &r, &p->tenant, &p->error);
    return rc == TRIT_E_NOMEM || rc == TRIT_E_IO ? rc : 0;
}

static int load_index(struct purge *p, struct index *x)
{
    struct bytes list = {0};
    int rc = folder_list(&p->disk->folder, &list, &p->error);
    const struct record *records = (const struct record *)list.data;
    for (size_t i = 0; !rc && i < list.size / sizeof *records; i++)
        rc = records[i].kind == RECORD_PROMPT ? enter_file(p, x, records[i]) : 0;
    bytes_free(&list);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

/* The prefix is entered as a prompt first, which finds the pages that have outlived theirs. */
static int evict_from(struct purge *p, struct index *x, const struct scope *scope,
                      struct bytes *files)
{
    const struct keys prefix = {p->keys, p->count};
    struct index_node *entered;
    const int rc = index_add(x, scope, prefix, &entered, &p->error);
    if (!rc)
        p->freed_on_disk =
            max_size(p->freed_on_disk, index_evict(x, scope, prefix, p->freed_in_memory, files));
    return rc;
}

static int list_files(struct purge *p, struct index *x, struct bytes *files)
{
    const struct scope own = disk_scope(p->disk, &p->tenant);
    struct bytes list = {0};
    bytes_append(&list, &own, sizeof own);
    for (const struct index_node *n = x->scopes; n; n = n->sibling)
        if (memcmp(n->keys, &own, sizeof own) != 0)
            bytes_append(&list, n->keys, sizeof own);
    const struct scope *scopes = (const struct scope *)list.data;
    int rc = 0;
    for (size_t i = 0; !rc && i < list.size / sizeof *scopes; i++)
        rc = evict_from(p, x, &scopes[i], files);
    if (!rc && (list.failed || files->failed))
        rc = fail_nomem(&p->error);
    bytes_free(&list);
    return rc;
}

static void run_purge(void *user)
{
    struct purge *p = user;
    struct index x = {0};
    struct bytes files = {0};
    p->rc = load_index(p, &x);
    if (!p->rc)
        p->rc = list_files(p, &x, &files);
    const struct record *records = (const struct record *)files.data;
    for (size_t i = 0; i < files.size / sizeof *records; i++) {
        const int rc = record_delete(p->disk->folder.path, &records[i], p->rc ? NULL : &p->error);
        p->rc = p->rc ? p->rc : rc;
    }
    bytes_free(&files);
    index_free(&x);
}

static void end_purge(void *user)
{
    struct purge *p = user;
    p->done(p->user, p->freed_in_memory ? p->freed_in_memory : p->freed_on_disk,
            p->rc ? &p->error : NULL);
    free(p);
}

void purge_start(struct disk *d, const struct tenant *tenant, struct keys prefix,
                 size_t freed_in_memory, purge_done *done, void *user)
{
    const struct scope scope = disk_scope(d, tenant);
    index_evict(&d->index, &scope, prefix, freed_in_memory, NULL);
    struct purge *p = malloc(sizeof *p + prefix.count * sizeof *prefix.at);
    if (!p) {
        struct trit_error why;
        error_set(&why, TRIT_E_NOMEM, "out of memory");
        done(user, freed_in_memory, &why);
        return;
    }
    *p = (struct purge){.job = {run_purge, end_purge, p, NULL},
                        .disk = d,
                        .done = done,
                        .user = user,
                        .freed_in_memory = freed_in_memory,
                        .tenant = *tenant,
                        .count = prefix.count};
    if (prefix.count)
        memcpy(p->keys, prefix.at, prefix.count * sizeof *prefix.at);
    file_thread_post(d->thread, &p->job);
}
