/* The cache folder as a whole: making it, listing it, and keeping it to its size. One thread at a
 * time uses a folder, though any may read its path and its limit. */
#ifndef TRIT_ENGINE_CACHE_FOLDER_H
#define TRIT_ENGINE_CACHE_FOLDER_H

#include "engine/cache/record.h"

/* A zeroed one is closed. */
struct folder {
    char *path;
    uint64_t limit;
    uint64_t spare; /* This many bytes may be written before the files are counted again. */
};

/* Makes the folder and its parents if need be. It is made private to the user, unless it holds
 * files other than the cache's. */
int folder_open(struct folder *f, const char *path, uint64_t limit, struct trit_error *err);
void folder_close(struct folder *f);
/* Makes the folder again if it has been deleted. */
int folder_remake(const struct folder *f, struct trit_error *err);

/* Appends the record of each file to `records`, with as much of its owner as its name shows. */
int folder_list(const struct folder *f, struct bytes *records, struct trit_error *err);

/* This is no failure: the room is taken by files that have been used more recently. */
enum { FOLDER_IS_FULL = 1 };

/* Takes room for `bytes`, within the limit and without touching the disk's reserve. To that end it
 * deletes files of any owner that were last used before `date`, the oldest first, and appends the
 * names of the prompts among them to `gone`. If that would not be enough it deletes none. */
int folder_take_room(struct folder *f, uint64_t bytes, int64_t date, struct bytes *gone,
                     struct trit_error *err);

#endif
