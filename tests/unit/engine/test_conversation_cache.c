/* What the cache keeps of long conversations, in memory and in its folder. */
#include "scratch.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#define CHECK assert_true
#include "toy_cache.h"

enum { SYSTEM = 200, QUERY = 40, REPLY = 60, HEADER = 3, MOST = 32768 };
enum { PAGE = 1024, SMALL_STATE = 8192, LARGE_STATE = 20 << 20 };

struct subject {
    struct toy toy;
    struct scratch folder;
};

/* A chat whose template takes each reply back in another form, as when it drops the thinking. */
struct chat {
    struct tenant tenant;
    uint64_t seed, keys[MOST];
    size_t count, query, loop, anchor;
};

static void say(struct chat *c, size_t count)
{
    for (size_t i = 0; i < count; i++, c->count++)
        c->keys[c->count] = c->count < SYSTEM ? c->count : c->seed * MOST + c->count;
}

static struct chat *chat_new(uint64_t seed)
{
    struct chat *c = calloc(1, sizeof *c);
    assert_non_null(c);
    c->seed = seed;
    say(c, SYSTEM);
    return c;
}

/* Sends a query, or a tool's result, and returns how many of the prompt's tokens were computed. */
static size_t send(struct toy *t, struct chat *c, bool is_query)
{
    if (c->anchor)
        say(c, REPLY);
    if (is_query)
        c->query = c->count;
    say(c, QUERY);
    c->anchor = c->count;
    c->loop = is_query ? c->anchor : c->loop;
    for (size_t i = 0; i < HEADER + REPLY; i++)
        c->keys[c->anchor + i] = 7;
    const size_t marks[] = {SYSTEM, c->query, c->loop}, count = c->anchor + HEADER;
    const struct cache_request r = {
        c->tenant, {c->keys, count}, marks, COUNT_OF(marks), .anchor = c->anchor};
    return count - toy_ask(t, r, REPLY);
}

enum { TURN = REPLY + QUERY + HEADER }; /* A turn that is well cached computes this many. */

static size_t ask_raw(struct toy *t, uint64_t seed, size_t count)
{
    uint64_t keys[400];
    for (size_t i = 0; i < count; i++)
        keys[i] = seed * 1000 + i;
    return toy_ask(t, (struct cache_request){.keys = {keys, count}}, 0);
}

struct census {
    size_t count;
    uint64_t bytes;
};

static struct census count_files(const struct subject *s, const char *pattern)
{
    glob_t files = scratch_files(&s->folder, pattern);
    struct census c = {.count = files.gl_pathc};
    for (size_t i = 0; i < c.count; i++) {
        struct stat st;
        assert_int_equal(stat(files.gl_pathv[i], &st), 0);
        c.bytes += (uint64_t)st.st_size;
    }
    globfree(&files);
    return c;
}

static int set_up(void **state)
{
    struct subject *s = calloc(1, sizeof *s);
    assert_non_null(s);
    s->folder = scratch_new();
    s->toy = (struct toy){PAGE, *(const size_t *)*state, .options.cache_dir = s->folder.path};
    toy_start(&s->toy);
    *state = s;
    return 0;
}

static int tear_down(void **state)
{
    struct subject *s = *state;
    toy_close(&s->toy);
    scratch_free(&s->folder);
    free(s);
    return 0;
}

static void test_the_newest_prompts_survive(void **state)
{
    struct subject *s = *state;
    ask_raw(&s->toy, 1, 300);
    toy_save(&s->toy);
    s->toy.options.cache_disk = count_files(s, "*").bytes * 7 / 2;
    toy_start(&s->toy);
    for (uint64_t seed = 2; seed <= 10; seed++)
        ask_raw(&s->toy, seed, 300);
    ask_raw(&s->toy, 4, 300);
    toy_start(&s->toy);
    assert_true(count_files(s, "*").bytes <= s->toy.options.cache_disk);
    for (uint64_t seed = 1; seed <= 10; seed++)
        assert_int_equal(ask_raw(&s->toy, seed, 301), seed == 4 || seed >= 9 ? 300 : 0);
}

