/* Writing one node of the tree to the folder, a step at a time. save_policy.h decides which, and
 * when. */
#ifndef TRIT_ENGINE_CACHE_SAVE_H
#define TRIT_ENGINE_CACHE_SAVE_H

#include "engine/cache/disk.h"
#include "engine/cache/prompt_file.h"
#include "model/sequence.h"

/* Each page is dated this many nanoseconds after the one that follows it, and the last after the
 * prompt. So the files that others depend on are the last to go. */
enum { SAVE_DATE_STEP = 100 };

enum save_stage {
    SAVE_PLANNING, /* The file thread finds what is missing, and takes room for it. */
    SAVE_PAGES,
    SAVE_PROMPT,
    SAVE_OVER,
};

/* The caller fills the first group and zeroes the rest. It leaves all alone while `is_posted`. */
struct save {
    struct disk *disk;
    struct tenant tenant;
    struct keys keys;
    bool has_logits, is_ahead;
    int64_t date;
    bool may_delete; /* Without this, no file makes room for the save. */

    /* These tell how it went. */
    bool is_posted;
    enum save_stage stage;
    int rc; /* It is 0, FOLDER_IS_FULL or a failure. */
    struct trit_error error;
    bool lacks_room, folder_was_lost;
    struct bytes gone; /* These are the names of the prompts that had to make room. */

    struct file_job job;
    struct record prompt, *pages;
    struct prompt_layout layout;
    size_t *missing, n_missing, n_written; /* These list and count pages. */
    bool has_prompt;
    char *buffer;
    size_t n_buffered, state_done;
};

/* Starts to write the files of a prompt of the index, or to date those that are there. After a
 * save has ended for lack of room, it may be started again. */
void save_start(struct save *s, const struct index_node *prompt);
/* Downloads up to one step's bytes, and has them written. The save must be neither posted nor
 * over. `logits` must be given if the save has them. */
void save_step(struct save *s, const struct sequence *sequence, const float *logits);
void save_free(struct save *s);

#endif
