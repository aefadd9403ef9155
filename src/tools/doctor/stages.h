/* The stages of the report that run in a child. */
#ifndef TRIT_TOOLS_DOCTOR_STAGES_H
#define TRIT_TOOLS_DOCTOR_STAGES_H

#include "tools/doctor/exam.h"

/* checks.c: every kernel of every variant, and then whole models, with a folder of fixtures. */
int examine_kernels(const struct exam *e, struct trit_error *err);
int examine_models(const struct exam *e, struct trit_error *err);

/* choices.c: what "auto" would choose. The argument is the trit program. */
int examine_choices(const struct exam *e, struct trit_error *err);

/* limits.c: copies, launches and products. */
int examine_limits(const struct exam *e, struct trit_error *err);

/* speed.c: the passes of a model in a packing, on the device alone or shared with the CPU. */
int examine_speed(const struct exam *e, struct trit_error *err);
int examine_split(const struct exam *e, struct trit_error *err);

#endif
