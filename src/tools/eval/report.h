/* Runs of one suite side by side. `runs` is an array of their summaries, which are called A, B and
 * so on. Whatever fails for want of memory shows in out->failed, or as NULL. */
#ifndef TRIT_TOOLS_EVAL_REPORT_H
#define TRIT_TOOLS_EVAL_REPORT_H

#include "tools/eval/summary.h"
#include "tools/eval/verdict.h"

enum { REPORT_MAX_RUNS = 6, REPORT_HASH_DIGITS = 12 };

/* Writes Markdown tables, aligned for a terminal. */
void report_text(struct bytes *out, const json_t *runs);
/* Writes a page that loads nothing and has no script. The summaries must be in full. */
void report_html(struct bytes *out, const json_t *runs);

/* What both are made of (report_rows.c) */

/* Returns rows of strings that say what was run and how it went. The first is the heading. */
json_t *report_overview(const json_t *runs);
/* Writes how many outputs of two runs or more are identical, with no newline. */
void report_agreement(struct bytes *out, const json_t *runs);

/* Returns an object with every key that any run has in `field`, in order. */
json_t *report_keys(const json_t *runs, const char *field);

static inline const json_t *report_item(const json_t *runs, size_t run, const char *field,
                                        const char *key)
{
    return json_object_get(json_object_get(json_array_get(runs, run), field), key);
}

static inline size_t tally_scored(const json_t *tally)
{
    return count_at(tally, "passed") + count_at(tally, "failed");
}

/* Returns "same" or "differs", or "" unless every run has an output for the case. */
const char *report_likeness(const json_t *runs, const char *id);
/* Writes "12/16 (75%)", or "-" if nothing was scored. `unfenced` adds what would pass with no
 * fence. */
void report_score(struct bytes *out, const json_t *tally, bool unfenced);
/* Writes "81.2 (79.0 to 83.4)", or "-". */
void report_spread(struct bytes *out, const json_t *spread);

#endif
