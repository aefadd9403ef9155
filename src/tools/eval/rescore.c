#include "tools/eval/rescore.h"

#include "tools/eval/score.h"

int score_receipt(struct receipt *r, const struct sandbox *sandbox, const struct console *console,
                  struct trit_error *err)
{
    const struct trit_progress *progress = console_begin(console, "scoring", PROGRESS_CASES);
    size_t done = 0, scored = 0, changed = 0;
    const char *id;
    json_t *record;
    int rc = 0;
    json_object_foreach (r->records, id, record) {
        enum eval_outcome before = outcome_of(record);
        rc = progress_report(progress, done++, json_object_size(r->records), err);
        if (!rc)
            rc = score_record(record, sandbox, err);
        if (rc) {
            error_prefix(err, id);
            error_prefix(err, r->path);
            break;
        }
        enum eval_outcome after = outcome_of(record);
        scored += after <= OUTCOME_FAILED;
        if (after <= OUTCOME_FAILED && after != before) {
            changed++;
            log_printf(&console->notes, "%s: recorded as %s, but it %s", id, outcome_name(before),
                       outcome_name(after));
        }
    }
    console_end(console);
    if (!rc)
        log_printf(&console->notes, "scored %zu cases afresh; %zu changed", scored, changed);
    return rc;
}
