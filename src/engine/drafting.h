/* The drafters' part in a step: proposing for all streams before the pass, and being shown the
 * pass afterwards. A drafter goes without whenever its memory cannot be spared. */
#ifndef TRIT_ENGINE_DRAFTING_H
#define TRIT_ENGINE_DRAFTING_H

#include "engine/state.h"

/* Sets each stream's round.n_drafts, and reserves the pages for them. With their anchors they take
 * at most `rows`, which is no more than LOGIT_ROWS. */
void drafting_propose(struct engine *e, struct task *const *streams, size_t count, size_t rows);

/* Returns the observer for a pass whose i-th segment is that of tasks[i], or NULL. */
const struct observer *drafting_observer(const struct engine *e, struct task *const *tasks,
                                         const struct batch *batch);
/* Shows the drafter that pass. `memories` has room for one for each segment. */
void drafting_ingest(struct engine *e, struct task *const *tasks, const struct pass *pass,
                     struct draft_memory *memories);

#endif
