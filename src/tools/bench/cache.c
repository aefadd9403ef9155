/* trit bench --cache: what the prefix tree reuses of four workloads, and the time that it saves. */
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "engine/engine.h"
#include "tools/bench/result.h"
#include "tools/bench/workloads.h"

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

static int measure(const struct bench_setup *setup, const struct bench_pattern *p,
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
    for (size_t run = 0; run < max_size(setup->repetitions, 1); run++) {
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
    return bench_add(setup, json_fields(fields, COUNT_OF(fields)), err);
}

/* Two prompts share 16 tokens and have 8 of their own, and the second is evicted. */
static int evict_one_branch(const struct bench_setup *setup, struct bench_pattern *p,
                            struct trit_error *err)
{
    struct trit_model *model = setup->model;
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
    return bench_add(setup, json_fields(fields, COUNT_OF(fields)), err);
}

int bench_cache(const struct bench_setup *setup, struct trit_error *err)
{
    struct bench_pattern *p = malloc(sizeof *p);
    int rc = p ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < PATTERN_EVICTION; i++) {
        pattern_make(p, i, trit_model_info(setup->model)->vocabulary);
        rc = measure(setup, p, err);
    }
    if (!rc)
        rc = evict_one_branch(setup, p, err);
    free(p);
    return rc;
}
