#include "engine/cache/disk.h"

#include <stdlib.h>

#include "engine/cache/prompt_file.h"

static const uint64_t DEFAULT_LIMIT = (uint64_t)16 << 30;

static struct record note_of(const struct digest *owner)
{
    return (struct record){.kind = RECORD_MODEL, .name = *owner};
}

int disk_keep_folder(const struct disk *d, bool *was_lost, struct trit_error *err)
{
    const struct record note = note_of(&d->identity.owner);
    const struct digest *weights = &d->identity.weights;
    *was_lost = !record_set_date(d->folder.path, &note, record_date_now(), false);
    const int rc = *was_lost ? folder_remake(&d->folder, err) : 0;
    return rc || !*was_lost ? rc
                            : record_write(d->folder.path, &note, weights, sizeof *weights, err);
}

bool disk_is_of_other_weights(const struct disk *d, const struct digest *owner)
{
    const struct record note = note_of(owner);
    struct digest weights;
    return !record_read(d->folder.path, &note, &weights, sizeof weights, NULL) &&
           memcmp(&weights, &d->identity.weights, sizeof weights) != 0;
}

void disk_log_skip(const struct disk *d, const struct trit_error *why)
{
    if (why->status != TRIT_E_NOT_FOUND)
        log_printf(&d->log, "skipping a cache file: %s", why->message);
}

/* A damaged file is deleted. Returns false if the file has another owner. */
static bool load_prompt(struct disk *d, struct record r)
{
    struct trit_error why;
    if (memcmp(&r.owner, &d->identity.owner, RECORD_OWNER_SHOWN) != 0)
        return false;
    r.owner = d->identity.owner;
    const int rc = prompt_enter(&d->index, d->folder.path, &r, NULL, &why);
    if (rc)
        disk_log_skip(d, &why);
    if (rc == TRIT_E_FORMAT)
        record_delete(d->folder.path, &r, NULL);
    return true;
}

static int load_index(struct disk *d, struct trit_error *err)
{
    struct bytes list = {0};
    const int rc = folder_list(&d->folder, &list, err);
    const struct record *records = (const struct record *)list.data;
    size_t foreign = 0;
    for (size_t i = 0; !rc && i < list.size / sizeof *records; i++)
        foreign += records[i].kind == RECORD_PROMPT && !load_prompt(d, records[i]);
    bytes_free(&list);
    if (foreign)
        log_printf(&d->log, "%s: skipping %zu cached prompt%s of another model or other settings",
                   d->folder.path, foreign, foreign == 1 ? "" : "s");
    return rc;
}

int disk_open(struct disk *d, struct model *m, const struct trit_model_options *options,
              struct file_thread *thread, struct trit_error *err)
{
    bool is_new;
    *d = (struct disk){.model = m, .thread = thread, .log = options->log};
    int rc = folder_open(&d->folder, options->cache_dir,
                         options->cache_disk ? options->cache_disk : DEFAULT_LIMIT, err);
    if (!rc)
        rc = identity_find(&d->identity, d->folder.path, m, options, err);
    if (rc)
        return rc;
    /* Saving meets any trouble with these two again, and reports it. */
    disk_keep_folder(d, &is_new, NULL);
    folder_take_room(&d->folder, 0, INT64_MAX, NULL, NULL);
    return load_index(d, err);
}

void disk_close(struct disk *d)
{
    index_free(&d->index);
    folder_close(&d->folder);
}

struct deletion {
    struct file_job job;
    const char *folder;
    struct bytes records;
};

static void run_deletion(void *user)
{
    const struct deletion *d = user;
    const struct record *records = (const struct record *)d->records.data;
    for (size_t i = 0; i < d->records.size / sizeof *records; i++)
        record_delete(d->folder, &records[i], NULL);
}

static void end_deletion(void *user)
{
    struct deletion *d = user;
    bytes_free(&d->records);
    free(d);
}

/* If memory is short the files stay, until they are the oldest. */
void disk_delete(struct disk *d, struct bytes *records)
{
    struct deletion *deletion = records->size ? malloc(sizeof *deletion) : NULL;
    if (!deletion) {
        bytes_free(records);
        return;
    }
    *deletion =
        (struct deletion){{run_deletion, end_deletion, deletion, NULL}, d->folder.path, *records};
    *records = (struct bytes){0};
    file_thread_post(d->thread, &deletion->job);
}
