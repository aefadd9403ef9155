/* The values of --lora and --lora-scaled. */
#ifndef TRIT_CLI_LORA_OPTION_H
#define TRIT_CLI_LORA_OPTION_H

#include "cli/cli.h"

/* Adds "FILE", or if `scaled` "FILE:SCALE". As in llama.cpp there may be several between commas,
 * but a file that exists may have commas in its name. */
int loras_add(struct loras *list, const char *text, bool scaled, struct trit_error *err);
void loras_free(struct loras *list);

#endif
