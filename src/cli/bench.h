/* One speed test: bench.c runs it, and bench_report.c prints it. */
#ifndef TRIT_CLI_BENCH_H
#define TRIT_CLI_BENCH_H

#include "cli/json.h"
#include "compute/profile.h"

struct bench_test {
    size_t n_prompt, n_gen, depth; /* one of the first two is 0 */
    size_t repetitions;
    double *rates; /* tokens a second, for each repetition */

    /* Over all the repetitions. */
    size_t tokens;
    double seconds, sampling_seconds;
    struct profile profile;
};

struct bench_setup {
    const struct options *o;
    const char *path;
    struct trit_model *model;
    double load_seconds;
};

/* A finished test under llama-bench's keys, and some more. */
json_t *bench_result(const struct bench_setup *setup, const struct bench_test *test);
/* These print results. */
void bench_print_row(const json_t *result, bool first);
void bench_print_profile(const json_t *result);

#endif
