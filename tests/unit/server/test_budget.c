/* The server's budget beside GPUs of each kind. They are made up: only their figures are read. */
#include "model/support.h"

#include <math.h>

#include "server/models/budget.h"

#define MIB ((uint64_t)1 << 20)

/* The fixture has two layers, each with two KV heads of 128 halves for keys and for values. */
enum { KV_BYTES = 2 * 2 * 128 * 2 * 2 };

struct world {
    struct server_settings settings;
    struct budget all;
    struct model_entry *open;
    struct model_entry a, b;
};

static const struct gpu_memory CARD = {1024 * MIB, 68 * MIB, .own = true};
static const struct gpu_memory SHARED = {1024 * MIB, 68 * MIB, .own = false};

static void world_open(struct world *w, struct gpu_memory gpu, uint64_t host)
{
    *w = (struct world){.settings = {.memory_limit = host, .engine.parallel = 1}};
    budget_init(&w->all, &w->settings, &w->open);
    w->all.gpu.memory = gpu;
    w->open = &w->a;
    w->a.next = &w->b;
    for (struct model_entry *m = w->open; m; m = m->next) {
        check(
            checkpoint_open(&m->checkpoint, fixture("dense-ternary-PQ2_0.gguf").text, true, &err));
        m->id = "m";
        m->plan = memory_plan_place(m->checkpoint, &w->settings.engine, &gpu);
    }
}

static void world_close(struct world *w)
{
    budget_destroy(&w->all);
    checkpoint_close(w->a.checkpoint);
    checkpoint_close(w->b.checkpoint);
}

static bool fits(struct world *w, size_t tokens)
{
    budget_add_demand(&w->all, &w->a, tokens, false);
    const bool result = budget_fits(&w->all) && budget_can_load(&w->all, &w->a);
    w->a.demand = (struct demand){0};
    return result;
}

/* The room is for `low` to `high` MiB of KV, and one token more is refused in these words. */
static void expect_room(struct gpu_memory gpu, uint64_t host, uint64_t low, uint64_t high,
                        const char *words)
{
    struct world w;
    struct trit_error err;
    world_open(&w, gpu, host);
    const size_t room = budget_room(&w.all, &w.a, false);
    assert_in_range(room * KV_BYTES / MIB, low, high);
    assert_true(!room || fits(&w, room));
    assert_false(fits(&w, room + 1));
    assert_int_equal(budget_refuse(&w.all, &w.a, room + 1, false, &err), TRIT_E_NOMEM);
    if (!strstr(err.message, words))
        fail_msg("%s", err.message);
    world_close(&w);
}

/* On a GPU the model takes about 100 MiB, nearly all of it working space. */
static void test_a_card_holds_what_the_host_could_not(void **state)
{
    (void)state;
    expect_room((struct gpu_memory){0}, 100 * MIB, 90, 100, "100.0 MiB; shorten");
    expect_room(CARD, 100 * MIB, 880, 960, "1024.0 MiB of the GPU's");
    expect_room(CARD, 60 * MIB, 0, 0, "raise --memory-limit");
}

static void test_shared_memory_is_bounded_by_both(void **state)
{
    (void)state;
    struct gpu_memory small = SHARED;
    small.bytes = 200 * MIB;
    expect_room(SHARED, 400 * MIB, 200, 268, "raise --memory-limit");
    expect_room(small, 400 * MIB, 70, 136, "200.0 MiB of the GPU's");
}

static void test_only_a_named_gpu_gets_a_model_that_is_too_large(void **state)
{
    (void)state;
    struct gpu_memory tiny = CARD;
    tiny.bytes = 50 * MIB;
    expect_room(tiny, 100 * MIB, 90, 100, "raise --memory-limit");
    tiny.named = true;
    expect_room(tiny, 100 * MIB, 0, 0, "--device cpu");
}

static void test_another_model_must_leave_room_for_the_whole_context(void **state)
{
    (void)state;
    struct world w;
    world_open(&w, CARD, 400 * MIB);
    w.b.residence = MODEL_LOADING;
    assert_true(fits(&w, 1));
    assert_int_equal(budget_now(&w.all).total, CARD.bytes);

    w.a.checkpoint->hp.context = 1 << 20;
    const struct trit_model_options options = {.context = budget_context(&w.all, &w.a)};
    assert_true(memory_plan_place(w.a.checkpoint, &options, &CARD).gpu_layers ==
                w.a.checkpoint->hp.layers);
    assert_false(fits(&w, 1));
    w.b.plan = memory_plan_of(w.b.checkpoint, &options, 0);
    assert_true(fits(&w, 1));
    assert_int_equal(budget_now(&w.all).total, 400 * MIB);
    world_close(&w);
}

static void test_the_context_follows_the_memory(void **state)
{
    (void)state;
    struct world w;
    world_open(&w, (struct gpu_memory){0}, 0);
    w.a.checkpoint->hp.context = 32768;
    w.all.host_expires = INFINITY; /* the system is not asked */
    w.all.host_bytes = 20 * MIB;
    assert_in_range(budget_context(&w.all, &w.a) * KV_BYTES, 8 * MIB, 20 * MIB);
    w.all.host_bytes = 8192 * MIB;
    assert_int_equal(budget_context(&w.all, &w.a), 32768);
    world_close(&w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_context_follows_the_memory),
        cmocka_unit_test(test_a_card_holds_what_the_host_could_not),
        cmocka_unit_test(test_shared_memory_is_bounded_by_both),
        cmocka_unit_test(test_only_a_named_gpu_gets_a_model_that_is_too_large),
        cmocka_unit_test(test_another_model_must_leave_room_for_the_whole_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
