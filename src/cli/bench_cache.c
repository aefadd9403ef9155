/* trit bench --cache: what the prefix tree reuses of four workloads, and the time that it saves. */
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "cli/bench.h"
#include "cli/bench_workloads.h"
#include "engine/engine.h"

struct manner {
    bool cold;
    bool queued;   /* all at once, and not each when the last has ended */
    size_t budget; /* in tokens; the requests then start one at a time */
};

struct outcome {
    size_t reused;
    double seconds;
};

static int play(struct trit_model *model, const struct bench_pattern *p, struct manner manner,
                struct outcome *out, struct trit_error *err)
{
    struct trit_session *sessions[PATTERN_REQUESTS] = {0};
    engine_reset_cache(model, manner.budget, manner.budget ? 1 : 0);
    *out = (struct outcome){.seconds = -clock_seconds()};
    int rc = 0;
    for (size_t sent = 0, done = 0; !rc && done < p->count; done++) {
        const bool gathers = manner.queued && !done; /* They must all arrive before a step. */
        if (gathers)
            engine_hold(model, true);
        for (; !rc && sent < (manner.queued ? p->count : done + 1); sent++) {
            const struct trit_prompt prompt = {.tokens = p->requests[sent].tokens,
                                               .count = p->requests[sent].count,
                                               .fresh = manner.cold};
            rc = trit_session_new(&sessions[sent], model, err);
            rc = rc ? rc : session_submit_prompt(sessions[sent], &prompt, err);
        }
        if (gathers)
            engine_hold(model, false);
        size_t reused = 0;
        rc = rc ? rc : session_await(sessions[done], NULL, &reused, err);
        out->reused += reused;
        if (!manner.queued)
            trit_session_clear(sessions[done]);
    }
    out->seconds += clock_seconds();
    for (size_t i = 0; i < p->count; i++)
        trit_session_free(sessions[i]);
    return rc;
}

static int measure(const struct bench_setup *setup, const struct bench_pattern *p, json_t *results,
                   struct trit_error *err)
{
    size_t tokens = 0, longest = 0;
    for (size_t i = 0; i < p->count; i++) {
        tokens += p->requests[i].count;
        longest = max_size(longest, p->requests[i].count);
    }
    enum { COLD, IN_ORDER, QUEUED, BOUNDED, BOUNDED_QUEUED, MANNERS };
    const size_t budget = longest * 3 / 2;
    const struct manner manners[MANNERS] = {
        [COLD] = {.cold = true},
        [QUEUED] = {.queued = true},
        [BOUNDED] = {.budget = budget},
        [BOUNDED_QUEUED] = {.queued = true, .budget = budget},
    };
    struct outcome o[MANNERS];
    double cold = INFINITY, cached = INFINITY;
    for (size_t run = 0; run < max_size(setup->o->bench.repetitions, 1); run++) {
        for (size_t i = 0; i < (run ? QUEUED : MANNERS); i++) { /* only times vary */
            int rc = play(setup->model, p, manners[i], &o[i], err);
            if (rc)
                return rc;
        }
        cold = fmin(cold, o[COLD].seconds);
        cached = fmin(cached, o[IN_ORDER].seconds);
    }
    const struct json_field fields[] = {
        {"workload", json_string(p->name)},
        {"requests", json_size(p->count)},
        {"prompt_tokens", json_size(tokens)},
        {"reused", json_size(o[IN_ORDER].reused)},
        {"reused_queued", json_size(o[QUEUED].reused)},
        {"budget_tokens", json_size(budget)},
        {"reused_bounded", json_size(o[BOUNDED].reused)},
        {"reused_bounded_queued", json_size(o[BOUNDED_QUEUED].reused)},
        {"cold_ms", json_real(1e3 * cold)},
        {"cached_ms", json_real(1e3 * cached)},
        {"live_ratio", json_real(cold / cached)},
    };
    return json_array_append_new(results, cli_json_object(fields, COUNT_OF(fields)))
               ? fail_nomem(err)
               : 0;
}

static void print_row(const json_t *r, bool first)
{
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
}

/* Two prompts share 16 tokens and have 8 of their own, and the second is evicted. */
static int evict_one_branch(struct trit_model *model, struct bench_pattern *p, json_t *results,
                            struct trit_error *err)
{
    struct outcome unused;
    struct trit_session *session = NULL;
    size_t freed = 0, kept = 0;
    pattern_make(p, PATTERN_EVICTION, p->vocabulary);
    struct bench_request *first = &p->requests[0], *second = &p->requests[1];
    int rc = play(model, p, (struct manner){.queued = true}, &unused, err);
    if (!rc)
        rc = trit_cache_evict(
            model, &(struct trit_prompt){.tokens = second->tokens, .count = second->count}, &freed,
            err);
    if (!rc)
        rc = trit_session_new(&session, model, err);
    if (!rc) /* with a token more, since the last one must run */
        rc = trit_session_prefill(
            session, &(struct trit_prompt){.tokens = first->tokens, .count = first->count + 1},
            &kept, err);
    trit_session_free(session);
    if (rc)
        return rc;
    const struct json_field fields[] = {{"workload", json_string(p->name)},
                                        {"freed_tokens", json_size(freed)},
                                        {"sibling_tokens", json_size(first->count)},
                                        {"sibling_reused", json_size(kept)}};
    return json_array_append_new(results, cli_json_object(fields, COUNT_OF(fields)))
               ? fail_nomem(err)
               : 0;
}

int bench_cache(const struct bench_setup *setup, json_t *results, struct trit_error *err)
{
    const bool table = setup->o->bench.output == BENCH_TABLE;
    struct bench_pattern *p = malloc(sizeof *p);
    int rc = p ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < PATTERN_EVICTION; i++) {
        pattern_make(p, i, trit_model_info(setup->model)->vocabulary);
        rc = measure(setup, p, results, err);
        if (!rc && table)
            print_row(bench_last(results), !i);
        rc = rc ? rc : cli_flush(err);
    }
    if (!rc)
        rc = evict_one_branch(setup->model, p, results, err);
    if (!rc && table) {
        const json_t *r = bench_last(results);
        printf("\nEvicting a branch freed %.0f tokens, and its sibling kept %.0f of %.0f.\n",
               bench_number(r, "freed_tokens"), bench_number(r, "sibling_reused"),
               bench_number(r, "sibling_tokens"));
    }
    free(p);
    return rc;
}
