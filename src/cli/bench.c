/* trit bench: opens the model for each number of threads and batch size, and runs a benchmark. */
#include "tools/bench/bench.h"

#include <stdlib.h>

#include "cli/bench_tables.h"
#include "cli/load.h"

/* --spec auto and --spec off are the other commands' flags, and change nothing here. */
static bool sweeps_speculation(const struct options *o)
{
    return o->bench.spec > TRIT_SPEC_OFF;
}

static int run_benchmark(struct bench_setup *setup, const struct options *o, struct trit_error *err)
{
    const bool spec = sweeps_speculation(o), cache = o->bench.cache;
    if (o->bench.output == BENCH_TABLE)
        setup->on_result = cache  ? bench_print_cache
                           : spec ? bench_print_speculation
                                  : bench_print_speed;
    int rc = cache || spec ? 0 : bench_check_context(setup, err);
    if (!rc && !json_array_size(setup->results))
        load_announce(setup->model);
    if (!rc)
        rc = bench_warm_up(setup, err);
    return rc ? rc : (cache ? bench_cache : spec ? bench_speculation : bench_speed)(setup, err);
}

static int open_and_run(struct bench_setup setup, struct options o, struct trit_error *err)
{
    o.speculation = !sweeps_speculation(&o)           ? TRIT_SPEC_OFF
                    : o.bench.spec > TRIT_SPEC_DFLASH ? TRIT_SPEC_AUTO
                                                      : o.bench.spec;
    const double start = clock_seconds();
    int rc = load_model(&setup.model, setup.path, &o, err);
    setup.load_seconds = clock_seconds() - start;
    if (!rc)
        rc = run_benchmark(&setup, &o, err);
    trit_model_close(setup.model);
    return rc;
}

/* Threads and batch size are fixed when a model is opened. */
static int run_all(const struct bench_setup *setup, struct options o, struct trit_error *err)
{
    const struct counts threads = o.bench.threads, batches = o.bench.batch;
    int rc = 0;
    for (size_t i = 0; !rc && i < max_size(batches.count, 1); i++) {
        for (size_t j = 0; !rc && j < max_size(threads.count, 1); j++) {
            o.batch = batches.count ? batches.items[i] : 0;
            o.threads = threads.count ? threads.items[j] : 0;
            rc = open_and_run(*setup, o, err);
        }
    }
    if (rc || o.bench.output == BENCH_JSON)
        return rc ? rc : cli_print_json(setup->results, err);
    for (size_t i = 0; o.bench.profile && i < json_array_size(setup->results); i++)
        bench_print_profile(json_array_get(setup->results, i));
    return 0;
}

static bool is_only_zero(const struct counts *list)
{
    return list->count && !counts_largest(list);
}

static int bench_main(const struct options *o)
{
    if (is_only_zero(&o->bench.prompt) && is_only_zero(&o->bench.gen))
        return cli_usage(o->command, "bench: -p 0 with -n 0 leaves nothing to time");
    if (o->bench.cache + sweeps_speculation(o) +
            (o->bench.profile || o->bench.streams || o->bench.depth.count) >
        1)
        return cli_usage(o->command,
                         "bench: --cache and --spec each go alone, without -d, -np or --profile");
    if (o->prompt_file && !sweeps_speculation(o))
        return cli_usage(o->command, "-f: only --spec reads a text");

    struct trit_error err;
    struct progress_bar bar = {0};
    struct hub_model source = {0};
    struct bench_setup setup = {
        .prompts = o->bench.prompt,
        .gens = o->bench.gen,
        .depths = o->bench.depth,
        .repetitions = o->bench.repetitions,
        .streams = o->bench.streams,
        .profile = o->bench.profile,
        .text_file = o->prompt_file,
        .results = json_array(),
        .notes = progress_bar_console(&bar).notes,
    };
    int rc = setup.results ? load_resolve(&source, o->model, &err) : fail_nomem(&err);
    setup.path = source.path;
    if (!rc)
        rc = run_all(&setup, *o, &err);
    json_decref(setup.results);
    free(source.path);
    return cli_exit(rc, &err);
}

const struct command command_bench = {
    .name = "bench",
    .arguments = "MODEL",
    .summary = "Time prefill and decode",
    .details = "Every combination of the listed values is timed. Decode includes sampling.\n",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_BENCH,
    .main = bench_main,
};