static void test_using_a_saved_prompt_renews_its_date(void **state)
{
    struct subject *s = *state;
    ask_raw(&s->toy, 1, 300);
    toy_save(&s->toy);
    s->toy.options.cache_disk = count_files(s, "*").bytes * 2;
    toy_start(&s->toy);
    for (size_t i = 0; i < 3; i++) {
        ask_raw(&s->toy, (uint64_t[]){2, 1, 3}[i], 300);
        toy_save(&s->toy);
    }
    toy_start(&s->toy);
    assert_int_equal(ask_raw(&s->toy, 1, 301), 300);
    assert_int_equal(ask_raw(&s->toy, 2, 301), 0);
}

/* The turns are saved one by one, or only at the end. */
static void test_a_checkpoint_that_adds_little_is_written_late(void **state)
{
    struct subject *s = *state;
    double seconds;
    ask_raw(&s->toy, 1, 300);
    while ((seconds = cache_step(s->toy.cache, false)) <= 1)
        thread_yield();
    assert_true(seconds < (double)LARGE_STATE / (256 << 10) && cache_stats(s->toy.cache).unsaved);
    assert_int_equal(count_files(s, "*.p*").count, 0);
    toy_start(&s->toy);
    assert_int_equal(ask_raw(&s->toy, 1, 310), 300);
}

static void test_a_long_tool_loop_keeps_few_files(void **state)
{
    struct subject *s = *state;
    for (uint64_t pauses = 0; pauses < 2; pauses++) {
        struct chat *c = chat_new(1 + pauses);
        for (size_t turn = 0; turn < 60; turn++) {
            send(&s->toy, c, turn < 2);
            if (pauses)
                toy_save(&s->toy);
        }
        toy_start(&s->toy);
        assert_in_range(count_files(s, "*.prompt").count, 1, s->toy.state_bytes ? 5 : 1);
        assert_in_range(count_files(s, "*.page").count, c->count / KV_PAGE, c->count / KV_PAGE + 1);
        assert_in_range(cache_stats(s->toy.cache).bytes, c->count * 8, c->count * 12);
        assert_int_equal(send(&s->toy, c, false), TURN);

        c->count = c->loop; /* A new query makes the template rewrite the whole loop. */
        c->seed += 10;
        assert_int_equal(send(&s->toy, c, true), TURN);
        toy_evict(&s->toy, c->tenant, (struct keys){0});
        free(c);
    }
}

/* Each prompt ends in a reminder that the next one lacks, so none reaches another's anchor. */
static void test_a_loop_with_passing_reminders_keeps_few_files(void **state)
{
    enum { REMINDER = 20 };
    struct subject *s = *state;
    struct chat *c = chat_new(1);
    send(&s->toy, c, true);
    for (size_t turn = 0; turn < 30; turn++) {
        send(&s->toy, c, false);
        toy_save(&s->toy);
        c->count -= REMINDER;
        c->seed++;
    }
    assert_in_range(count_files(s, "*.prompt").count, 1, s->toy.state_bytes ? 6 : 1);
    free(c);
}

/* Two runs of one task part at the first reply, and neither continues the other. */
static void test_two_runs_of_one_task_keep_their_files(void **state)
{
    struct subject *s = *state;
    struct chat *runs[] = {chat_new(1), chat_new(1)};
    for (size_t i = 0; i < 12; i++) {
        send(&s->toy, runs[i % 2], i < 2);
        runs[i % 2]->seed = 2 + i % 2;
        toy_save(&s->toy);
    }
    toy_start(&s->toy);
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(send(&s->toy, runs[i], false), TURN);
        free(runs[i]);
    }
}

