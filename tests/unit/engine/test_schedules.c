/* Requests arrive, pause, are cancelled and lose their memory in random orders. Each reply must be
 * the one made alone, and the engine may rest only when a reader or nobody is left to wait for. */
#include "replies.h"

enum { OWNERS = 5, KINDS = 4, CHOICES = 2, LONG_REPLY = 140, CONTEXT = 256 };

struct owner {
    struct engine_request *request;
    size_t kind;
    bool cancelled;
    struct heard heard;
};

struct world {
    struct trit_model *model;
    uint64_t seed;
    int32_t text[CONTEXT];
    struct tokens plain[KINDS][CHOICES];
    struct owner owners[OWNERS];
    size_t completed;
};

/* The prompts share prefixes. The first kind fills its queue, and n-grams often predict all. */
static struct engine_submission submission_of(const struct world *w, size_t kind)
{
    static const struct logit_bias few[] = {{'a', 20}, {'b', 20}};
    static const size_t prompts[KINDS] = {20, 60, 64, 110};
    struct engine_submission s =
        submission_for(w->text, prompts[kind], kind ? 12 : LONG_REPLY, kind);
    s.options.sampling.biases = few;
    s.options.sampling.n_biases = COUNT_OF(few);
    s.n_choices = kind % 2 ? 1 : CHOICES;
    s.prompt.stable = kind == 3 ? 90 : 0;
    return s;
}

static void leave(struct world *w, struct owner *o)
{
    const struct engine_submission s = submission_of(w, o->kind);
    const bool whole = o->heard.ended && !o->cancelled;
    assert_true(!o->heard.rc || (o->cancelled && o->heard.rc == TRIT_E_CANCELLED));
    for (size_t i = 0; i < s.n_choices; i++) {
        const struct tokens *said = &o->heard.choices[i], *plain = &w->plain[o->kind][i];
        assert_in_range(said->count, whole ? plain->count : 0, plain->count);
        assert_true(!memcmp(said->ids, plain->ids, said->count * sizeof *said->ids));
    }
    w->completed += whole;
    engine_request_free(o->request);
    *o = (struct owner){0};
}

static void arrive(struct world *w, struct owner *o)
{
    o->kind = random_below(&w->seed, KINDS);
    struct engine_submission s = submission_of(w, o->kind);
    s.no_cache = !random_below(&w->seed, 5);
    o->request = post(w->model, s);
}

/* Returns whether there was anything to read. */
static bool read_events(struct world *w, struct owner *o)
{
    const struct engine_event *first = o->request ? engine_request_poll(o->request) : NULL;
    if (!first)
        return false;
    hear(&o->heard, first);
    hear_so_far(&o->heard, o->request);
    if (o->heard.ended)
        leave(w, o);
    return true;
}

static void act(struct world *w)
{
    struct owner *o = &w->owners[random_below(&w->seed, OWNERS)];
    const uint64_t one = memory_plan_sequence(&engine_weights(w->model)->plan, LENGTH);
    const size_t roll = random_below(&w->seed, 100);
    if (!o->request) {
        arrive(w, o);
    } else if (roll < 3) {
        leave(w, o);
    } else if (roll < 6) {
        o->cancelled = true;
        engine_request_cancel(o->request);
    } else if (roll < 12) {
        engine_limit_memory(w->model, one * random_below(&w->seed, 5));
    } else if (roll < 15) {
        const struct trit_prompt prefix = {.tokens = w->text, .count = random_below(&w->seed, 70)};
        assert_int_equal(trit_cache_evict(w->model, &prefix, NULL, NULL), 0);
    } else if (roll < 40) {
        read_events(w, o);
    } else {
        for (size_t steps = roll < 45 ? CONTEXT : 1; steps && engine_step(w->model);)
            steps--;
    }
}

static void drain(struct world *w)
{
    engine_limit_memory(w->model, memory_plan_sequence(&engine_weights(w->model)->plan, LENGTH));
    for (bool moved = true; moved;) {
        moved = engine_step(w->model);
        for (size_t i = 0; i < OWNERS; i++)
            moved |= read_events(w, &w->owners[i]);
    }
    for (size_t i = 0; i < OWNERS; i++)
        assert_null(w->owners[i].request);
}

static void explore(const char *file, enum trit_speculation speculation, uint64_t seed)
{
    static const size_t batches[] = {128, 16, 5};
    struct world *w = calloc(1, sizeof *w);
    assert_non_null(w);
    w->seed = seed;
    w->model = open_model(file, (struct trit_model_options){.context = CONTEXT,
                                                            .threads = 1,
                                                            .batch = batches[seed % 3],
                                                            .parallel = seed % 4,
                                                            .speculation = speculation,
                                                            .drafts_min = 3});
    for (size_t i = 0; i < CONTEXT; i++)
        w->text[i] = (int32_t)random_below(&w->seed, 250);
    for (size_t kind = 0; kind < KINDS; kind++) {
        const struct engine_submission s = submission_of(w, kind);
        for (size_t i = 0; i < s.n_choices; i++)
            w->plain[kind][i] = plain_reply(w->model, &s, i);
    }
    engine_promise_memory(w->model, UINT64_MAX);
    engine_hold(w->model, true);
    for (size_t i = 0; i < 120; i++)
        act(w);
    drain(w);
    assert_true(w->completed);
    assert_int_equal(trit_cache_evict(w->model, &(struct trit_prompt){0}, NULL, NULL), 0);
    const struct engine_stats stats = engine_stats(w->model);
    assert_int_equal(stats.bytes + stats.running + stats.waiting, 0);
    trit_model_close(w->model);
    free(w);
}

static void every_schedule_ends_with_the_plain_replies(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= (getenv("TRIT_TEST_FULL") ? 100 : 2); seed++)
        explore(seed % 5 == 1 ? DENSE : SMALL_HYBRID, seed % 7 ? TRIT_SPEC_AUTO : TRIT_SPEC_NGRAM,
                seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_schedule_ends_with_the_plain_replies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
