/* The disk tier's state: a folder, the index of this model's prompts in it, and the thread that
 * works on its files. Saving, restoring and evicting are built on this.
 *
 * A sequence is saved as a file for each full page, named by all the keys up to its end, so that
 * prompts share them; and one file for the prompt, with its keys and whatever is left.
 */
#ifndef TRIT_ENGINE_CACHE_DISK_H
#define TRIT_ENGINE_CACHE_DISK_H

#include "engine/cache/file_thread.h"
#include "engine/cache/folder.h"
#include "engine/cache/identity.h"
#include "engine/cache/index.h"

/* One step moves about this many bytes to or from the back end. */
enum { DISK_STEP_BYTES = 16 << 20 };

/* It starts zeroed. */
struct disk {
    /* These never change once it is open. */
    struct model *model;
    struct file_thread *thread;
    struct identity identity;

    struct folder folder; /* Only the file thread changes it. */

    /* Only the cache's thread uses these. */
    struct trit_log log;
    struct index index;
};

/* Opens options->cache_dir, and finds what it has for this model and these settings. */
int disk_open(struct disk *d, struct model *m, const struct trit_model_options *options,
              struct file_thread *thread, struct trit_error *err);
/* No job may be left on the thread. It also cleans up after a failure to open. */
void disk_close(struct disk *d);

static inline struct scope disk_scope(const struct disk *d, const struct tenant *tenant)
{
    return (struct scope){d->identity.owner, *tenant};
}

/* Returns how many pages one step moves. */
static inline size_t disk_step_pages(const struct disk *d)
{
    return max_size(1, DISK_STEP_BYTES / max_size(1, d->model->page_bytes));
}

/* Logs why a file could not be read, unless it has only made room for another. */
void disk_log_skip(const struct disk *d, const struct trit_error *why);
/* Has the file thread delete these records, which it takes. */
void disk_delete(struct disk *d, struct bytes *records);

/* The rest are for the file thread. */

/* Makes sure of the folder, and of the note that says which weights the owner stands for. Sets
 * *was_lost if the note had gone, as it has when somebody has emptied the folder. */
int disk_keep_folder(const struct disk *d, bool *was_lost, struct trit_error *err);
/* Whether a note says that this owner stands for other weights than the disk's. */
bool disk_is_of_other_weights(const struct disk *d, const struct digest *owner);

#endif
