/* What one of Ollama's manifests says. */
#ifndef TRIT_HUB_OLLAMA_MANIFEST_H
#define TRIT_HUB_OLLAMA_MANIFEST_H

#include <jansson.h>

#include "hub/ollama_layers.h"

struct manifest {
    /* Each is the SHA-256 of a blob, or "" if there is no such layer. */
    struct blob_name weights, tower;
    struct ollama_layers layers;
    uint64_t size;     /* The weights have this many bytes. */
    const char *fault; /* This says why trit cannot run the model, or is NULL. */
    bool has_template;
};

struct manifest manifest_read(const json_t *root);

#endif
