/* How much device memory things take. It is known without a device, and in every build. */
#ifndef TRIT_COMPUTE_GPU_SIZES_H
#define TRIT_COMPUTE_GPU_SIZES_H

#include "compute/gpu/open.h"
#include "compute/gpu/params.h"
#include "compute/layouts.h"

enum {
    RUN_ROWS = 512,            /* the most in one dispatch of a product */
    UPLOAD_BYTES = 32 << 20,   /* on the host, for what goes to the device */
    DOWNLOAD_BYTES = 32 << 20, /* and for what comes back */
    TABLE_BYTES = 4 << 20,     /* for the parameters of one submission */
    BOUNCE_BYTES = 1 << 20,    /* for copies whose ranges overlap */
    BLOCK_BYTES = 64 << 20,    /* the least that is taken from the driver at once */
};

/* The working memory of the operations. */
enum scratch {
    SCRATCH_INPUTS,   /* MAX_PRODUCTS prepared forms of RUN_ROWS rows */
    SCRATCH_PARTIALS, /* of attention */
    SCRATCH_ARRIVALS, /* the delta rule's counters, which are zero between dispatches */
    SCRATCH_RANKS,    /* what the rounds of a selection keep */
    SCRATCH_COUNT,
};

size_t scratch_bytes(const struct workload *w, enum scratch which);
/* The part of SCRATCH_RANKS that finding the top k of one row takes. */
size_t sorting_bytes(size_t width, size_t k);

/* The kind is an enum matrix_layout. */
size_t slab_columns(uint32_t kind);
size_t slab_bytes(uint32_t kind);

#endif