static void test_a_conversation_leaves_the_files_of_another_alone(void **state)
{
    struct subject *s = *state;
    struct chat *other = chat_new(1), *c = chat_new(2);
    s->toy.options.cache_disk = 5 * (uint64_t)LARGE_STATE - LARGE_STATE / 2;
    s->toy.options.cache_ram = 1;
    toy_start(&s->toy);
    send(&s->toy, other, true);
    for (size_t turn = 0; turn < 5; turn++) {
        toy_save(&s->toy);
        send(&s->toy, c, true);
    }
    toy_start(&s->toy);
    assert_int_equal(send(&s->toy, other, true), TURN);
    assert_int_equal(send(&s->toy, c, true), TURN);
    toy_evict(&s->toy, c->tenant, (struct keys){0});
    free(other);
    free(c);
}

static void test_agents_in_turn_keep_their_latest_checkpoints(void **state)
{
    enum { AGENTS = 12, ROOM = 14, STATE = 1 << 18 };
    struct toy toy = {KV_PAGE, STATE, .options.cache_ram = ROOM * STATE + STATE / 2};
    struct chat *agents[AGENTS];
    (void)state;
    toy_start(&toy);
    for (size_t i = 0; i < (size_t)AGENTS * 8; i++) {
        const size_t agent = i % AGENTS, turn = i / AGENTS;
        if (!turn)
            agents[agent] = chat_new(agent + 1);
        const size_t computed = send(&toy, agents[agent], turn % 3 == 0);
        assert_true(!turn || computed == TURN);
        assert_true(cache_stats(toy.cache).checkpoints <= ROOM);
    }
    toy_close(&toy);
    for (size_t i = 0; i < AGENTS; i++)
        free(agents[i]);
}

static void test_eviction_takes_all_that_only_the_prompt_uses(void **state)
{
    struct subject *s = *state;
    struct chat *other = chat_new(1), *c = chat_new(2);
    const size_t marks[] = {SYSTEM, 600, 1000};
    send(&s->toy, other, true);
    toy_save(&s->toy);
    const struct census before = count_files(s, "*");
    const size_t tokens = cache_stats(s->toy.cache).tokens;
    say(c, 1200);
    for (int restarts = 0; restarts < 2; restarts++) {
        const struct cache_request r = {
            .keys = {c->keys, 1303}, .marks = marks, .n_marks = 3, .anchor = 1300};
        assert_int_equal(toy_ask(&s->toy, r, 50), SYSTEM);
        toy_save(&s->toy);
        if (restarts)
            toy_start(&s->toy);
        assert_int_equal(toy_evict(&s->toy, c->tenant, r.keys), 1353 - SYSTEM);
        assert_int_equal(cache_stats(s->toy.cache).tokens, restarts ? 0 : tokens);
        assert_int_equal(count_files(s, "*").bytes, before.bytes);
    }
    free(other);
    free(c);
}

static void test_tenants_share_nothing(void **state)
{
    struct subject *s = *state;
    static const char *const NAMES[][2] = {
        {"", ""}, {"a", ""}, {"", "a"}, {"ab", "c"}, {"a", "bc"}};
    struct chat *chats[COUNT_OF(NAMES)];
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        struct chat *c = chats[i] = chat_new(1);
        assert_int_equal(tenant_make(&c->tenant, span_of(NAMES[i][0]), span_of(NAMES[i][1]), NULL),
                         0);
        assert_int_equal(toy_evict(&s->toy, c->tenant, (struct keys){0}), 0);
        assert_int_equal(send(&s->toy, c, true), SYSTEM + QUERY + HEADER);
        if (i % 2)
            toy_start(&s->toy);
    }
    assert_true(toy_evict(&s->toy, chats[1]->tenant, (struct keys){chats[1]->keys, 5}) > 0);
    toy_start(&s->toy);
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        const size_t computed = send(&s->toy, chats[i], true);
        assert_int_equal(computed, i == 1 ? chats[i]->count + HEADER : TURN);
        free(chats[i]);
    }
}

