/* The seam between the GPUs' host code and a driver. The host code packs, allocates, stages and
 * plans. A driver opens a device, allocates blocks, copies, launches, waits, and states its tiles.
 *
 * Copies and dispatches are recorded in order, and submitted when the host needs a result or room.
 * A driver may start them sooner, but a submission is always waited for, so after one the device is
 * idle. The first failure is kept, and after it a driver is asked only to free and to close.
 */
#ifndef TRIT_COMPUTE_GPU_DRIVER_H
#define TRIT_COMPUTE_GPU_DRIVER_H

#include "base/memory.h"
#include "compute/gpu/sizes.h"

enum {
    MAX_PARAMS_BYTES = 1024,
    ALIGNMENT = 256, /* of buffers and tables; no device asks for more */
    /* A launch may take this much of the tables for its parameters. */
    LAUNCH_TABLE_BYTES = ALIGNMENT + 2 * MAX_PARAMS_BYTES,
    MAX_TOUCHED = 64,
    HUNG_SECONDS = 120, /* a device that takes longer over a submission is given up */
};

enum memory_use { MEMORY_DEVICE, MEMORY_UPLOAD, MEMORY_DOWNLOAD };

/* One allocation of the driver's. */
struct gpu_block {
    enum memory_use use;
    size_t bytes, free_bytes;
    device_address address;
    uint8_t *mapped;       /* of the host's blocks */
    void *handles;         /* whatever else the driver needs */
    struct buffer *ranges; /* used and free, in order */
    struct gpu_block *next;
};

struct buffer {
    struct gpu_block *block;
    size_t offset, bytes;
    bool used;
    struct buffer *before, *after;
};

/* Some bytes of a block. */
struct block_place {
    const struct gpu_block *block;
    size_t offset;
};

struct transfer {
    struct block_place to, from; /* without a block to copy from, whole words are zeroed */
    size_t bytes;
    bool waits; /* if not, it is independent of the transfers just before it */
};

enum kernel_name {
    KERNEL_PREPARE,
    KERNEL_PRODUCT_FEW,
    KERNEL_PRODUCT_TILED,
    KERNEL_UNROTATE,
    KERNEL_NORMALIZE,
    KERNEL_MIX_ROWS,
    KERNEL_SORT_RUNS,
    KERNEL_GATHER,
    KERNEL_ATTENTION_STORE,
    KERNEL_ATTENTION_SPAN,
    KERNEL_ATTENTION_MERGE,
    KERNEL_DELTA_CONVOLVE,
    KERNEL_DELTA_NET,
    KERNEL_DELTA_GATE,
    KERNEL_COUNT,
};

struct kernel {
    enum kernel_name name;
    uint32_t constants[3]; /* for a driver that specialises its kernels as it runs */
};

struct dispatch {
    struct kernel kernel;
    size_t groups[3];
    enum operation operation;
    double work;    /* roughly, in multiply-adds */
    size_t first_y; /* of a piece: the number of its first workgroup along y */
};

struct gpu;

/* What one workgroup of a driver's kernels takes on. */
struct tiles {
    bool fragments; /* slabs are in the order of tensor cores' operands (params.h) */

    size_t few_tokens;               /* of the product for few, which takes SLAB_ROWS rows */
    size_t float_tokens, float_rows; /* likewise where the weights are floats; they divide those */
    size_t lone_tokens; /* with at most this many, a workgroup for floats takes only one */
    size_t tiled_tokens, tiled_rows, tiled_gated_rows;
    size_t least_tiled_groups; /* with fewer, the product for few fills the device better */
    /* The tiled product takes no floats, one kind of slab at a time, and no gate with another
     * input. */
    bool tiled_uniform;

    /* How many queries of one KV head a workgroup takes, if `queries` of them are to be attended to
     * `times` over. NULL stands for QUERIES. */
    size_t (*attention_queries)(struct gpu *g, const struct attention_params *p, size_t queries,
                                size_t times);
    size_t sweep_queries; /* that fill the device without sharing out their spans; 0 if none do */
    size_t merge_spans;   /* if not 0, more than this are folded before the last merge */
    bool always_merges;   /* the kernel that attends never writes the output itself */
    bool wide_partials;   /* they are aligned, and have a top and a total for each 32 channels */

