/* What the maker of a model set for it outside its files, as Ollama's Modelfile does. */
#ifndef TRIT_CHAT_MODEL_DEFAULTS_H
#define TRIT_CHAT_MODEL_DEFAULTS_H

#include "chat/settings.h"

/* These override the model's files and presets, and yield to the operator and to the request. A
 * zeroed one sets nothing. */
struct model_defaults {
    struct sampling_overrides sampling;
    struct number max_tokens;
    const char *system; /* It opens a conversation that has no system message, or is NULL. */
    const char *const *stop;
    size_t n_stop;
};

#endif
