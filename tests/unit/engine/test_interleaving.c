/* Whatever is cached, batched, drafted, cancelled, evicted or set aside, every token has the bits
 * of a cold run alone. */
#include "texts.h"

#include <pthread.h>
#include <stdatomic.h>

#include "scratch.h"

enum { CLIENTS = 6 };

struct world {
    const struct texts *texts;
    struct trit_model *model;
    struct scratch folder;
    uint64_t one_session; /* bytes */
    bool gathers;         /* The engine is held while nobody waits, so that work piles up. */
    atomic_size_t compared, wrong, reused, accepted;
};

struct client {
    struct world *world;
    uint64_t seed;
    struct trit_session *session;
    size_t text, mark;
    bool submitted;
};

struct effort {
    size_t first, worlds; /* each setting makes two worlds: in one thread, and in many */
    size_t scale, pace;   /* that divide the texts' length and the number of acts */
};

/* A software rasteriser runs about a hundred tokens a second. */
static struct effort effort(void)
{
    const bool full = getenv("TRIT_TEST_FULL");
    if (strcmp(test_device(), "cpu") != 0)
        return full ? (struct effort){3, 2, 2, 3} : (struct effort){1, 1, 4, 3};
#ifdef __SANITIZE_ADDRESS__
    return (struct effort){1, 2, 1, 1};
#else
    return (struct effort){1, full ? 20 : 4, 1, 1};
#endif
}

static void world_open(struct world *w, const struct texts *texts, uint64_t seed)
{
    static const size_t batches[] = {128, 16, 5, 37};
    struct trit_model_options o = texts->options;
    *w = (struct world){.texts = texts, .folder = scratch_new()};
    o.batch = batches[seed % COUNT_OF(batches)];
    o.parallel = seed % 3 * 2;
    o.threads = 1 + seed % 2;
    o.drafts_min = 1 + seed % 4 * 4;
    o.cache_ram = seed % 3 == 1 ? 1 : 0;
    o.cache_dir = seed % 2 ? w->folder.path : NULL;
    w->model = open_model(texts->file, o);
    const struct model *m = engine_weights(w->model);
    w->one_session = memory_plan_sequence(&m->plan, texts->length);
}

static void world_close(struct world *w, struct engine_stats *total)
{
    assert_int_equal(w->wrong, 0);
    evict(w->model, w->texts, 0, 0);
    const struct engine_stats stats = engine_stats(w->model);
    assert_int_equal(stats.bytes + stats.cached_bytes + stats.cached_tokens + stats.checkpoints, 0);
    assert_int_equal(stats.running + stats.waiting, 0);
    total->passes += stats.passes;
    total->segments += stats.segments;
    total->set_aside += stats.set_aside;
    total->rounds += stats.rounds;
    trit_model_close(w->model);
    scratch_free(&w->folder);
}

/* None of these asserts, since other threads run them too. */

static void judge(struct client *c, int rc)
{
    c->world->compared += !rc;
    c->world->wrong +=
        rc ? rc != TRIT_E_CANCELLED : !has_cold_logits(c->world->texts, c->text, c->session);
}

static bool sometimes_cancel(void *user, uint64_t done, uint64_t total)
{
    return done <= total && random_below(user, 12);
}

static void submit(struct client *c)
{
    struct world *w = c->world;
    const size_t most = w->texts->length;
    if (!c->session)
        w->wrong += trit_session_new(&c->session, w->model, NULL) != 0;
    const size_t length = trit_session_length(c->session);
    int rc;
    if (length && length < most && random_below(&c->seed, 10)) {
        const size_t count = random_below(&c->seed, 8) ? 1 : min_size(7, most - length);
        rc = session_submit_tokens(c->session, w->texts->tokens[c->text] + length, count, NULL,
                                   NULL);
    } else {
        c->text = random_below(&c->seed, TEXTS);
        c->mark = random_below(&c->seed, most);
        const struct trit_prompt prompt = {
            .tokens = w->texts->tokens[c->text],
            .count = 1 + random_below(&c->seed, most / 10) * 10,
            .stable = random_below(&c->seed, 2) * random_below(&c->seed, most),
            .marks = &c->mark,
            .n_marks = 1,
            .fresh = !random_below(&c->seed, 16),
        };
        rc = session_submit_prompt(c->session, &prompt, NULL);
    }
    w->wrong += rc != 0;
    c->submitted = true;
}

