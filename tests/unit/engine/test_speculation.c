/* Acceptance and rollback with drafts of known quality, the real drafters in the engine, and the
 * choice of depth. */
#include "texts.h"

#include "engine/speculation.h"

/* Proposes a text, but spoils the draft after the first `right`. It notes what it was shown. */
struct script {
    struct drafter drafter;
    const int32_t *text;
    size_t right;
    bool broken;
    size_t seen, start, gaps, proposals;
};

static int script_ingest(struct drafter *d, const struct input_row *inputs,
                         const struct draft_memory *memories, size_t count, struct trit_error *err)
{
    struct script *s = (struct script *)d;
    (void)inputs, (void)err;
    for (size_t i = 0; i < count; i++) {
        const struct segment *memory = &memories[i].segment;
        s->gaps += memory->position > s->seen && memory->position > memory->start;
        s->seen = memory->position + memory->count;
    }
    return 0;
}

static int script_propose(struct drafter *d, struct draft_request *requests, size_t count,
                          struct trit_error *err)
{
    struct script *s = (struct script *)d;
    for (struct draft_request *r = requests; r < requests + count; r++) {
        s->proposals++;
        s->start = r->memory.segment.start;
        if (s->broken)
            return fail(err, TRIT_E_IO, "its file has gone");
        for (size_t i = s->start / KV_PAGE; i * KV_PAGE < r->count; i++)
            assert_non_null(r->memory.segment.pages[i]);
        for (size_t i = 0; i < s->start / KV_PAGE; i++)
            assert_null(r->memory.segment.pages[i]);
        for (r->n_drafts = 0; r->n_drafts < r->most; r->n_drafts++)
            r->drafts[r->n_drafts] = s->text[r->count + r->n_drafts] + (r->n_drafts == s->right);
    }
    return 0;
}

static void script_free(struct drafter *d)
{
    (void)d;
}

static struct script script_of(const int32_t *text, size_t right)
{
    static const struct observer no_observer = {0};
    return (struct script){
        .drafter = {.kind = "script",
                    .max_drafts = MAX_DRAFTS,
                    .page_bytes = 64,
                    .window = 30,
                    .scratch_rows = 2,
                    .observer = &no_observer,
                    .ingest = script_ingest,
                    .propose = script_propose,
                    .free = script_free},
        .text = text,
        .right = right,
    };
}

/* Text 0, a token at a time after the prompt. */
static struct draft_counts follow(struct trit_model *model, const struct texts *t, size_t prompt,
                                  size_t end, size_t most)
{
    struct trit_session *s = open_session(model);
    struct trit_error err;
    session_limit_drafts(s, most);
    check(trit_session_prefill(s, &(struct trit_prompt){.tokens = t->tokens[0], .count = prompt},
                               NULL, &err),
          &err);
    for (size_t at = prompt; at < end; at++) {
        check(trit_session_append(s, t->tokens[0] + at, 1, NULL, &err), &err);
        assert_true(has_cold_logits(t, 0, s));
    }
    const struct draft_counts counts = session_drafts(s);
    trit_session_free(s);
    return counts;
}

static void test_rollback_at_every_depth(void **state)
{
    (void)state;
    static const char *const files[] = {DENSE, SMALL_HYBRID};
    for (size_t f = 0; f < COUNT_OF(files); f++) {
        struct texts *t = texts_new(files[f], (struct trit_model_options){0});
        struct trit_model *model =
            open_model(t->file, (struct trit_model_options){.drafts_min = 99});
        struct script script = script_of(t->tokens[0], 0);
        engine_set_drafter(model, &script.drafter);
        for (script.right = 0; script.right <= MAX_DRAFTS; script.right++) {
            const size_t end = 56 + 3 * (script.right + 1); /* three rounds, across a page */
            const struct draft_counts counts = follow(model, t, 56, end, SIZE_MAX);
            assert_int_equal(counts.drafted, 3 * MAX_DRAFTS);
            assert_int_equal(counts.accepted, 3 * script.right);
            assert_true(ask(model, t, 0, end + 1) >= end); /* the cache has what was kept */
        }
        assert_int_equal(follow(model, t, 56, 65, 2).drafted, 3 * 2);
        assert_int_equal(follow(model, t, 56, 65, 0).drafted, 0);
        assert_int_equal(follow(model, t, LENGTH - 5, LENGTH, SIZE_MAX).accepted, 4);
        trit_model_close(model);
        free(t);
    }
}

static void count_lines(void *user, const char *line)
{
    *(size_t *)user += strstr(line, "suspended") != NULL;
}

