/* The stage that tells what "auto" would choose. It measures afresh, in children of its own. */
#include "model/placement/choice.h"
#include "tools/doctor/shapes.h"
#include "tools/doctor/stages.h"

static int tell_choice(const struct exam *e, const char *name, enum known_shape which,
                       struct trit_error *err)
{
    const struct model_shape shape = known_shape(which, PACK_PQ2_0);
    const struct trit_model_options options = {.probe_program = e->argument,
                                               .speculation = TRIT_SPEC_OFF};
    struct checkpoint *c = NULL;
    struct device_choice choice;
    int rc = random_model_open(&c, &shape, err);
    if (!rc)
        rc = device_choose(&choice, c, &options, NULL, err);
    if (!rc)
        rc = exam_note(e, err, "%s: %s.", name,
                       *choice.why ? choice.why : "auto chose the CPU, since it found no GPU");
    random_model_close(c);
    return rc;
}

int examine_choices(const struct exam *e, struct trit_error *err)
{
    const int rc = tell_choice(e, "The ternary 2B", SHAPE_2B, err);
    return rc || e->quick ? rc : tell_choice(e, "The ternary 27B", SHAPE_27B, err);
}
