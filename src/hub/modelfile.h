/* The SYSTEM and PARAMETER lines of an Ollama model's Modelfile, which are blobs of its store. */
#ifndef TRIT_HUB_MODELFILE_H
#define TRIT_HUB_MODELFILE_H

#include "chat/model_defaults.h"
#include "hub/ollama_layers.h"

/* Starts zeroed. The defaults point into the rest. */
struct modelfile {
    struct model_defaults defaults;
    struct bytes system;
    json_t *parameters;
    const char **stop;
};

/* Reads the layers, which lie beside the blob of the weights. Zeroed layers give no defaults. The
 * caller frees *out, even after a failure. */
int modelfile_read(struct modelfile *out, const char *weights, const struct ollama_layers *layers,
                   struct trit_error *err);
void modelfile_free(struct modelfile *m);

#endif
