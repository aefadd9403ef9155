/* The numbers that a schema allows, in exact decimal arithmetic: whole parts up to INT64_MAX, which
 * is what Jansson reads, and 18 places. */
#ifndef TRIT_TEXT_GRAMMAR_RANGE_H
#define TRIT_TEXT_GRAMMAR_RANGE_H

#include <jansson.h>

#include "base/common.h"

/* In units of the last place. */
typedef __int128 decimal;

#define DECIMAL_ONE ((decimal)1000000000000000000)
#define DECIMAL_MAX (INT64_MAX * DECIMAL_ONE)

/* The multiples of `step` from `min` to `max`. */
struct range {
    decimal min, max, step;
    bool integer; /* written without a point */
    bool bounded; /* by the schema; such numbers are written without an exponent */
};

struct range range_all(bool integer);
/* An exclusive bound also keeps out the decimals that a reader would round to it. */
void range_raise_min(struct range *r, const json_t *bound, bool exclusive);
void range_lower_max(struct range *r, const json_t *bound, bool exclusive);
/* Returns false, and changes nothing, if the step is not positive or has no room in a decimal. */
bool range_require_multiple(struct range *r, const json_t *step);

/* Whether the range has a number from `low` to `high`. */
bool range_meets(const struct range *r, decimal low, decimal high);
bool range_has(const struct range *r, const json_t *number);

#endif
