/* A benchmark's results: made as JSON, from which the tables are printed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "cli/bench.h"

static double mean(const double *x, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += x[i];
    return sum / (double)n;
}

/* The sample standard deviation. */
static double deviation(const double *x, size_t n)
{
    double centre = mean(x, n), sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += (x[i] - centre) * (x[i] - centre);
    return n > 1 ? sqrt(sum / (double)(n - 1)) : 0;
}

static json_t *samples_json(const struct bench_test *t)
{
    json_t *samples = json_array();
    for (size_t i = 0; i < t->repetitions; i++)
        samples = json_push(samples, json_real(t->rates[i]));
    return samples;
}

/* Milliseconds a token, by operation. */
static json_t *profile_json(const struct bench_test *t)
{
    struct json_field fields[OP_COUNT + 2];
    double scale = 1e3 / (double)t->tokens, rest = t->seconds - t->sampling_seconds;
    size_t n = 0;
    for (enum operation op = 0; op < OP_COUNT; op++) {
        double seconds = t->profile.seconds[op];
        if (t->profile.calls[op])
            fields[n++] = (struct json_field){operation_name(op), json_real(scale * seconds)};
        rest -= seconds;
    }
    if (t->n_gen)
        fields[n++] = (struct json_field){"sampling", json_real(scale * t->sampling_seconds)};
    fields[n++] = (struct json_field){"the rest", json_real(scale * rest)};
    return cli_json_object(fields, n);
}

json_t *bench_result(const struct bench_setup *setup, const struct bench_test *t)
{
    const struct trit_model_info *info = trit_model_info(setup->model);
    const struct json_field fields[] = {
        {"model_filename", cli_json_string(setup->path)},
        {"model_n_params", json_size(info->parameters)},
        {"architecture", json_string(info->architecture)},
        {"packing", json_string(info->packing)},
        {"kernels", json_string(info->kernels)},
        {"n_threads", json_size(info->threads)},
        {"n_batch", json_size(info->batch)},
        {"n_prompt", json_size(t->n_prompt)},
        {"n_gen", json_size(t->n_gen)},
        {"n_depth", json_size(t->depth)},
        {"n_parallel", json_size(t->streams)},
        {"n_evaluated", json_size(t->tokens)},
        {"avg_ns", json_size((uint64_t)(1e9 * t->seconds / (double)t->repetitions))},
        {"avg_ts", json_real(mean(t->rates, t->repetitions))},
        {"stddev_ts", json_real(deviation(t->rates, t->repetitions))},
        {"samples_ts", samples_json(t)},
        {"load_ms", json_real(1e3 * setup->load_seconds)},
        {"peak_memory_bytes", json_size(os_peak_memory())},
        {"profile_ms_per_token", setup->o->bench.profile ? profile_json(t) : json_null()},
    };
    return cli_json_object(fields, COUNT_OF(fields));
}

/* "pp512", "tg128 @ d4096", "tg128 x 8" */
static struct human test_name(const json_t *result)
{
    struct human name;
    double prompt = bench_number(result, "n_prompt"), depth = bench_number(result, "n_depth");
    int size = snprintf(name.text, sizeof name.text, "%s%.0f", prompt ? "pp" : "tg",
                        prompt ? prompt : bench_number(result, "n_gen"));
    if (bench_number(result, "n_parallel") > 1)
        size += snprintf(name.text + size, sizeof name.text - (size_t)size, " x %.0f",
                         bench_number(result, "n_parallel"));
    if (depth)
        snprintf(name.text + size, sizeof name.text - (size_t)size, " @ d%.0f", depth);
    return name;
}

void bench_print_row(const json_t *result, bool first)
{
    if (first)
        puts("| threads | batch |            test |              tok/s |    load | peak memory |\n"
             "| ------: | ----: | --------------: | -----------------: | ------: | ----------: |");
    printf("| %7.0f | %5.0f | %15s | %9.2f ± %6.2f | %5.2f s | %11s |\n",
           bench_number(result, "n_threads"), bench_number(result, "n_batch"),
           test_name(result).text, bench_number(result, "avg_ts"),
           bench_number(result, "stddev_ts"), bench_number(result, "load_ms") / 1e3,
           human_bytes((uint64_t)bench_number(result, "peak_memory_bytes")).text);
}

void bench_print_profile(const json_t *result)
{
    json_t *profile = json_object_get(result, "profile_ms_per_token");
    double total = bench_number(result, "avg_ns") / 1e6;
    total /= bench_number(result, "n_prompt") +
             bench_number(result, "n_gen") * bench_number(result, "n_parallel");
    printf("\n%s, -t %.0f -b %.0f: %.3f ms a token\n", test_name(result).text,
           bench_number(result, "n_threads"), bench_number(result, "n_batch"), total);
    for (void *at = json_object_iter(profile); at; at = json_object_iter_next(profile, at)) {
        double ms = json_real_value(json_object_iter_value(at));
        printf("  %-26s %9.3f ms %5.1f%%\n", json_object_iter_key(at), ms, 100 * ms / total);
    }
}