static void test_a_drafters_memory_is_bounded_and_cached(void **state)
{
    (void)state;
    size_t complaints = 0;
    struct texts *t = texts_new(SMALL_HYBRID, (struct trit_model_options){0});
    struct trit_model *model = open_model(
        SMALL_HYBRID, (struct trit_model_options){
                          .batch = 16, .drafts_min = 3, .log = {count_lines, &complaints}});
    struct script script = script_of(t->tokens[0], MAX_DRAFTS);
    engine_set_drafter(model, &script.drafter);
    for (size_t run = 0; run < 2; run++) { /* the second is a cache hit, with its whole window */
        const uint64_t before = engine_stats(model).rows;
        assert_int_equal(follow(model, t, 140, 144, 3).accepted, 3);
        assert_int_equal(engine_stats(model).rows - before, run ? 4 : 144);
        assert_int_equal(script.start, 140 - script.drafter.window);
    }
    assert_int_equal(script.gaps, 0);

    /* What ran without the drafter is a gap, and it starts again after that. */
    follow(model, t, 50, 51, 0);
    assert_int_equal(follow(model, t, 50, 55, 3).accepted, 3);
    assert_int_equal(script.start, 50);

    script.broken = true;
    script.proposals = 0;
    assert_int_equal(follow(model, t, 140, 150, 3).drafted, 0);
    assert_int_equal(script.proposals, 1);
    assert_int_equal(complaints, 1);
    trit_model_close(model);
    free(t);
}

static void test_real_drafters_leave_the_bits_alone(void **state)
{
    (void)state;
    static const struct {
        const char *target, *drafter, *name;
        enum trit_speculation kind;
    } cases[] = {
        {"hybrid-1bit-Q1_0.gguf", "hybrid-1bit-dspark.gguf", "dspark", TRIT_SPEC_DSPARK},
        {"dense-ternary-PQ2_0.gguf", "dense-ternary-dflash.gguf", "dflash", TRIT_SPEC_DFLASH},
        {HYBRID, "rotated-v2-dflash2.gguf", "dflash+ngram", TRIT_SPEC_AUTO},
        {"mtp-F16.gguf", NULL, "mtp", TRIT_SPEC_MTP},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct texts *t = texts_new(cases[i].target, (struct trit_model_options){0});
        const struct fixture_path drafter = fixture_path(cases[i].drafter ? cases[i].drafter : "");
        struct trit_model *model = open_model(
            t->file, (struct trit_model_options){.batch = 24,
                                                 .drafts_min = 4,
                                                 .drafter = cases[i].drafter ? drafter.text : NULL,
                                                 .speculation = cases[i].kind});
        assert_string_equal(trit_model_info(model)->speculation, cases[i].name);
        assert_true(follow(model, t, 58, 68, SIZE_MAX).drafted > 0);
        assert_true(follow(model, t, 58, 62, SIZE_MAX).drafted > 0);
        trit_model_close(model);
        free(t);
    }
}

/* The controller alone, on a simulated machine where each further row costs `row_cost` of a pass.
 */
struct simulation {
    const int32_t *text;
    size_t prompt, length;
    double row_cost;
    bool without_lookup;
    struct script *script; /* It stands for the model's drafter, unless it is NULL. */
    size_t untimed;        /* The speed leaves out the rounds that end within this many tokens. */
};

static size_t simulate_round(struct speculation *s, struct draft_round *round,
                             const struct simulation *sim, size_t count)
{
    struct buffer *pages[64];
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        pages[i] = (struct buffer *)pages; /* The script wants to see that they are there. */
    struct draft_request request = {.tokens = sim->text, .count = count, .most = MAX_DRAFTS};
    request.memory.segment = (struct segment){.position = count, .pages = pages};
    request.most = speculation_plan(s, round, &request, NULL, 1);
    if (request.most)
        speculation_propose(s, &round, &request, 1);
    return speculation_choose(s, round, MAX_DRAFTS, 1);
}

