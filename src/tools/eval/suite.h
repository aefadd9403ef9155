/* A suite: cases to put to a model, each with what it expects. docs/quality.md has the format.
 *
 * However it was written or made, a case here stands by itself: its turns are in "turns", its tools
 * are spelt out, its images are data URLs, and the header's defaults have been applied. */
#ifndef TRIT_TOOLS_EVAL_SUITE_H
#define TRIT_TOOLS_EVAL_SUITE_H

#include "tools/console/console.h"
#include "tools/eval/fields.h"

#define SUITE_NAMES "quick, tools, humaneval, needle or throughput"

enum { SUITE_VERSION = 1, SUITE_MAX_BYTES = 256 << 20, SUITE_MAX_CASES = 100000 };

/* It starts zeroed. */
struct suite {
    json_t *name;
    json_t *header; /* This is as it was written, or NULL if there was none. */
    json_t *cases;  /* This object has them by id, in order. */
    bool has_images;

    char *folder; /* Its images are here or, if this is NULL, among the assets. */
    size_t size;  /* The cases take this many bytes so far. */
};

/* These shape the suites that are made to order. Zero stands for a default. */
struct suite_options {
    const char *problems;          /* humaneval */
    struct counts lengths, depths; /* needle */
    size_t repetitions;            /* throughput */
};

/* `name` is one of SUITE_NAMES, or a path. An option that is not that suite's is TRIT_E_ARGUMENT.
 * The caller frees *out, even after a failure. */
int suite_open(struct suite *out, const char *name, const struct suite_options *options,
               struct trit_error *err);
void suite_free(struct suite *s);

/* Appends the suite as a file that needs no other. Its SHA-256 is the suite's. */
void suite_print(const struct suite *s, struct bytes *out);

/* For the makers of suites */

/* Takes over one line of the format: the header or a case. */
int suite_add(struct suite *s, json_t *line, struct trit_error *err);
json_t *suite_header(const char *name, const char *about);
/* Turns the bytes of an image file into a data URL. */
int suite_image(json_t **out, struct span file, struct trit_error *err);

int suite_make_humaneval(struct suite *s, const struct suite_options *o, struct trit_error *err);
int suite_make_needle(struct suite *s, const struct suite_options *o, struct trit_error *err);
int suite_make_throughput(struct suite *s, const struct suite_options *o, struct trit_error *err);

#endif
