/* trit bench: times prefill and decode on the path that `run` takes. */
#include "cli/bench.h"

#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "cli/load.h"
#include "engine/engine.h"
#include "engine/request.h"

enum { DEFAULT_PROMPT = 512, DEFAULT_GEN = 128, DEFAULT_REPETITIONS = 3 };
enum { WARM_UP_PROMPT = 32, WARM_UP_GEN = 2 };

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
    struct bench_setup setup;
    struct stream *streams;
    size_t n_streams;
    struct counts prompts, gens, depths;
    uint64_t random;
    json_t *results;
};

/* --spec auto and --spec off are the other commands' flags, and change nothing here. */
static bool sweeps_speculation(const struct options *o)
{
    return o->bench.spec > TRIT_SPEC_OFF;
}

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
    engine_profile(model, b->setup.o->bench.profile ? &t->profile : NULL);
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
    engine_profile(b->setup.model, b->setup.o->bench.profile ? &t->profile : NULL);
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
    const struct options *o = b->setup.o;
    if (!t.n_prompt && !t.n_gen)
        return 0;
    t.streams = t.n_gen ? b->n_streams : 1;
    t.repetitions = o->bench.repetitions ? o->bench.repetitions : DEFAULT_REPETITIONS;
    const double sampling_before = engine_stats(b->setup.model).sampling_seconds;
    t.rates = calloc(t.repetitions, sizeof *t.rates);
    int rc = t.rates ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < t.repetitions; i++)
        rc = repeat_once(b, &t, &t.rates[i], err);
    t.sampling_seconds = engine_stats(b->setup.model).sampling_seconds - sampling_before;
    if (!rc && json_array_append_new(b->results, bench_result(&b->setup, &t)))
        rc = fail_nomem(err);
    free(t.rates);
    if (rc || o->bench.output == BENCH_JSON)
        return rc;
    bench_print_row(bench_last(b->results), json_array_size(b->results) == 1);
    return cli_flush(err);
}

size_t counts_largest(const struct counts *list)
{
    size_t most = 0;
    for (size_t i = 0; i < list->count; i++)
        most = max_size(most, list->items[i]);
    return most;
}

static int check_context(const struct bench *b, struct trit_error *err)
{
    size_t depth = counts_largest(&b->depths), gen = counts_largest(&b->gens);
    size_t needed =
        max_size(depth + counts_largest(&b->prompts), gen ? max_size(depth, 1) + gen + 1 : 0);
    size_t context = trit_model_info(b->setup.model)->context;
    if (needed > context)
        return fail(err, TRIT_E_CONTEXT, "bench: %zu tokens do not fit in a context of %zu", needed,
                    context);
    return 0;
}

/* Touches the weights and the buffers, and wakes the threads. */
static int warm_up(struct bench *b, struct trit_error *err)
{
    struct timing unused = {0};
    size_t count = max_size(1, min_size(counts_largest(&b->prompts), WARM_UP_PROMPT));
    int rc = append_random(b, b->streams->session, count, &unused.seconds, err);
    return rc ? rc
              : decode(b, &(struct bench_test){.n_gen = WARM_UP_GEN, .streams = 1}, &unused, err);
}

static int run_tests(struct bench *b, struct trit_error *err)
{
    int rc = warm_up(b, err);
    if (!rc && b->setup.o->bench.cache)
        return bench_cache(&b->setup, b->results, err);
    if (!rc && sweeps_speculation(b->setup.o))
        return bench_spec(&b->setup, b->results, err);
    for (size_t d = 0; d < b->depths.count; d++) {
        size_t depth = b->depths.items[d];
        for (const size_t *n = b->prompts.items; !rc && n < b->prompts.items + b->prompts.count;
             n++)
            rc = run_test(b, (struct bench_test){.n_prompt = *n, .depth = depth}, err);
        for (const size_t *n = b->gens.items; !rc && n < b->gens.items + b->gens.count; n++)
            rc = run_test(b, (struct bench_test){.n_gen = *n, .depth = depth}, err);
    }
    return rc;
}

/* Threads and batch size are fixed when a model is opened. */
static int open_and_run(struct bench *b, size_t threads, size_t batch, struct trit_error *err)
{
    struct options o = *b->setup.o;
    o.threads = threads;
    o.batch = batch;
    b->setup.model = NULL;
    o.speculation = !sweeps_speculation(&o)           ? TRIT_SPEC_OFF
                    : o.bench.spec > TRIT_SPEC_DFLASH ? TRIT_SPEC_AUTO
                                                      : o.bench.spec;
    double start = clock_seconds();
    int rc = load_model(&b->setup.model, b->setup.path, &o, err);
    b->setup.load_seconds = clock_seconds() - start;
    if (!rc && !o.bench.cache && !sweeps_speculation(&o))
        rc = check_context(b, err);
    for (size_t i = 0; !rc && i < b->n_streams; i++)
        rc = trit_session_new(&b->streams[i].session, b->setup.model, err);
    if (!rc && !json_array_size(b->results))
        load_announce(b->setup.model);
    if (!rc)
        rc = run_tests(b, err);
    for (size_t i = 0; i < b->n_streams; i++) {
        trit_session_free(b->streams[i].session);
        b->streams[i].session = NULL;
    }
    trit_model_close(b->setup.model);
    return rc;
}

static struct counts or_default(struct counts list, size_t *fallback)
{
    return list.count ? list : (struct counts){fallback, 1};
}

static int run_all(struct bench *b, struct trit_error *err)
{
    const struct options *o = b->setup.o;
    size_t automatic = 0;
    struct counts threads = or_default(o->bench.threads, &automatic);
    struct counts batches = or_default(o->bench.batch, &automatic);
    int rc = 0;
    for (size_t i = 0; !rc && i < batches.count; i++)
        for (size_t j = 0; !rc && j < threads.count; j++)
            rc = open_and_run(b, threads.items[j], batches.items[i], err);
    if (rc || o->bench.output == BENCH_JSON)
        return rc ? rc : cli_print_json(b->results, err);
    for (size_t i = 0; o->bench.profile && i < json_array_size(b->results); i++)
        bench_print_profile(json_array_get(b->results, i));
    return 0;
}

static int bench_main(const struct options *o)
{
    struct bench b = {
        .setup.o = o,
        .n_streams = max_size(o->bench.streams, 1),
        .prompts = or_default(o->bench.prompt, &(size_t){DEFAULT_PROMPT}),
        .gens = or_default(o->bench.gen, &(size_t){DEFAULT_GEN}),
        .depths = or_default(o->bench.depth, &(size_t){0}),
    };
    if (!counts_largest(&b.prompts) && !counts_largest(&b.gens))
        return cli_usage(o->command, "bench: -p 0 with -n 0 leaves nothing to time");
    if (o->bench.cache + sweeps_speculation(o) +
            (o->bench.profile || o->bench.streams || o->bench.depth.count) >
        1)
        return cli_usage(o->command,
                         "bench: --cache and --spec each go alone, without -d, -np or --profile");
    if (o->prompt_file && !sweeps_speculation(o))
        return cli_usage(o->command, "-f: only --spec reads a text");

    struct trit_error err;
    struct hub_model source = {0};
    b.results = json_array();
    b.streams = calloc(b.n_streams, sizeof *b.streams);
    int rc = b.results && b.streams ? load_resolve(&source, o->model, &err) : fail_nomem(&err);
    b.setup.path = source.path;
    if (!rc)
        rc = run_all(&b, &err);
    free(b.streams);
    json_decref(b.results);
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
