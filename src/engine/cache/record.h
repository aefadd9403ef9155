/* One file of the cache folder: its name, and the envelope that vouches for its payload.
 * docs/caching.md has the format. Any thread may call these. */
#ifndef TRIT_ENGINE_CACHE_RECORD_H
#define TRIT_ENGINE_CACHE_RECORD_H

#include "base/bytes.h"
#include "base/digest.h"
#include "base/os/os.h"

enum record_kind { RECORD_PAGE, RECORD_PROMPT, RECORD_MODEL, RECORD_KINDS };

enum {
    RECORD_ENVELOPE = 120,   /* This many bytes come before the payload. */
    RECORD_OWNER_SHOWN = 8,  /* A file's name holds this many bytes of its owner. */
    RECORD_MAX_FOLDER = 3800 /* A folder's path has at most this many bytes. */
};

/* What a file is found by. */
struct record {
    enum record_kind kind;
    struct digest owner; /* It stands for a model and its settings, and is zeros for a note. */
    struct digest name;
};

struct record_path {
    char text[RECORD_MAX_FOLDER + 128];
};

struct record_path record_path(const char *folder, const struct record *r);
/* Reads a file's name, which shows only the start of the owner. Returns what follows the record's
 * part of the name, or NULL if the name is no record's. */
const char *record_parse_name(struct record *r, const char *name);
/* Takes the whole owner from the file. */
int record_find_owner(const char *folder, struct record *r, struct trit_error *err);

/* The file appears whole or not at all, and only its user can read it. */
int record_write(const char *folder, const struct record *r, const void *payload, size_t size,
                 struct trit_error *err);
/* Reads and checks a payload that must have this size. The status is TRIT_E_NOT_FOUND if there is
 * no file, TRIT_E_FORMAT if it is damaged, and TRIT_E_UNSUPPORTED if it is not ours to read. */
int record_read(const char *folder, const struct record *r, void *payload, size_t size,
                struct trit_error *err);
/* Checks the envelope, reads up to `most` bytes of the payload unchecked, and gives its size. */
int record_peek(const char *folder, const struct record *r, void *start, size_t most,
                uint64_t *size, struct trit_error *err);
int record_fail_damaged(const char *folder, const struct record *r, struct trit_error *err);

/* A file that is gone already is no failure. */
int record_delete(const char *folder, const struct record *r, struct trit_error *err);

/* A file's date is that of its last use, in nanoseconds since 1970. */

int64_t record_date_now(void);
/* A date in the future counts as the oldest, or its file could never make room. */
int64_t record_date_of(const struct os_info *file, int64_t now);
/* With `only_later`, a later date that the file has stays. Returns false if there is no file. */
bool record_set_date(const char *folder, const struct record *r, int64_t date, bool only_later);

#endif
