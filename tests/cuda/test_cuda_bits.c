/* However the kernels are started and whichever of them are chosen, a model gives the same bits. */
#include "drivers.h"
#include "emulated.h"
#include "engine/texts.h"

#include "compute/gpu/cuda/card.h"

enum { PROMPT = 19, STEPS = 4, COUNT = PROMPT + STEPS };

struct run {
    float logits[COUNT][VOCABULARY];
    uint64_t dispatches, replayed; /* of the last step */
};

/* Without the first the launches neither overlap nor become graphs. The second takes the memory
 * that a graph needs, once the prompt has all of its own. */
enum { OPTIONAL_FEATURES = 1, NO_ROOM_FOR_GRAPHS = 2 };

static void run_model(struct run *r, unsigned flags)
{
    const struct trit_model_options options = {
        .key_type = TRIT_KV_Q8_0, .value_type = TRIT_KV_Q4_0, .speculation = TRIT_SPEC_OFF};
    struct trit_model *model = open_model(HYBRID, options);
    struct trit_session *s = open_session(model);
    struct gpu *g = gpu_of(engine_weights(model)->backend);
    struct trit_error err;
    int32_t tokens[COUNT];
    assert_ptr_equal(g->driver, &cuda_driver);
    if (!(flags & OPTIONAL_FEATURES))
        card_of(g)->can_overlap = card_of(g)->can_replay = false;
    for (int32_t i = 0; i < COUNT; i++)
        tokens[i] = i * 37 % VOCABULARY;

    check(trit_session_append(s, tokens, PROMPT, r->logits[0], &err), &err);
    if (flags & NO_ROOM_FOR_GRAPHS)
        setenv("TRIT_EMULATOR_FAULT", "out_of_memory", 1);
    for (size_t at = PROMPT; at < COUNT; at++) {
        const struct gpu_facts before = g->facts;
        check(trit_session_append(s, tokens + at, 1, r->logits[at], &err), &err);
        r->dispatches = g->facts.dispatches - before.dispatches;
        r->replayed = g->facts.replayed - before.replayed;
    }
    trit_session_free(s);
    trit_model_close(model);
}

static struct run plain, other;

static int run_plainly(void **state)
{
    (void)state;
    run_model(&plain, 0);
    assert_int_equal(plain.replayed, 0);
    assert_true(plain.logits[COUNT - 1][0] != plain.logits[COUNT - 2][0]);
    return 0;
}

static void assert_same_bits(unsigned flags)
{
    run_model(&other, flags);
    assert_true(!memcmp((void *)other.logits, (void *)plain.logits, sizeof plain.logits));
}

static void test_a_step_that_recurs_is_replayed(void **state)
{
    (void)state;
    assert_same_bits(OPTIONAL_FEATURES);
    assert_true(other.replayed >= other.dispatches);
}

static void test_the_order_of_threads_changes_no_bit(void **state)
{
    (void)state;
    const struct emulator_counts before = emulator_counts();
    setenv("TRIT_EMULATOR_SEED", "1", 1);
    assert_same_bits(OPTIONAL_FEATURES);
    const struct emulator_counts after = emulator_counts();
    assert_true(after.early_starts - before.early_starts > other.dispatches);
    assert_true(after.graph_launches - before.graph_launches >
                after.graphs_built - before.graphs_built);
    assert_int_equal(after.objects, 0);
}

/* The first has the least shared memory, and the second so many multiprocessors that the kernels
 * for small work run. */
static void test_the_card_changes_no_bit(void **state)
{
    (void)state;
    need_emulator();
    setenv("TRIT_EMULATOR_ARCH", "75", 1);
    assert_same_bits(OPTIONAL_FEATURES);
    setenv("TRIT_EMULATOR_ARCH", "120", 1);
    setenv("TRIT_EMULATOR_SMS", "170", 1);
    assert_same_bits(OPTIONAL_FEATURES);
}

static void test_without_room_for_a_graph_the_launches_are_plain(void **state)
{
    (void)state;
    need_emulator();
    assert_same_bits(OPTIONAL_FEATURES | NO_ROOM_FOR_GRAPHS);
    assert_int_equal(other.replayed, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_step_that_recurs_is_replayed),
        emulated_test(test_the_order_of_threads_changes_no_bit),
        emulated_test(test_the_card_changes_no_bit),
        emulated_test(test_without_room_for_a_graph_the_launches_are_plain),
    };
    return cmocka_run_group_tests(tests, run_plainly, NULL);
}
