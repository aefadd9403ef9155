/* Puts a suite's cases to a model one at a time, and records each in a receipt. */
#ifndef TRIT_TOOLS_EVAL_RUN_H
#define TRIT_TOOLS_EVAL_RUN_H

#include "tools/eval/client.h"
#include "tools/eval/receipt.h"
#include "tools/eval/sandbox.h"
#include "tools/eval/suite.h"

struct run {
    const struct suite *suite;
    struct receipt *receipt; /* Its header's "request" has the user's fields for every request. */
    size_t limit;            /* Only this many of the first cases are run; 0 is all. */
    struct eval_client *client;
    struct sandbox sandbox;
    struct trit_progress progress; /* This counts the cases that were due. */
};

/* Counts the cases that the receipt has no final outcome for. It needs no client. */
size_t run_due(const struct run *run);
/* Runs those. A case that a failure cuts short is recorded as an error. */
int run_cases(const struct run *run, struct trit_error *err);

/* Returns how many processors other work keeps busy, judged over a quarter of a second (busy.c). */
double busy_processors(void);
/* Tells whether that many would disturb a timing on this machine. */
bool busy_enough_to_matter(double processors);

#endif
