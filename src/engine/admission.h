/* Admission decides which waiting task starts next, and from which cached prefix.
 *
 * The longest match goes first. A task waits while another of its tenant is computing a prefix that
 * it wants, and that other one stops just there, so that even a recurrent state can be shared. A
 * task is matched on arrival, and again only when the cache has changed and a place is free. */
#ifndef TRIT_ENGINE_ADMISSION_H
#define TRIT_ENGINE_ADMISSION_H

#include "engine/state.h"

/* Takes up the restores that are over, and starts what can be started. Returns whether any task has
 * moved. */
bool admission_run(struct engine *e);

#endif
