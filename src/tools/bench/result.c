#include "tools/bench/result.h"

#include <math.h>

#include "base/os/os.h"

static double mean(const double *x, size_t n)
{
    double sum = 0;
    for (size_t i = 0; i < n; i++)
        sum += x[i];
    return sum / (double)n;
}

/* Returns the sample standard deviation. */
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
    return json_fields(fields, n);
}

json_t *bench_result(const struct bench_setup *setup, const struct bench_test *t)
{
    const struct trit_model_info *info = trit_model_info(setup->model);
    const struct json_field fields[] = {
        {"model_filename", json_c_string(setup->path)},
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
        {"profile_ms_per_token", setup->profile ? profile_json(t) : json_null()},
    };
    return json_fields(fields, COUNT_OF(fields));
}

int bench_add(const struct bench_setup *setup, json_t *result, struct trit_error *err)
{
    if (json_array_append_new(setup->results, result))
        return fail_nomem(err);
    const bool first = json_array_size(setup->results) == 1;
    return setup->on_result ? setup->on_result(result, first, err) : 0;
}