static void test_eviction_reaches_other_settings_but_not_other_weights(void **state)
{
    struct subject *s = *state;
    struct toy others[] = {{PAGE, s->toy.state_bytes, .options = s->toy.options},
                           {PAGE / 2, s->toy.state_bytes, .options = s->toy.options},
                           {PAGE, 77, .options = s->toy.options}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        toy_start(&others[i]);
        ask_raw(&others[i], 1, 300);
        toy_close(&others[i]);
    }
    assert_int_equal(toy_evict(&s->toy, (struct tenant){0}, (struct keys){(uint64_t[]){1000}, 1}),
                     300);
    assert_int_equal(count_files(s, "*.p*").count, 1 + 300 / KV_PAGE);
    toy_start(&others[2]);
    assert_int_equal(ask_raw(&others[2], 1, 300), 300);
    toy_close(&others[2]);
}

static void test_all_damaged_pages_heal_at_once(void **state)
{
    struct subject *s = *state;
    const long offsets[] = {-1, 8, 40, 500}; /* emptied; the version, the owner and the payload */
    ask_raw(&s->toy, 1, 400);
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        toy_start(&s->toy);
        glob_t pages = scratch_files(&s->folder, "*.page");
        for (size_t j = 0; j < pages.gl_pathc; j++) {
            FILE *file = fopen(pages.gl_pathv[j], offsets[i] < 0 ? "w" : "r+");
            assert_non_null(file);
            assert_true(offsets[i] < 0 ||
                        (!fseek(file, offsets[i], SEEK_SET) && fputs("??", file)));
            fclose(file);
        }
        globfree(&pages);
        assert_int_equal(ask_raw(&s->toy, 1, 400), 0);
        toy_start(&s->toy);
        assert_true(ask_raw(&s->toy, 1, 400) >= 399);
    }
}

static void note_failure(void *user, const char *line)
{
    *(bool *)user |= strstr(line, "cached only in memory") != NULL;
}

static void test_what_could_not_be_written_stays_unsaved(void **state)
{
    struct subject *s = *state;
    bool has_failed = false;
    s->toy.options.log = (struct trit_log){note_failure, &has_failed};
    toy_start(&s->toy);
    ask_raw(&s->toy, 1, 300);
    toy_save(&s->toy);
    scratch_free(&s->folder);
    assert_int_equal(symlink("nowhere", s->folder.path), 0);
    ask_raw(&s->toy, 2, 300);
    cache_save_soon(s->toy.cache);
    while (!has_failed)
        toy_step(&s->toy);
    assert_int_equal(cache_stats(s->toy.cache).unsaved, 2);

    assert_int_equal(unlink(s->folder.path), 0);
    toy_start(&s->toy);
    assert_int_equal(ask_raw(&s->toy, 1, 301), 300);
    assert_int_equal(ask_raw(&s->toy, 2, 301), 300);
}

/* This stands in for the system's call. The disk has 100 GiB. */
static _Atomic uint64_t free_mib = 50 << 10;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int statvfs(const char *restrict path, struct statvfs *restrict out)
{
    (void)path;
    *out = (struct statvfs){.f_frsize = 1 << 20, .f_blocks = 100 << 10, .f_bavail = free_mib};
    return 0;
}

static void test_the_disk_keeps_a_reserve(void **state)
{
    struct subject *s = *state;
    bool has_failed = false;
    s->toy.options.log = (struct trit_log){note_failure, &has_failed};
    toy_start(&s->toy);
    ask_raw(&s->toy, 1, 300);
    toy_save(&s->toy);
    const struct census before = count_files(s, "*");
    free_mib = 2047;
    ask_raw(&s->toy, 2, 300);
    cache_save_soon(s->toy.cache);
    while (!has_failed)
        toy_step(&s->toy);
    assert_int_equal(count_files(s, "*").bytes, before.bytes);
    assert_int_equal(cache_stats(s->toy.cache).unsaved, 1);

    free_mib = 2049;
    toy_start(&s->toy);
    assert_int_equal(ask_raw(&s->toy, 2, 301), 300);
    toy_close(&s->toy);
    free_mib = 50 << 10;
}

