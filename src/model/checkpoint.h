/* A model on disk, GGUF or safetensors, described and checked but not loaded. */
#ifndef TRIT_MODEL_CHECKPOINT_H
#define TRIT_MODEL_CHECKPOINT_H

#include "format/safetensors.h"
#include "model/hparams.h"

enum container { CONTAINER_GGUF, CONTAINER_MLX, CONTAINER_HF };

struct checkpoint {
    char *path; /* the file or the folder */
    enum container container;
    struct gguf gguf;               /* CONTAINER_GGUF */
    struct safetensors safetensors; /* the others */
    struct safetensors mtp_head;    /* their folder mtp/, if they have one */
    json_t *config;                 /* the others */
    json_t *manifest;               /* their hadamard_packing.json, or NULL */

    struct hparams hp;
    enum packing packing; /* of most weights; for MLX, the GGUF type with the same codes */
    uint64_t parameters;  /* of the forward pass */
    uint64_t file_bytes;
    uint64_t memory_bytes; /* the weights once loaded */
    bool tied;             /* the embedding is also the head */
    int rotation_version;  /* 0 if the weights are not rotated */
    size_t rotation_block;
    struct model_plan *plan;
};

/* `quantize` plans the float matrices of a safetensors folder as Q8_0. */
int checkpoint_open(struct checkpoint **out, const char *path, bool quantize,
                    struct trit_error *err);
/* This is the second half of that, for a caller that has set `path` and opened `gguf` itself. It
 * reads none of a GGUF's tensors. */
int checkpoint_describe(struct checkpoint *c, bool quantize, struct trit_error *err);
void checkpoint_close(struct checkpoint *c);
/* Returns each file of tensors in turn, and then NULL. */
const struct file *checkpoint_file(const struct checkpoint *c, size_t index);

#endif