static void await(struct client *c)
{
    const struct trit_progress progress = {sometimes_cancel, &c->seed};
    size_t reused = 0;
    engine_hold(c->world->model, false);
    judge(c,
          session_await(c->session, random_below(&c->seed, 8) ? NULL : &progress, &reused, NULL));
    engine_hold(c->world->model, c->world->gathers);
    c->world->reused += reused;
    c->world->accepted += session_drafts(c->session).accepted > 0;
    c->submitted = false;
}

static void leave(struct client *c)
{
    trit_session_free(c->session);
    c->session = NULL;
    c->submitted = false;
}

static void act(struct client *c)
{
    struct world *w = c->world;
    const size_t choice = random_below(&c->seed, 100);
    if (choice < 2) {
        leave(c);
    } else if (choice < 4) {
        const struct trit_prompt prefix = {.tokens =
                                               w->texts->tokens[random_below(&c->seed, TEXTS)],
                                           .count = random_below(&c->seed, w->texts->length)};
        w->wrong += trit_cache_evict(w->model, &prefix, NULL, NULL) != 0;
    } else if (choice < 6) {
        static const uint64_t sessions[] = {1, 2, 3, 100};
        engine_limit_memory(w->model, w->one_session * sessions[random_below(&c->seed, 4)]);
    } else if (choice < 12) {
        engine_step(w->model);
    } else if (c->submitted) {
        await(c);
    } else {
        submit(c);
    }
}

static void in_one_thread(struct world *w, struct client *clients, uint64_t seed)
{
    w->gathers = true;
    for (size_t i = 0; i < 400 / effort().pace; i++)
        act(&clients[random_below(&seed, CLIENTS)]);
    for (size_t i = 0; i < CLIENTS; i++)
        leave(&clients[i]);
}

static void *stream(void *arg)
{
    struct client *c = arg;
    for (size_t i = 0; i < 70 / effort().pace; i++)
        act(c);
    leave(c);
    return NULL;
}

static void in_many_threads(struct world *w, struct client *clients, uint64_t seed)
{
    (void)w, (void)seed;
    pthread_t threads[CLIENTS];
    for (size_t i = 0; i < CLIENTS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, stream, &clients[i]), 0);
    for (size_t i = 0; i < CLIENTS; i++)
        pthread_join(threads[i], NULL);
}

/* What happens in a world depends on how its threads are scheduled. So a short run may take a few
 * more worlds than planned, until every mechanism has been used. */
static void explore(const char *file, struct trit_model_options options)
{
    const struct effort e = effort();
    struct texts *texts = texts_scaled(file, options, e.scale);
    struct engine_stats total = {0};
    size_t compared = 0, reused = 0, accepted = 0;
    bool all_happened = false;
    for (uint64_t seed = 0; seed < e.worlds + (all_happened ? 0 : 8); seed++) {
        struct world w;
        struct client clients[CLIENTS];
        world_open(&w, texts, e.first + seed / 2);
        for (size_t i = 0; i < CLIENTS; i++)
            clients[i] = (struct client){.world = &w, .seed = seed * 100 + i};
        (seed % 2 ? in_many_threads : in_one_thread)(&w, clients, seed);
        compared += w.compared;
        reused += w.reused;
        accepted += w.accepted;
        world_close(&w, &total);
        all_happened = compared > 50 * e.worlds / e.pace && reused && accepted &&
                       total.segments > total.passes && total.set_aside && total.rounds;
    }
    assert_true(all_happened);
    free(texts);
}

static void test_dense(void **state)
{
    (void)state;
    explore(DENSE, (struct trit_model_options){0});
}

static void test_hybrid(void **state)
{
    (void)state;
    explore(effort().worlds > 4 ? HYBRID : SMALL_HYBRID, (struct trit_model_options){0});
}

static void test_hybrid_with_quantised_kv(void **state)
{
    (void)state;
    explore(SMALL_HYBRID,
            (struct trit_model_options){.key_type = TRIT_KV_Q4_0, .value_type = TRIT_KV_Q8_0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dense),
        cmocka_unit_test(test_hybrid),
        cmocka_unit_test(test_hybrid_with_quantised_kv),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