    size_t delta_dim;    /* the largest head of the delta rule */
    size_t delta_tokens; /* the most of a segment in one dispatch */
    /* If not 0, a workgroup takes this many columns of a head. The convolution and the gated norm,
     * which need whole heads, are then dispatches of their own. */
    size_t delta_columns;
};

struct extent {
    device_address begin, end;
};

/* What has been recorded and not yet submitted. */
struct recording {
    bool open;
    bool dispatched;                    /* since the last transfer */
    struct extent touched[MAX_TOUCHED]; /* by the transfers since the last that waited */
    size_t n_touched;
    size_t dispatches;       /* before the one that is being launched */
    size_t uploaded, tabled; /* bytes of the two staging blocks */
    size_t tables_sent;      /* of those tabled, that the driver has taken */
    double work;             /* in multiply-adds */
};

/* A driver's own state starts with this. */
struct gpu {
    struct backend backend;
    const struct gpu_driver *driver;
    struct trit_error failure;

    /* The driver's `open` sets these, and the back end's device, kernels and notice. */
    struct gpu_facts facts;
    struct tiles tiles;
    size_t most_groups[3];
    double most_work; /* in a submission, so that no watchdog takes it for a hang */
    /* A bit for each variant of the kernels that is in use. `open` sets all that the device can
     * run. A driver clears one whose kernel it cannot compile. */
    unsigned variants;

    struct heap matrices;
    struct gpu_block *blocks;                            /* the device's */
    struct gpu_block *uploads, *downloads, *table_stage; /* the host's */
    struct buffer *tables, *bounce, *scratch[SCRATCH_COUNT];
    struct workload workload;
    size_t partial_bytes; /* of SCRATCH_PARTIALS, that a wave of attention may use */

    struct recording recording;
};

struct gpu_driver {
    size_t state_bytes; /* at least sizeof(struct gpu) */
    int (*survey)(struct gpu_listing *out, const struct gpu_options *options,
                  struct trit_error *err);
    /* `open` may report a failure in g->failure too. The state starts zeroed, and is closed even if
     * opening fails. Blocks are freed before. */
    int (*open)(struct gpu *g, const struct gpu_options *options, struct trit_error *err);
    void (*close)(struct gpu *g);

    /* Backs a block of the given use and size, or returns false. It is freed either way. */
    bool (*block_new)(struct gpu *g, struct gpu_block *block);
    void (*block_free)(struct gpu *g, struct gpu_block *block);

    /* These three report a failure in g->failure. A dispatch waits for all before it, and sees in
     * g->tables the first g->recording.tabled bytes of g->table_stage. The bytes of an upload are
     * written only after `copy` has returned. */
    void (*copy)(struct gpu *g, const struct transfer *t);
    void (*launch)(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes);
    void (*submit)(struct gpu *g);
    /* `launch` heeds first_y, so a dispatch of more than most_work is split among submissions. */
    bool takes_pieces;
    const char *const *variant_names; /* by the number of the bit */
};

extern const struct gpu_driver cuda_driver, vulkan_driver;

static inline device_address address_of(const struct buffer *buffer)
{
    return buffer ? buffer->block->address + buffer->offset : 0;
}

/* Returns the offset of the room, which the caller knows to be there. */
static inline size_t take_table_room(struct gpu *g, size_t bytes)
{
    const size_t offset = g->recording.tabled;
    g->recording.tabled += round_up(bytes, ALIGNMENT);
    return offset;
}

/* Returns the offset of the tables that the driver has yet to copy to the device, which it must now
 * do. They end at g->recording.tabled. */
static inline size_t take_unsent_tables(struct gpu *g)
{
    const size_t offset = g->recording.tables_sent;
    g->recording.tables_sent = g->recording.tabled;
    return offset;
}

#endif
