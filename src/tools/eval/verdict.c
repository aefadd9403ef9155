#include "tools/eval/verdict.h"

#include <stdarg.h>
#include <stdio.h>

void verdict_set(struct eval_verdict *v, enum eval_outcome outcome, const char *format, ...)
{
    *v = (struct eval_verdict){.outcome = outcome};
    va_list args;
    va_start(args, format);
    vsnprintf(v->reason, sizeof v->reason, format, args);
    va_end(args);
}

const char *outcome_name(enum eval_outcome outcome)
{
    static const char *const names[] = {"passed", "failed", "timed", "skipped", "error", "not run"};
    return names[outcome];
}

enum eval_outcome outcome_of(const json_t *record)
{
    enum eval_outcome outcome = OUTCOME_PASSED;
    while (outcome < N_OUTCOMES && !span_equals(span_at(record, "outcome"), outcome_name(outcome)))
        outcome++;
    return outcome;
}

int verdict_store(json_t *record, const struct eval_verdict *v, struct trit_error *err)
{
    json_t *fields =
        json_pack("{ss so sb}", "outcome", outcome_name(v->outcome), "reason",
                  string_of(span_of(v->reason)), "passes_unfenced", v->passes_unfenced);
    return json_object_update_new(record, fields) ? fail_nomem(err) : 0;
}
