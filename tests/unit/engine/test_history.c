/* Drafts from what a tenant has said before: they change no token, and reach no other tenant. */
#include "replies.h"

#include "engine/lookup.h"

enum { PROMPT = 12, REPLY = 60 };

static const int32_t PROMPT_TOKENS[PROMPT] = {5, 80, 31, 7, 200, 19, 64, 3, 111, 42, 9, 150};

/* A random model at a high temperature never repeats itself, but the same seed gives the same
 * reply. Returns how many drafts were accepted. */
static uint64_t say_it(struct trit_model *model, uint8_t tenant, bool no_cache)
{
    struct engine_submission s = submission_for(PROMPT_TOKENS, PROMPT, REPLY, 1);
    s.options.sampling.temperature = 2;
    s.tenant.digest.bytes[0] = tenant;
    s.no_cache = no_cache;
    const struct heard h = request_alone(model, s);
    expect_plain_replies(model, &s, &h);
    return h.counts.accepted;
}

static void test_a_reply_is_drafted_from_an_earlier_one_of_its_tenant(void **state)
{
    enum { NEARLY_ALL = REPLY * 3 / 4, FEW = 3 };
    struct trit_model *model = open_model(
        *state, (struct trit_model_options){.speculation = TRIT_SPEC_NGRAM, .drafts_min = 15});
    assert_in_range(say_it(model, 1, true), 0, FEW);
    assert_in_range(say_it(model, 1, false), 0, FEW); /* The first left nothing. */
    assert_in_range(say_it(model, 1, false), NEARLY_ALL, REPLY);
    assert_in_range(say_it(model, 1, true), 0, FEW);
    assert_in_range(say_it(model, 2, false), 0, FEW);

    struct trit_error err;
    const struct trit_prompt secret = {.tokens = PROMPT_TOKENS, .count = PROMPT};
    check(engine_evict(model, &(struct tenant){{{1}}}, &secret, NULL, &err), &err);
    assert_in_range(say_it(model, 1, false), 0, FEW);
    assert_in_range(say_it(model, 2, false), NEARLY_ALL, REPLY);
    trit_model_close(model);
}

/* Passage n is the thousand numbers from 1000 n. */
enum { PASSAGE = 1000 };

static void add_passage(struct history *h, uint8_t tenant, int32_t number)
{
    int32_t tokens[PASSAGE];
    for (int32_t i = 0; i < PASSAGE; i++)
        tokens[i] = number * PASSAGE + i;
    history_add(h, &(struct tenant){{{tenant}}}, tokens, PASSAGE);
}

/* Asks what follows the tokens before the passage's last two. */
static bool recalls(const struct history *h, uint8_t tenant, int32_t number)
{
    const int32_t end = (number + 1) * PASSAGE, asked[] = {end - 5, end - 4, end - 3};
    const struct sources sources = {asked, 3, history_of(h, &(struct tenant){{{tenant}}})};
    int32_t drafts[8];
    const size_t n = lookup_copy(&sources, lookup_find(&sources, (struct quote){0}), drafts, 8);
    assert_true(!n || (n == 2 && drafts[0] == end - 2 && drafts[1] == end - 1));
    return n;
}

static size_t total_capacity(const struct history *h)
{
    size_t capacity = 0;
    for (const struct history_text *text = h->first; text; text = text->next)
        capacity += text->capacity;
    return capacity;
}

static void test_the_newest_text_stays_within_a_bound(void **state)
{
    (void)state;
    enum { MANY = 2 * HISTORY_TOKENS / PASSAGE, HALF = HISTORY_TOKENS / 2 / (PASSAGE + 1) };
    struct history h = {0};
    for (int32_t i = 0; i < MANY; i++) {
        add_passage(&h, 0, i);
        assert_true(recalls(&h, 0, i) && recalls(&h, 0, i < HALF ? 0 : i - HALF + 1));
    }
    assert_false(recalls(&h, 0, 0));
    for (int tenant = 1; tenant < 256; tenant++) {
        add_passage(&h, (uint8_t)tenant, 0);
        add_passage(&h, (uint8_t)tenant, tenant);
        assert_in_range(total_capacity(&h), 1, 2 * HISTORY_TOKENS);
    }
    assert_false(recalls(&h, 0, MANY - 1) || recalls(&h, 255, 254));
    assert_true(recalls(&h, 254, 254));
    history_forget(&h, NULL);
    assert_null(h.first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_a_reply_is_drafted_from_an_earlier_one_of_its_tenant, DENSE),
        cmocka_unit_test_prestate(test_a_reply_is_drafted_from_an_earlier_one_of_its_tenant,
                                  SMALL_HYBRID),
        cmocka_unit_test(test_the_newest_text_stays_within_a_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
