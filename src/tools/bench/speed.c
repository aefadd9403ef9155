/* Times prefill and decode on the path that `trit run` takes. */
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "engine/engine.h"
#include "engine/request.h"
#include "tools/bench/result.h"

enum { DEFAULT_REPETITIONS = 3, WARM_UP_PROMPT = 32, WARM_UP_GEN = 2 };

struct stream {
    struct trit_session *session; /* It holds the depth from which the request decodes. */
    struct engine_request *request;
    bool ended;
};

struct timing {
    size_t tokens;
    double seconds;
};

struct bench {
    struct bench_setup setup; /* Its defaults have been filled in. */
    struct stream *streams;
    uint64_t random;
};

/* The caller frees them. */
static int32_t *random_tokens(struct bench *b, size_t count)
{
    int32_t *ids = malloc(count * sizeof *ids);
    for (size_t i = 0; ids && i < count; i++) {
        b->random = b->random * 6364136223846793005U + 1442695040888963407U;
        ids[i] = (int32_t)((b->random >> 33) % trit_model_info(b->setup.model)->vocabulary);
    }
    return ids;
}

/* Appends random tokens, and adds the time taken to *seconds. */
static int append_random(struct bench *b, struct trit_session *session, size_t count,
                         double *seconds, struct trit_error *err)
{
    int32_t *ids = random_tokens(b, count);
    if (!ids)
        return fail_nomem(err);
    double start = clock_seconds();
    int rc = trit_session_append(session, ids, count, NULL, err);
    *seconds += clock_seconds() - start;
    free(ids);
    return rc;
}

/* Decoding starts from logits, so its last token of depth (its only one, at depth 0) is left for
 * the request's prompt. */
static int go_to_depth(struct trit_session *session, const struct bench_test *t,
                       struct trit_error *err)
{
    size_t filled = t->n_gen && t->depth ? t->depth - 1 : t->depth;
    trit_session_clear(session);
    return filled ? session_fill(session, filled, err) : 0;
}

/* The last token is picked but never run, so `passes` forward passes take one token more. */
static int submit_stream(struct bench *b, struct stream *s, size_t passes, struct trit_error *err)
{
    const size_t depth = trit_session_length(s->session);
    int32_t *tokens = random_tokens(b, depth + 1);
    struct engine_submission submission = engine_submission_defaults();
    submission.prompt = (struct trit_prompt){.tokens = tokens, .count = depth + 1};
    submission.after = depth ? s->session : NULL;
    submission.no_cache = true;
    submission.options.ignore_eos = true;
    submission.options.max_tokens = passes + 1;
    s->ended = false;
    int rc =
        tokens ? engine_submit(&s->request, b->setup.model, &submission, err) : fail_nomem(err);
    free(tokens);
    return rc;
}

/* Takes the stream's events. It waits up to `seconds` for the first. */
static int read_stream(struct stream *s, double seconds, size_t *decoded, struct trit_error *err)
{
    const struct engine_event *e = s->ended ? NULL : engine_request_wait(s->request, seconds);
    for (; e; e = engine_request_poll(s->request)) {
        s->ended = e->kind == ENGINE_END;
        *decoded += s->ended ? e->counts.decoded_tokens : 0;
        if (e->error)
            return fail(err, e->error->status, "%s", e->error->message);
    }
    return 0;
}

/* One thread reads them all, as in the server, and sleeps on the first that has not ended. */
static int read_streams(struct stream *streams, size_t count, size_t *decoded,
                        struct trit_error *err)
{
    int rc = 0;
    for (size_t first = 0; !rc && first < count; first += streams[first].ended)
        for (size_t i = first; !rc && i < count; i++)
            rc = read_stream(&streams[i], i == first ? INFINITY : 0, decoded, err);
    return rc;
}

/* The engine is held until the prompts have had their pass, so that only decoding is timed. */
static int decode(struct bench *b, struct bench_test *t, struct timing *out, struct trit_error *err)
{
    struct trit_model *model = b->setup.model;
    int rc = 0;
    engine_hold(model, true);
    for (size_t i = 0; !rc && i < t->streams; i++)
        rc = submit_stream(b, &b->streams[i], t->n_gen, err);
    engine_step(model);
    engine_profile(model, b->setup.profile ? &t->profile : NULL);
    const double start = clock_seconds();
    engine_hold(model, false);
    if (!rc)
        rc = read_streams(b->streams, t->streams, &out->tokens, err);
    out->seconds = clock_seconds() - start;
    for (size_t i = 0; i < t->streams; i++) {
        engine_request_free(b->streams[i].request);
        b->streams[i].request = NULL;
    }
    engine_profile(model, NULL);
    return rc;
}

