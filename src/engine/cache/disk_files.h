/* The files of the disk tier: their names, their envelope, and the folder's size. */
#ifndef TRIT_ENGINE_CACHE_DISK_FILES_H
#define TRIT_ENGINE_CACHE_DISK_FILES_H

#include "base/digest.h"
#include "base/file.h"

enum record_kind { RECORD_PAGE, RECORD_PROMPT, RECORD_MODEL, RECORD_KINDS };

enum { RECORD_NAME_SIZE = 96 };

/* A zeroed one is closed. */
struct folder {
    char *path;
    uint64_t limit;
    struct digest owner; /* of the model and its settings; zeros for files that belong to none */
};

/* What a file is found by. */
struct record {
    enum record_kind kind;
    struct digest name;
};

/* Makes the folder, and its parents, private to the user if they are new. */
int folder_open(struct folder *f, const char *path, uint64_t limit, struct trit_error *err);
void folder_close(struct folder *f);
/* Calls `found` for each prompt of the owner. Returns how many other owners have. */
size_t folder_list(const struct folder *f, void (*found)(void *user, struct record r), void *user);
/* Deletes our files, of any owner, longest unused first, until `bytes` more fit. */
void folder_make_room(const struct folder *f, uint64_t bytes);

uint64_t record_file_bytes(uint64_t payload);
/* The file appears whole or not at all. */
int record_write(const struct folder *f, struct record r, struct span payload,
                 struct trit_error *err);
/* Reads and checks the payload, which the caller frees with block_free(). With `most` below its
 * size it reads only that much, and cannot check it. */
int record_read(const struct folder *f, struct record r, size_t most, void **payload, size_t *size,
                struct trit_error *err);
/* Dates a file `rank` microseconds after now; false if there is none. */
bool record_touch(const struct folder *f, struct record r, size_t rank);
bool record_exists(const struct folder *f, struct record r);
void record_delete(const struct folder *f, struct record r);

#endif
