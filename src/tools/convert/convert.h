/* Rewrites a model as GGUF, in another packing if need be. Weights stream through a few megabytes,
 * and nothing is lost unless the options allow it. */
#ifndef TRIT_TOOLS_CONVERT_CONVERT_H
#define TRIT_TOOLS_CONVERT_CONVERT_H

#include "base/error.h"
#include "format/packing.h"

struct convert_options {
    enum packing type;   /* The matrices get this. PACK_COUNT keeps each one's own. */
    bool lossy;          /* Weights may be rounded, and what has no place left out. */
    struct trit_log log; /* This is told of each such loss. */
};

/* A folder's vision tower becomes a file of its own. */
enum convert_part { CONVERT_MODEL, CONVERT_TOWER };

/* A sink takes the output, in order. */
struct convert_sink {
    int (*write)(void *user, const void *data, size_t size, struct trit_error *err);
    void *user;
    struct trit_progress progress; /* This counts the bytes written. */
};

struct conversion;

/* Decides all that can be decided without reading weights. */
int conversion_open(struct conversion **out, const char *path,
                    const struct convert_options *options, struct trit_error *err);
/* NULL is ignored. */
void conversion_close(struct conversion *c);

/* Returns the size of a part's file, or 0 if there is no such part. */
uint64_t conversion_bytes(const struct conversion *c, enum convert_part part);
/* Returns the type of most of the weights that the model's file gets. */
enum packing conversion_packing(const struct conversion *c);
/* Fails at the first weight that would change, unless that is allowed. */
int conversion_write(const struct conversion *c, enum convert_part part,
                     const struct convert_sink *sink, struct trit_error *err);

#endif
