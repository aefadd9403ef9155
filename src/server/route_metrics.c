/* /metrics, in the text format of Prometheus. */
#include <math.h>

#include "server/handlers.h"
#include "server/models/loading.h"

struct readings {
    struct totals totals;
    struct engine_stats engines;
    struct budget_figures budget;
    size_t running, waiting, models;
    uint64_t dropped_lines;
};

static struct readings take_readings(struct server *s)
{
    struct readings r = {.totals = s->totals,
                         .dropped_lines = s->log ? log_queue_dropped(s->log) : 0};
    for (const struct reservation *one = s->reservations.first; one; one = one->next) {
        r.running += one->reply && one->reply->admitted;
        r.waiting += one->reply && !one->reply->admitted;
    }
    monitor_enter(&s->models.monitor);
    r.engines = weights_stats(&s->models);
    r.budget = budget_now(&s->models.budget);
    for (const struct model_entry *m = s->models.open; m; m = m->next)
        r.models += m->residence == MODEL_LOADED;
    monitor_leave(&s->models.monitor);
    return r;
}

/* What only the cache holds can be had back, so it does not count as used. */
static double kv_usage(const struct readings *r)
{
    return fmin(1,
                ratio((double)r->budget.most, (double)r->budget.total - (double)r->budget.fixed));
}

/* The first metrics say how busy the server is, which routers need. The others would tell one API
 * key how long the prompts and replies of another are, and what of them was cached. */
enum { LOAD_METRICS = 5 };

static void write_metrics(struct bytes *out, const struct readings *r, bool only_load)
{
    const struct totals *totals = &r->totals;
    const struct reply_tally *t = &totals->tally;
    const struct engine_stats *e = &r->engines;
    double running = (double)r->running, waiting = (double)r->waiting;
    const struct {
        const char *name, *type, *help;
        double value;
    } metrics[] = {
        {"vllm:num_requests_running", "gauge", "Requests being computed", running},
        {"vllm:num_requests_waiting", "gauge", "Requests waiting for their turn", waiting},
        {"vllm:kv_cache_usage_perc", "gauge", "Part of the memory for sequences that requests hold",
         kv_usage(r)},
        {"llamacpp:requests_processing", "gauge", "Requests being computed", running},
        {"llamacpp:requests_deferred", "gauge", "Requests waiting for their turn", waiting},
        {"llamacpp:prompt_tokens_total", "counter", "Prompt tokens computed",
         (double)t->prompt_tokens},
        {"llamacpp:prompt_seconds_total", "counter", "Time spent on them", t->prefill_seconds},
        {"llamacpp:prompt_tokens_seconds", "gauge", "Their mean rate",
         ratio((double)t->prompt_tokens, t->prefill_seconds)},
        {"llamacpp:tokens_predicted_total", "counter", "Tokens generated",
         (double)t->output_tokens},
        {"llamacpp:tokens_predicted_seconds_total", "counter", "Time spent on them",
         t->decode_seconds},
        {"llamacpp:predicted_tokens_seconds", "gauge", "Their mean rate",
         ratio((double)t->decoded_tokens, t->decode_seconds)},
        {"trit:prompt_tokens_cached_total", "counter", "Prompt tokens reused",
         (double)t->cached_tokens},
        {"trit:prompt_tokens_restored_total", "counter", "Of those, read from the cache folder",
         (double)e->restored_tokens},
        {"trit:prompt_tokens_ahead_total", "counter", "Prompt tokens computed ahead, while idle",
         (double)e->idle_tokens},
        {"trit:prompts_ahead", "gauge", "Prompts yet to be computed or loaded ahead",
         (double)e->idle_jobs},
        {"trit:cache_tokens", "gauge", "Tokens in the prompt caches", (double)e->cached_tokens},
        {"trit:cache_checkpoints", "gauge", "Recurrent states in them", (double)e->checkpoints},
        {"trit:cache_bytes", "gauge", "Their memory", (double)e->cached_bytes},
        {"trit:cache_unsaved", "gauge", "Prompts yet to be written to the cache folder",
         (double)e->unsaved},
        {"trit:passes_total", "counter", "Forward passes", (double)e->passes},
        {"trit:pass_tokens_total", "counter", "Tokens in them", (double)e->rows},
        {"trit:pass_requests_total", "counter", "Requests in them", (double)e->segments},
        {"trit:set_aside_total", "counter", "Times that a request gave up its memory to another",
         (double)(e->set_aside + totals->set_aside)},
        {"trit:draft_rounds_total", "counter", "Passes that checked drafts", (double)e->rounds},
        {"trit:draft_tokens_total", "counter", "Tokens drafted", (double)t->drafted},
        {"trit:draft_tokens_accepted_total", "counter", "Of those, accepted", (double)t->accepted},
        {"trit:images_encoded_total", "counter", "Images run through a vision tower",
         (double)e->images_encoded},
        {"trit:replies_total", "counter", "Replies begun and ended", (double)totals->replies},
        {"trit:hang_ups_total", "counter", "Replies whose client left", (double)totals->hang_ups},
        {"trit:log_lines_dropped_total", "counter", "Lines that the log had no room for",
         (double)r->dropped_lines},
        {"trit:models_loaded", "gauge", "Models in memory", (double)r->models},
        {"trit:memory_used_bytes", "gauge", "Memory of the models, their requests and their caches",
         (double)(r->budget.fixed + r->budget.held + r->budget.requests)},
        {"trit:memory_budget_bytes", "gauge", "Memory that they may take", (double)r->budget.total},
    };
    for (size_t i = 0; i < (only_load ? LOAD_METRICS : COUNT_OF(metrics)); i++)
        bytes_printf(out, "# HELP %s %s.\n# TYPE %s %s\n%s %.15g\n", metrics[i].name,
                     metrics[i].help, metrics[i].name, metrics[i].type, metrics[i].name,
                     metrics[i].value);
}

int route_metrics(struct route_context *ctx, struct trit_error *err)
{
    struct readings readings = take_readings(ctx->server);
    write_metrics(&ctx->text, &readings, !ctx->caller.is_operator);
    return route_reply_text(ctx, "text/plain; version=0.0.4", err);
}