static void test_a_restore_may_be_cancelled_at_any_step(void **state)
{
    struct subject *s = *state;
    struct chat *c = chat_new(1);
    struct model *m = &s->toy.model;
    say(c, 100);
    toy_ask(&s->toy, (struct cache_request){.keys = {c->keys, 290}}, 0);
    toy_start(&s->toy);
    bool was_over = false;
    for (size_t steps = 0; !was_over; steps++) {
        struct cache_request r = {.keys = {c->keys, 300}};
        struct sequence sequence = {0};
        assert_int_equal(sequence_reserve(m, &sequence, 300, NULL), 0);
        struct cache_restore *restore =
            cache_restore_start(s->toy.cache, &r, 1, 1, &sequence, NULL);
        for (size_t i = 0; i < steps && !cache_restore_is_over(restore);)
            i += cache_step(s->toy.cache, true) == 0;
        was_over = cache_restore_is_over(restore);
        const size_t gained = cache_restore_end(s->toy.cache, restore);
        assert_true(gained == 290 || (!gained && !was_over));
        toy_run(&s->toy, &sequence, c->keys, 300);
        sequence_free(m, &sequence);
    }
    free(c);
}

/* The second of three is cancelled while it waits for its turn. */
static void test_restores_take_turns(void **state)
{
    struct subject *s = *state;
    struct chat *c = chat_new(1);
    struct model *m = &s->toy.model;
    struct sequence sequences[3] = {0};
    struct cache_restore *restores[COUNT_OF(sequences)];
    say(c, 100);
    toy_ask(&s->toy, (struct cache_request){.keys = {c->keys, 290}}, 0);
    toy_start(&s->toy);
    const struct cache_request r = {.keys = {c->keys, 300}};
    for (size_t i = 0; i < COUNT_OF(sequences); i++) {
        assert_int_equal(sequence_reserve(m, &sequences[i], 300, NULL), 0);
        restores[i] = cache_restore_start(s->toy.cache, &r, 1, 1, &sequences[i], NULL);
    }
    while (!cache_restore_is_over(restores[0]))
        toy_step(&s->toy);
    uint8_t untouched[KV_PAGE], zeros[KV_PAGE] = {0};
    page_read(&m->pool, sequences[2].kv.pages[0], 0, untouched, KV_PAGE);
    assert_memory_equal(untouched, zeros, KV_PAGE);
    assert_int_equal(cache_restore_end(s->toy.cache, restores[0]), 290);
    assert_int_equal(cache_restore_end(s->toy.cache, restores[1]), 0);
    while (!cache_restore_is_over(restores[2]))
        toy_step(&s->toy);
    assert_int_equal(cache_restore_end(s->toy.cache, restores[2]), 290);
    for (size_t i = 0; i < COUNT_OF(sequences); i++) {
        toy_run(&s->toy, &sequences[i], c->keys, 300);
        sequence_free(m, &sequences[i]);
    }
    free(c);
}

static size_t dense = 0, hybrid = SMALL_STATE, large = LARGE_STATE;

#define ON(test, kind) cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down, &(kind))
#define ON_BOTH(test) ON(test, dense), ON(test, hybrid)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_the_newest_prompts_survive),
        ON_BOTH(test_restores_take_turns),
        ON_BOTH(test_using_a_saved_prompt_renews_its_date),
        ON(test_a_checkpoint_that_adds_little_is_written_late, large),
        ON_BOTH(test_a_long_tool_loop_keeps_few_files),
        ON_BOTH(test_a_loop_with_passing_reminders_keeps_few_files),
        ON_BOTH(test_two_runs_of_one_task_keep_their_files),
        ON(test_a_conversation_leaves_the_files_of_another_alone, large),
        cmocka_unit_test(test_agents_in_turn_keep_their_latest_checkpoints),
        ON_BOTH(test_eviction_takes_all_that_only_the_prompt_uses),
        ON_BOTH(test_tenants_share_nothing),
        ON_BOTH(test_eviction_reaches_other_settings_but_not_other_weights),
        ON_BOTH(test_all_damaged_pages_heal_at_once),
        ON_BOTH(test_what_could_not_be_written_stays_unsaved),
        ON(test_the_disk_keeps_a_reserve, dense),
        ON(test_a_restore_may_be_cancelled_at_any_step, dense),
        ON(test_a_restore_may_be_cancelled_at_any_step, large),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
