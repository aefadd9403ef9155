/* Tool calls and JSON values, against those that a case expects. */
#ifndef TRIT_TOOLS_EVAL_CALLS_H
#define TRIT_TOOLS_EVAL_CALLS_H

#include "tools/eval/verdict.h"

enum { MAX_EXPECTED_CALLS = 16 };

/* As json_equal(), but numbers go by value: 2 is 2.0, and still not "2". */
bool values_equal(const json_t *a, const json_t *b);

int calls_check(const json_t *expected, struct trit_error *err);

/* Pairs each call that was made with a different expected one, in any order: made[i] is
 * expected[pairs[i]]. Fails the verdict if that cannot be done, and otherwise leaves it alone. */
int calls_match(const json_t *expected, const json_t *made, size_t pairs[MAX_EXPECTED_CALLS],
                struct eval_verdict *out, struct trit_error *err);

#endif
