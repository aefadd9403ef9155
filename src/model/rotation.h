/* Bonsai 2's Hadamard rotation. A container describes it in its own way, and a reader for each
 * enters it in the checkpoint's plan.
 *
 * A rotated model read the wrong way still loads, and writes noise. So the readers refuse anything
 * unexpected. */
#ifndef TRIT_MODEL_ROTATION_H
#define TRIT_MODEL_ROTATION_H

#include "model/plan.h"

/* Each does nothing if the checkpoint is not rotated. */
int rotation_read_gguf(struct checkpoint *c, struct trit_error *err);
int rotation_read_folder(struct checkpoint *c, struct trit_error *err);

/* The readers' tools, in rotation.c */

#define rotation_refuse(err, ...) \
    fail((err), TRIT_E_FORMAT, "invalid Hadamard rotation: " __VA_ARGS__)

bool rotation_is_block_size(double n);
/* Returns the matrix that this tensor holds, or NULL if there is none or it cannot be rotated. */
struct weight_plan *rotation_find_matrix(struct model_plan *plan, const char *name);
/* Takes over r.signs. Equal rotations are shared, so that an input is transformed only once. */
int rotation_add(const struct rotation_plan **out, struct model_plan *plan, struct rotation_plan r,
                 struct trit_error *err);
/* Returns the first rotation of that width, or NULL. */
const struct rotation_plan *rotation_for_width(const struct model_plan *plan, size_t width);
/* Refuses a head that shares a rotated embedding unless the checkpoint has `declared` that, and the
 * declaration where it is untrue. */
int rotation_check_tying(const struct checkpoint *c, bool declared, struct trit_error *err);

#endif
