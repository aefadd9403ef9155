/* What the files of every system build on. */
#ifndef TRIT_BASE_OS_COMMON_H
#define TRIT_BASE_OS_COMMON_H

#include "base/os/os.h"

#if defined(__linux__) && !defined(__ANDROID__) && (defined(__x86_64__) || defined(__aarch64__))
#define HAS_SANDBOX 1
#else
#define HAS_SANDBOX 0
#endif

/* A draft that needs a name gets this one, with random letters at its end. */
#define DRAFT_PATTERN ".trit-unfinished-XXXXXX"

enum { RANDOM_LETTERS = 6, NAME_TRIES = 100 };

/* A killed process is given up after this, since one that is stuck in a driver may never end. */
enum { DYING_SECONDS = 5 };

bool is_draft_name(const char *name);
/* Replaces the last RANDOM_LETTERS of a name, and returns a cause. */
int randomize_name(char *name);

/* Adds a copy of the name to `list`, an array of pointers, unless it is "." or "..". */
int names_add(struct bytes *list, const char *name);
/* Moves the list to *out and sorts it, or frees it if `cause` is a failure. Returns `cause`. */
int names_finish(struct os_names *out, struct bytes *list, int cause);

#endif
