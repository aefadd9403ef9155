/* What one of Ollama's manifests says. */
#ifndef TRIT_HUB_OLLAMA_MANIFEST_H
#define TRIT_HUB_OLLAMA_MANIFEST_H

#include <jansson.h>

#include "hub/cache.h"

struct manifest {
    /* Each is the SHA-256 of a blob, or "" if there is no such layer. */
    struct blob_name weights, tower, adapter;
    uint64_t size;     /* The weights have this many bytes. */
    const char *fault; /* This says why trit cannot run the model, or is NULL. */
    bool has_settings; /* It has a template, a system prompt, messages or parameters. */
};

struct manifest manifest_read(const json_t *root);

#endif
