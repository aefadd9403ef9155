/* From the options of `run`, the catalog and the model's file to the settings of one reply. */
#ifndef TRIT_CLI_SETTINGS_H
#define TRIT_CLI_SETTINGS_H

#include "cli/run_state.h"

/* Parses one --logit-bias. */
int settings_parse_bias(struct logit_bias *out, const char *text, struct trit_error *err);

enum thinking settings_effort(enum think think);
/* What to ask of the chat template. */
enum thinking settings_thinking(const struct run_state *s);
/* Everything but the callback. The result borrows from both arguments. */
struct generate_options settings_for(const struct run_state *s, const struct chat_prompt *prompt);

#endif
