/* The child's side: from a request to its stage. */
#include "base/system.h"
#include "model/placement/probe.h"
#include "tools/doctor/doctor.h"
#include "tools/doctor/stages.h"

static const struct {
    const char *task;
    int (*examine)(const struct exam *e, struct trit_error *err);
} STAGES[] = {
    {"kernels", examine_kernels}, {"models", examine_models}, {"limits", examine_limits},
    {"speed", examine_speed},     {"split", examine_split},   {"choice", examine_choices},
};

int doctor_answer(const json_t *request, const struct answer_sink *sink, struct trit_error *err)
{
    const struct span task = json_span(json_object_get(request, "task"));
    size_t i = 0;
    while (i < COUNT_OF(STAGES) && !span_equals(task, STAGES[i].task))
        i++;
    if (i == COUNT_OF(STAGES))
        return probe_answer(request, sink, err);

    struct exam e = {.device = json_span(json_object_get(request, "device")).data,
                     .argument = json_span(json_object_get(request, "argument")).data,
                     .quick = json_is_true(json_object_get(request, "quick")),
                     .sink = sink};
    int rc = device_check_name(e.device, err);
    if (!rc)
        rc = pool_new(&e.workers, min_size(default_threads(), POOL_MAX_THREADS), err);
    if (!rc)
        rc = STAGES[i].examine(&e, err);
    pool_free(e.workers);
    return rc;
}