/* Returns the speed over plain decoding. */
static double simulate_with(struct simulation sim)
{
    struct speculation s = {0};
    struct draft_round round = {.most = MAX_DRAFTS};
    struct trit_error err;
    check(speculation_init(&s, NULL, &(struct trit_model_options){.speculation = TRIT_SPEC_NGRAM},
                           &err),
          &err);
    s.drafter = sim.script ? &sim.script->drafter : NULL;
    s.looks_up = !sim.without_lookup;
    double seconds = 0;
    size_t count = sim.prompt, start = count;
    while (count + MAX_TENTATIVE < sim.length) {
        const size_t n = simulate_round(&s, &round, &sim, count);
        size_t kept = 0;
        while (kept < n && round.drafts[kept] == sim.text[count + kept])
            kept++;
        count += kept + 1;
        seconds += 1 + sim.row_cost * (double)n;
        speculation_time_pass(&s, 1 + n, n, 1 + sim.row_cost * (double)n);
        if (count <= sim.untimed) {
            start = count;
            seconds = 0;
        }
    }
    speculation_free(&s);
    return (double)(count - start) / seconds;
}

static double simulate(const int32_t *text, size_t length, double row_cost)
{
    return simulate_with((struct simulation){text, 1, length, row_cost, false, NULL, 0});
}

static void test_depth_follows_acceptance_and_cost(void **state)
{
    (void)state;
    enum { COUNT = 3000 };
    static int32_t noise[COUNT], quotation[COUNT];
    uint64_t seed = 7;
    for (size_t i = 0; i < COUNT; i++) {
        noise[i] = (int32_t)random_below(&seed, 12); /* matches abound, and mean nothing */
        quotation[i] = i < 100 ? (int32_t)random_below(&seed, 999) : quotation[i - 100];
    }
    assert_true(simulate(noise, COUNT, 0.3) > 0.98);
    assert_true(simulate(quotation, COUNT, 0.1) > 4);
    assert_true(simulate(quotation, COUNT, 1.2) > 0.95);
}

/* The reply is its prompt with every tenth token changed. One pass for each change is the least,
 * and a search for two matching tokens would need three. */
static void test_a_quotation_resumes_after_an_edit(void **state)
{
    (void)state;
    enum { HALF = 1500 };
    static int32_t text[2 * HALF];
    uint64_t seed = 7;
    for (size_t i = 0; i < HALF; i++) {
        text[i] = (int32_t)random_below(&seed, 999);
        text[HALF + i] = i % 10 ? text[i] : 1000;
    }
    assert_true(simulate_with((struct simulation){text, HALF, 2 * HALF, 0, false, NULL, 0}) > 4.5);
}

/* The reply first copies passages of its prompt, so that every match runs on. In the new text that
 * follows, a pair of the prompt's tokens turns up now and then, and none does. */
static void test_copying_leaves_no_false_hopes_for_new_text(void **state)
{
    (void)state;
    enum { PROMPT = 1000, PASSAGE = 50, COPIED = 4000, PAUSE = 40, COUNT = COPIED + 300 };
    static int32_t text[COUNT];
    uint64_t seed = 7;
    for (size_t i = 0, from = 0; i < COUNT; i++, from++) {
        const bool is_copy = i >= PROMPT && (i < COPIED || (i >= COPIED + PAUSE && i % 10 < 2));
        if (i % (i < COPIED ? PASSAGE : 10) == 0)
            from = random_below(&seed, PROMPT - PASSAGE);
        text[i] = is_copy ? text[from] : (int32_t)i;
    }
    const struct simulation sim = {text, PROMPT, COUNT, 0.2, false, NULL, COPIED + PAUSE};
    assert_true(simulate_with(sim) > 0.97);
}

/* The text is new for a third of its length, where the script gets two drafts right. */
static void test_each_drafter_is_used_where_it_is_accepted(void **state)
{
    (void)state;
    enum { COUNT = 3000 };
    static int32_t text[COUNT];
    uint64_t seed = 7;
    for (size_t i = 0; i < COUNT; i++)
        text[i] = i % 300 < 100 ? (int32_t)random_below(&seed, 9999) : text[i - 100];
    struct script script = script_of(text, 2);
    const double lookup = simulate(text, COUNT, 0.05);
    const double own = simulate_with((struct simulation){text, 1, COUNT, 0.05, true, &script, 0});
    const double both = simulate_with((struct simulation){text, 1, COUNT, 0.05, false, &script, 0});
    assert_true(lookup > 2 && own > 2 && both > 1.6 * lookup && both > 1.6 * own);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rollback_at_every_depth),
        cmocka_unit_test(test_a_drafters_memory_is_bounded_and_cached),
        cmocka_unit_test(test_real_drafters_leave_the_bits_alone),
        cmocka_unit_test(test_depth_follows_acceptance_and_cost),
        cmocka_unit_test(test_a_quotation_resumes_after_an_edit),
        cmocka_unit_test(test_copying_leaves_no_false_hopes_for_new_text),
        cmocka_unit_test(test_each_drafter_is_used_where_it_is_accepted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
