/* Learns what a template does, by having it render short conversations. */
#ifndef TRIT_TEXT_HABITS_H
#define TRIT_TEXT_HABITS_H

#include "text/template.h"

/* Fills in the learned part of a chat whose template is compiled. It fails only if memory runs out.
 */
int habits_learn(struct chat *chat, struct trit_error *err);

#endif