static int prefill(struct bench *b, struct bench_test *t, struct timing *out,
                   struct trit_error *err)
{
    engine_profile(b->setup.model, b->setup.profile ? &t->profile : NULL);
    const int rc = append_random(b, b->streams->session, t->n_prompt, &out->seconds, err);
    engine_profile(b->setup.model, NULL);
    out->tokens = t->n_prompt;
    return rc;
}

static int repeat_once(struct bench *b, struct bench_test *t, double *rate, struct trit_error *err)
{
    struct timing done = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < t->streams; i++)
        rc = go_to_depth(b->streams[i].session, t, err);
    if (!rc)
        rc = t->n_gen ? decode(b, t, &done, err) : prefill(b, t, &done, err);
    if (rc)
        return rc;
    t->tokens += done.tokens;
    t->seconds += done.seconds;
    *rate = (double)done.tokens / done.seconds;
    return 0;
}

static int run_test(struct bench *b, struct bench_test t, struct trit_error *err)
{
    if (!t.n_prompt && !t.n_gen)
        return 0;
    t.streams = t.n_gen ? b->setup.streams : 1;
    t.repetitions = b->setup.repetitions ? b->setup.repetitions : DEFAULT_REPETITIONS;
    const double sampling_before = engine_stats(b->setup.model).sampling_seconds;
    t.rates = calloc(t.repetitions, sizeof *t.rates);
    int rc = t.rates ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < t.repetitions; i++)
        rc = repeat_once(b, &t, &t.rates[i], err);
    t.sampling_seconds = engine_stats(b->setup.model).sampling_seconds - sampling_before;
    if (!rc)
        rc = bench_add(&b->setup, bench_result(&b->setup, &t), err);
    free(t.rates);
    return rc;
}

static int run_tests(struct bench *b, struct trit_error *err)
{
    const struct counts prompts = b->setup.prompts, gens = b->setup.gens;
    int rc = 0;
    for (size_t d = 0; d < b->setup.depths.count; d++) {
        const size_t depth = b->setup.depths.items[d];
        for (size_t i = 0; !rc && i < prompts.count; i++)
            rc =
                run_test(b, (struct bench_test){.n_prompt = prompts.items[i], .depth = depth}, err);
        for (size_t i = 0; !rc && i < gens.count; i++)
            rc = run_test(b, (struct bench_test){.n_gen = gens.items[i], .depth = depth}, err);
    }
    return rc;
}

static int warm_up(struct bench *b, struct trit_error *err)
{
    struct timing unused = {0};
    size_t count = max_size(1, min_size(counts_largest(&b->setup.prompts), WARM_UP_PROMPT));
    int rc = append_random(b, b->streams->session, count, &unused.seconds, err);
    return rc ? rc
              : decode(b, &(struct bench_test){.n_gen = WARM_UP_GEN, .streams = 1}, &unused, err);
}

static int check_context(struct bench *b, struct trit_error *err)
{
    size_t depth = counts_largest(&b->setup.depths), gen = counts_largest(&b->setup.gens);
    size_t needed =
        max_size(depth + counts_largest(&b->setup.prompts), gen ? max_size(depth, 1) + gen + 1 : 0);
    size_t context = trit_model_info(b->setup.model)->context;
    if (needed > context)
        return fail(err, TRIT_E_CONTEXT, "bench: %zu tokens do not fit in a context of %zu", needed,
                    context);
    return 0;
}

static struct counts or_default(struct counts list, size_t *fallback)
{
    return list.count ? list : (struct counts){fallback, 1};
}

/* Fills in the defaults, and gives each stream a session for as long as `work` takes. */
static int with_streams(const struct bench_setup *setup,
                        int (*work)(struct bench *b, struct trit_error *err),
                        struct trit_error *err)
{
    size_t prompt = BENCH_PROMPT, gen = BENCH_GEN, depth = 0;
    struct bench b = {.setup = *setup};
    b.setup.prompts = or_default(setup->prompts, &prompt);
    b.setup.gens = or_default(setup->gens, &gen);
    b.setup.depths = or_default(setup->depths, &depth);
    b.setup.streams = max_size(setup->streams, 1);
    b.streams = calloc(b.setup.streams, sizeof *b.streams);
    if (!b.streams)
        return fail_nomem(err);
    int rc = 0;
    for (size_t i = 0; !rc && i < b.setup.streams; i++)
        rc = trit_session_new(&b.streams[i].session, setup->model, err);
    if (!rc)
        rc = work(&b, err);
    for (size_t i = 0; i < b.setup.streams; i++)
        trit_session_free(b.streams[i].session);
    free(b.streams);
    return rc;
}

int bench_check_context(const struct bench_setup *setup, struct trit_error *err)
{
    return with_streams(setup, check_context, err);
}

int bench_warm_up(const struct bench_setup *setup, struct trit_error *err)
{
    return with_streams(setup, warm_up, err);
}

int bench_speed(const struct bench_setup *setup, struct trit_error *err)
{
    return with_streams(setup, run_tests, err);
}
