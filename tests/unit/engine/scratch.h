/* A temporary folder of plain files. */
#ifndef TRIT_TESTS_SCRATCH_H
#define TRIT_TESTS_SCRATCH_H

#include "unit.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct scratch {
    char path[512];
};

static inline struct scratch scratch_new(void)
{
    struct scratch s;
    snprintf(s.path, sizeof s.path, "%s/trit-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    assert_non_null(mkdtemp(s.path));
    return s;
}

/* The caller frees the result with globfree(). */
static inline glob_t scratch_files(const struct scratch *s, const char *pattern)
{
    char full[600];
    glob_t found = {0};
    snprintf(full, sizeof full, "%s/%s", s->path, pattern);
    glob(full, 0, NULL, &found);
    return found;
}

static inline void scratch_free(const struct scratch *s)
{
    glob_t files = scratch_files(s, "*");
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    globfree(&files);
    assert_int_equal(rmdir(s->path), 0);
}

#endif
