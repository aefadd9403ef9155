/* One of Ollama's models may be weights and a LoRA adapter under one name. */
#ifndef TRIT_CLI_OWN_ADAPTER_H
#define TRIT_CLI_OWN_ADAPTER_H

#include "cli/cli.h"
#include "hub/hub.h"

/* Rewrites such a MODEL as if the user had given its weights and --lora, in a command that can
 * apply it. The options then point into *parts, whose paths the caller frees afterwards. */
int own_adapter_spell_out(struct options *o, struct hub_model *parts, struct trit_error *err);

#endif
