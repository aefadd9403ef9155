/* LM Studio's folder of models, which trit only reads. OWNER/NAME/ holds the files that were
 * downloaded from that repository, under their own names. */
#ifndef TRIT_HUB_LM_STUDIO_H
#define TRIT_HUB_LM_STUDIO_H

#include "hub/cache.h"
#include "hub/store.h"

#define LM_STUDIO "LM Studio"

/* Appends each complete model. What cannot be read is left out. */
int lm_studio_list(struct store *out, struct trit_error *err);
/* TRIT_E_NOT_FOUND unless all the files that the name chooses are there. They are chosen by their
 * names alone. */
int lm_studio_find(struct path *out, const struct model_name *name, struct trit_error *err);
/* Tells whether a path lies in that folder, and if so which repository it came from. */
bool lm_studio_repo_of(char repo[REPO_LIMIT], const char *path);

#endif
