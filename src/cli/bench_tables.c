#include "cli/bench_tables.h"

enum { HASH_DIGITS = 12 };

static double bench_number(const json_t *result, const char *key)
{
    return json_number_value(json_object_get(result, key));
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

int bench_print_speed(const json_t *result, bool first, struct trit_error *err)
{
    if (first)
        puts("| threads | batch |            test |              tok/s |    load | peak memory |\n"
             "| ------: | ----: | --------------: | -----------------: | ------: | ----------: |");
    printf("| %7.0f | %5.0f | %15s | %9.2f ± %6.2f | %5.2f s | %11s |\n",
           bench_number(result, "n_threads"), bench_number(result, "n_batch"),
           test_name(result).text, bench_number(result, "avg_ts"),
           bench_number(result, "stddev_ts"), bench_number(result, "load_ms") / 1e3,
           human_bytes((uint64_t)bench_number(result, "peak_memory_bytes")).text);
    return cli_flush(err);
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

int bench_print_cache(const json_t *r, bool first, struct trit_error *err)
{
    if (json_object_get(r, "freed_tokens")) {
        printf("\nEvicting a branch freed %.0f tokens, and its sibling kept %.0f of %.0f.\n",
               bench_number(r, "freed_tokens"), bench_number(r, "sibling_reused"),
               bench_number(r, "sibling_tokens"));
        return cli_flush(err);
    }
    const double percent = 100 / bench_number(r, "prompt_tokens");
    if (first)
        puts("| workload        | tokens | hit rate | queued | bounded | bounded, queued | live "
             "ratio |\n"
             "| --------------- | -----: | -------: | -----: | ------: | --------------: | "
             "---------: |");
    printf("| %-15s | %6.0f | %7.1f%% | %5.1f%% | %6.1f%% | %14.1f%% | %9.2fx |\n",
           json_string_value(json_object_get(r, "workload")), bench_number(r, "prompt_tokens"),
           percent * bench_number(r, "reused"), percent * bench_number(r, "reused_queued"),
           percent * bench_number(r, "reused_bounded"),
           percent * bench_number(r, "reused_bounded_queued"), bench_number(r, "live_ratio"));
    return cli_flush(err);
}

int bench_print_speculation(const json_t *result, bool first, struct trit_error *err)
{
    static const char *const sides[] = {"off", "on"};
    if (first)
        puts(
            "| prompt | speculation |    latency |    tok/s | accepted | drafted | output       |\n"
            "| -----: | ----------- | ---------: | -------: | -------: | ------: | ------------ |");
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const json_t *s = json_object_get(result, sides[i]);
        printf("| %6.0f | %-11s | %8.2f s | %8.2f | %8.0f | %7.0f | %.*s |\n",
               bench_number(result, "n_prompt"), sides[i], bench_number(s, "latency_ms") / 1e3,
               bench_number(s, "avg_ts"), bench_number(s, "draft_n_accepted"),
               bench_number(s, "draft_n"), HASH_DIGITS,
               json_string_value(json_object_get(s, "output_sha256")));
    }
    return cli_flush(err);
}
