/* Making and adding the benchmarks' results. */
#ifndef TRIT_TOOLS_BENCH_RESULT_H
#define TRIT_TOOLS_BENCH_RESULT_H

#include "compute/profile.h"
#include "tools/bench/bench.h"

struct bench_test {
    size_t n_prompt, n_gen, depth; /* One of the first two is 0. */
    size_t streams;                /* This many decode at once. */
    size_t repetitions;
    double *rates; /* Each repetition has its tokens a second. */

    /* These are totals over the repetitions. */
    size_t tokens;
    double seconds, sampling_seconds;
    struct profile profile;
};

/* Describes a finished test of speed; NULL if memory ran out. */
json_t *bench_result(const struct bench_setup *setup, const struct bench_test *test);
/* Takes over `result`, which is NULL if memory ran out. */
int bench_add(const struct bench_setup *setup, json_t *result, struct trit_error *err);

#endif
