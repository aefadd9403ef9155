/* What a receipt adds up to. */
#ifndef TRIT_TOOLS_EVAL_SUMMARY_H
#define TRIT_TOOLS_EVAL_SUMMARY_H

#include "tools/eval/receipt.h"

struct measure {
    const char *key, *name, *unit;
};

enum { N_MEASURES = 3 };
extern const struct measure measures[N_MEASURES];

/* Makes an array of summaries, which the caller frees, even after a failure. Each is the receipt's
 * header, with these fields more:
 *
 *   receipt        its path
 *   total          a count for each outcome and for "not run", "passes_unfenced" and "busy"
 *   groups         by name, the same counts; and for each measure that was timed, its "median",
 *                  "min", "max" and "samples"
 *   output_sha256  of all that the model said
 *   results        by id, each record with an "output_sha256" of its own; and with its exchanges
 *                  only if `in_full`
 */
int summary_make_all(json_t **out, const struct receipt *receipts, size_t count, bool in_full,
                     struct trit_error *err);

#endif
