/* The benchmarks. Each adds its results, which are JSON objects, to an array as they come. */
#ifndef TRIT_TOOLS_BENCH_BENCH_H
#define TRIT_TOOLS_BENCH_BENCH_H

#include "base/json.h"
#include "tools/console/console.h"

enum { BENCH_PROMPT = 512, BENCH_GEN = 128 };

/* An empty list or a zero stands for the benchmark's default. */
struct bench_setup {
    struct trit_model *model;
    const char *path;
    double load_seconds;

    struct counts prompts, gens, depths;
    size_t repetitions, streams;
    bool profile;
    const char *text_file; /* bench_speculation() takes its prompts from this, if it is given. */

    json_t *results;
    /* This is called after each result, unless it is NULL. Its failure ends the benchmark. */
    int (*on_result)(const json_t *result, bool first, struct trit_error *err);
    struct trit_log notes;
};

/* Fails if the longest test of bench_speed() does not fit the model's context. */
int bench_check_context(const struct bench_setup *setup, struct trit_error *err);
/* Touches the weights and the buffers, and wakes the threads. It comes before any benchmark. */
int bench_warm_up(const struct bench_setup *setup, struct trit_error *err);

/* Times prefill and decode. The results have llama-bench's keys, and some more. */
int bench_speed(const struct bench_setup *setup, struct trit_error *err);
/* Measures the prompt cache on four workloads. A last result tells of an eviction. */
int bench_cache(const struct bench_setup *setup, struct trit_error *err);
/* Times the same greedy reply with speculation off and on. */
int bench_speculation(const struct bench_setup *setup, struct trit_error *err);

#endif
