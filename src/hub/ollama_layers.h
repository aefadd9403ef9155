/* What tells Ollama's models apart when they share their weights. */
#ifndef TRIT_HUB_OLLAMA_LAYERS_H
#define TRIT_HUB_OLLAMA_LAYERS_H

#include <string.h>

#include "hub/listing.h"

/* Each is the SHA-256 of a blob, or "" if there is no such layer, as in any other model. */
struct ollama_layers {
    struct blob_name adapter, system, parameters;
};

static inline bool ollama_layers_equal(const struct ollama_layers *a, const struct ollama_layers *b)
{
    return !strcmp(a->adapter.hex, b->adapter.hex) && !strcmp(a->system.hex, b->system.hex) &&
           !strcmp(a->parameters.hex, b->parameters.hex);
}

#endif
