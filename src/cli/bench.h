/* The benchmarks. bench.c runs a speed test, and bench_report.c prints it. */
#ifndef TRIT_CLI_BENCH_H
#define TRIT_CLI_BENCH_H

#include "cli/json.h"
#include "compute/profile.h"

struct bench_test {
    size_t n_prompt, n_gen, depth; /* one of the first two is 0 */
    size_t streams;                /* that decode at once */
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

static inline double bench_number(const json_t *result, const char *key)
{
    return json_number_value(json_object_get(result, key));
}

static inline const json_t *bench_last(const json_t *results)
{
    return json_array_get(results, json_array_size(results) - 1);
}

size_t counts_largest(const struct counts *list);

/* The other two benchmarks. Each adds to the results, and prints them if a table is wanted. */
int bench_cache(const struct bench_setup *setup, json_t *results, struct trit_error *err);
int bench_spec(const struct bench_setup *setup, json_t *results, struct trit_error *err);

#endif
