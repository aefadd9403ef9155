/* One step of the engine: admit, take pages, fill a batch, run one pass, and note what follows. */
#ifndef TRIT_ENGINE_STEP_H
#define TRIT_ENGINE_STEP_H

#include "engine/batching.h"

/* Returns false if no task could go on. The tasks that advanced are left to be reported. */
bool step_run(struct engine *e, struct batching *b);

#endif
