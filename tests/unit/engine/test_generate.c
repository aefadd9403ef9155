/* The step function, against a stand-in for the model that follows a script and counts its forward
 * passes. tests/e2e/test_generate.py runs it on the real one. */
#include "unit.h"

#include <math.h>
#include <string.h>

#include "engine/generation.h"
#include "text/tokenizer/tokenizer_parts.h"

/* Visible ASCII is at its own code; the ids below it are fillers, except for these. */
enum { OPEN = 1, CLOSE, END, CONTROL, LEAD, TRAIL, CALL, TAG_END, VOCABULARY = 140, PROMPT = 4 };

struct scripted_model {
    size_t context;
    const char *script; /* the likeliest tokens; after them 'z', and after a forced close 'A' */
    size_t length, passes;
    bool closed, damaged;
    float logits[VOCABULARY];
};

static int read_vocabulary(struct tokenizer *t, const void *source, struct trit_error *err)
{
    (void)source;
    static const char *const named[] = {
        [OPEN] = THINK_OPEN, [CLOSE] = THINK_CLOSE, [END] = "<|im_end|>", [CONTROL] = "<|x|>",
        [LEAD] = "Ã",        [TRAIL] = "©",         [CALL] = CALL_OPEN,   [TAG_END] = ">1",
        ['\n'] = "Ċ",        [' '] = "Ġ",
    };
    assert_int_equal(bpe_init(&t->bpe, 127, 0, err), 0);
    for (int32_t id = 0; id < 127; id++) {
        const char ascii[] = {(char)id, 0};
        const char *name = id > ' ' ? ascii : named[id] ? named[id] : "";
        struct span text = {name, strlen(name)};
        enum token_kind kind = id == OPEN || id == CALL ? TOKEN_ADDED
                               : id <= CONTROL          ? TOKEN_CONTROL
                                                        : TOKEN_NORMAL;
        assert_int_equal(bpe_add_token(&t->bpe, text, kind, err), 0);
        if (kind != TOKEN_NORMAL)
            assert_int_equal(added_set_insert(&t->added, text, id, err), 0);
    }
    bpe_index_tokens(&t->bpe);
    return 0;
}

/* The fillers score highest, and '?' is the second choice. */
static void predict(struct scripted_model *s)
{
    size_t at = s->length - PROMPT;
    for (size_t i = 0; i < VOCABULARY; i++)
        s->logits[i] = s->damaged ? NAN : i == 0 || i >= 127 ? 99.0F : 0;
    s->logits['?'] += 9;
    s->logits[at < strlen(s->script) ? s->script[at] : s->closed ? 'A' : 'z'] += 10;
}

static void run_pass(struct scripted_model *m, const int32_t *tokens, size_t count)
{
    assert_true(m->length + count <= m->context);
    for (size_t i = 0; i < count; i++)
        m->closed |= tokens[i] == CLOSE;
    m->length += count;
    m->passes++;
    predict(m);
}

struct run {
    struct scripted_model model;
    const int32_t *prompt;
    const struct grammar *calls_grammar;
    struct generate_options options;
    struct generate_result result;
    size_t calls, cancel_at, hurry_at;
    const char *schema;                 /* of a constraint */
    char reasoning[2048], answer[2048]; /* a call is in the answer, and ends with a semicolon */
    struct generate_step last;
    struct token_score top[2];
};

static int on_token(void *user, const struct generate_step *step, struct trit_error *err)
{
    (void)err;
    struct run *r = user;
    for (size_t i = 0; i < step->delta.count; i++) {
        const struct reply_part *p = &step->delta.parts[i];
        struct span text = p->kind == PART_CALL_END ? (struct span){";", 1} : p->text;
        strncat(p->kind == PART_REASONING ? r->reasoning : r->answer, text.data, text.size);
    }
    r->last = *step;
    for (size_t i = 0; i < step->n_top; i++)
        r->top[i] = step->top[i];
    r->calls += step->token >= 0;
    return 0;
}

static struct run prepare(const char *script, enum reply_mode mode, size_t max_tokens)
{
    struct run r = {
        .model = {.context = 400, .script = script, .length = PROMPT},
        .options = generate_defaults(),
    };
    r.options.sampling.temperature = 0;
    r.options.reply.mode = mode;
    r.options.max_tokens = max_tokens;
    return r;
}

static int take_steps(struct run *r, struct generation *g)
{
    for (;;) {
        struct step_outcome next;
        const int rc =
            generation_step(g, (struct host_logits){.all = r->model.logits}, &next, NULL);
        if (rc || next.kind == STEP_ENDED_REPLY)
            return rc;
        if (r->cancel_at && r->calls >= r->cancel_at)
            return generation_stop(g, FINISH_CANCELLED, NULL);
        if (r->calls == r->hurry_at)
            generation_end_thinking(g);
        run_pass(&r->model, next.tokens, next.count);
    }
}

static int execute(struct run *r)
{
    struct tokenizer *tokenizer = NULL;
    assert_int_equal(tokenizer_build(&tokenizer, read_vocabulary, NULL, NULL), 0);
    struct reply_setup setup = {.options = &r->options,
                                .tokenizer = tokenizer,
                                .vocabulary = VOCABULARY,
                                .context = r->model.context,
                                .prompt = r->prompt,
                                .n_prompt = r->prompt ? PROMPT : 0,
                                .position = PROMPT};
    predict(&r->model);
    struct grammar *grammar = NULL;
    struct token_index *index = NULL;
    json_t *schema = r->schema ? json_loads(r->schema, 0, NULL) : NULL;
    if (r->schema) {
        assert_int_equal(grammar_for_schema(&grammar, schema, true, NULL), 0);
        assert_int_equal(token_index_new(&index, tokenizer, VOCABULARY, NULL), 0);
        assert_int_equal(matcher_new(&setup.constraint, grammar, index, NULL), 0);
    }
    if (r->calls_grammar) {
        assert_int_equal(token_index_new(&index, tokenizer, VOCABULARY, NULL), 0);
        assert_int_equal(matcher_new(&setup.calls, r->calls_grammar, index, NULL), 0);
    }
    struct generation *g = NULL;
    assert_int_equal(generation_new(&g, &setup, (struct token_sink){on_token, r}, NULL), 0);
    const int rc = take_steps(r, g);
    r->result = *generation_result(g);
    generation_free(g);
    matcher_free(setup.constraint);
    matcher_free(setup.calls);
    token_index_free(index);
    grammar_free(grammar);
    json_decref(schema);
    tokenizer_free(tokenizer);
    return rc;
}

static void expect(struct run *r, const char *reasoning, const char *answer,
                   enum finish_reason finish, size_t tokens)
{
    assert_int_equal(execute(r), 0);
    assert_string_equal(r->reasoning, reasoning);
    assert_string_equal(r->answer, answer);
    assert_int_equal(r->result.finish, finish);
    assert_int_equal(r->result.tokens, tokens);
    assert_int_equal(r->calls, tokens);
    assert_int_equal(r->model.length - PROMPT, tokens ? tokens - 1 : 0);
}

static const char *const STOPS[] = {"bc"};

static void each_ending_has_its_reason_and_no_spare_pass(void **state)
{
    (void)state;
    struct run r = prepare("a\4b\3", REPLY_RAW, 4);
    expect(&r, "", "ab", FINISH_STOP_TOKEN, 4);
    r = prepare("a\3b", REPLY_RAW, 3);
    r.options.ignore_eos = true;
    expect(&r, "", "a?b", FINISH_MAX_TOKENS, 3);
    r = prepare("a", REPLY_RAW, 0);
    expect(&r, "", "", FINISH_MAX_TOKENS, 0);
    r = prepare("abc", REPLY_RAW, GENERATE_UNLIMITED);
    r.model.context = PROMPT + 2;
    expect(&r, "", "ab", FINISH_CONTEXT_FULL, 2);
    r = prepare("abc", REPLY_RAW, 9);
    r.cancel_at = 2;
    expect(&r, "", "ab", FINISH_CANCELLED, 2);
    r = prepare("abcd", REPLY_RAW, 9);
    r.options.reply = (struct reply_options){.stop_strings = STOPS, .n_stop_strings = 1};
    expect(&r, "", "a", FINISH_STOP_STRING, 3);
    assert_string_equal(r.result.stop_string, "bc");
}

static void held_text_is_not_lost_at_the_end(void **state)
{
    (void)state;
    struct run r = prepare("ab\5", REPLY_RAW, 3);
    r.options.reply = (struct reply_options){.stop_strings = STOPS, .n_stop_strings = 1};
    expect(&r, "", "ab\xef\xbf\xbd", FINISH_MAX_TOKENS, 3);
}

static void penalties_see_the_prompts_tail_and_the_reply(void **state)
{
    (void)state;
    struct run r = prepare("bac", REPLY_RAW, 3);
    r.prompt = (const int32_t[]){'b', 'x', 'x', 'a'};
    r.options.sampling.presence_penalty = 2;
    r.options.sampling.penalty_last_n = 2;
    expect(&r, "", "b?c", FINISH_MAX_TOKENS, 3);
    r = prepare("aa", REPLY_RAW, 2);
    r.options.sampling.presence_penalty = 2;
    expect(&r, "", "a?", FINISH_MAX_TOKENS, 2);
}

#define SENTENCE "\n\nI have thought enough and will answer now."

enum { TAG_TOKENS = 4, CLOSING_TOKENS = sizeof SENTENCE - 1 + TAG_TOKENS };

static void a_spent_budget_closes_the_block(void **state)
{
    (void)state;
    struct run r = prepare("\1ab\2c\3", REPLY_CHAT, GENERATE_UNLIMITED);
    r.options.thinking_budget = 4;
    expect(&r, "ab", "c", FINISH_STOP_TOKEN, 6);
    assert_int_equal(r.result.reasoning_tokens, 4);

    r = prepare("", REPLY_THINKING, GENERATE_UNLIMITED);
    r.options.thinking_budget = 3;
    r.cancel_at = 3 + CLOSING_TOKENS + 2;
    expect(&r, "zzz" SENTENCE, "AA", FINISH_CANCELLED, r.cancel_at);
    assert_int_equal(r.model.passes, 4); /* the forced tokens take no pass of their own */

    r = prepare("a\5\6", REPLY_THINKING, GENERATE_UNLIMITED);
    r.options.thinking_budget = 2;
    r.cancel_at = 3 + CLOSING_TOKENS + 1;
    expect(&r, "aé" SENTENCE, "A", FINISH_CANCELLED, r.cancel_at);

    r = prepare("\1", REPLY_CHAT, GENERATE_UNLIMITED);
    r.options.thinking_budget = 0;
    r.cancel_at = 1 + TAG_TOKENS + 1;
    expect(&r, "", "A", FINISH_CANCELLED, r.cancel_at);
}

static void thinking_leaves_room_for_an_answer(void **state)
{
    (void)state;
    for (size_t limit = 1; limit < 300; limit++) {
        struct run r = prepare("", REPLY_THINKING, limit % 2 ? limit : GENERATE_UNLIMITED);
        if (limit % 2 == 0)
            r.model.context = PROMPT + limit;
        assert_int_equal(execute(&r), 0);
        assert_int_equal(r.result.tokens, limit);
        size_t answer = limit > TAG_TOKENS ? min_size(ceil_div(limit, 4), limit - TAG_TOKENS) : 0;
        assert_int_equal(strlen(r.answer), answer);
        assert_true(strspn(r.reasoning, "z") + TAG_TOKENS >= limit / 2);
    }
}

static void the_callback_can_end_the_thinking(void **state)
{
    (void)state;
    struct run r = prepare("abc", REPLY_THINKING, GENERATE_UNLIMITED);
    r.hurry_at = 2;
    r.cancel_at = 2 + CLOSING_TOKENS + 1;
    expect(&r, "ab" SENTENCE, "A", FINISH_CANCELLED, r.cancel_at);
    assert_false(r.last.reasoning);
    r = prepare("abc\3", REPLY_CHAT, GENERATE_UNLIMITED);
    r.hurry_at = 1;
    expect(&r, "", "abc", FINISH_STOP_TOKEN, 4);
}

static void a_stop_token_cannot_leave_a_thought_without_an_answer(void **state)
{
    (void)state;
    struct run r = prepare("ab\3...c\3", REPLY_THINKING, GENERATE_UNLIMITED);
    expect(&r, "ab", "c", FINISH_STOP_TOKEN, 2 + TAG_TOKENS + 2);
    r = prepare("a\2\n\3\3", REPLY_THINKING, GENERATE_UNLIMITED);
    expect(&r, "a", "?", FINISH_STOP_TOKEN, 5);
}

#define CALL_START "\7<function=f><parameter=a>x</parameter>"

static void a_call_is_completed_only_if_the_model_stops(void **state)
{
    (void)state;
    enum { START = sizeof CALL_START - 1 };
    json_t *tools = json_pack("[{s{ss}}]", "function", "name", "f");
    struct run r = prepare("t" CALL_START "\3", REPLY_THINKING, GENERATE_UNLIMITED);
    r.options.reply.tools.declared = tools;
    expect(&r, "t", "f{\"a\": \"x\"};", FINISH_STOP_TOKEN, START + 2);
    r = prepare(CALL_START "\3", REPLY_CHAT, START);
    r.options.reply.tools.declared = tools;
    expect(&r, "", "f{\"a\": \"x", FINISH_MAX_TOKENS, START);
    r = prepare("\7{'name':'f'}" CALL_CLOSE CALL_START, REPLY_CHAT, GENERATE_UNLIMITED);
    r.options.reply.tools = (struct tools){tools, .single_call = true};
    expect(&r, "", "f{};", FINISH_STOP_TOKEN, 13 + strlen(CALL_CLOSE));
    r = prepare("\7", REPLY_CHAT, 1);
    r.options.no_calls = true;
    expect(&r, "", "?", FINISH_MAX_TOKENS, 1);
    json_decref(tools);
}

static struct run constrained(const char *script, enum reply_mode mode)
{
    struct run r = prepare(script, mode, GENERATE_UNLIMITED);
    r.schema = "{\"enum\": [12, \"?\", \"a\"]}";
    return r;
}

static void a_constraint_governs_all_that_follows_the_thinking(void **state)
{
    (void)state;
    struct run r = constrained("\"x\3", REPLY_CHAT);
    expect(&r, "", "\"?\"", FINISH_STOP_TOKEN, 3);
    r = constrained("\1x\2\n\n1\3", REPLY_CHAT);
    expect(&r, "x", "12", FINISH_STOP_TOKEN, 7);
    r = constrained("x\3...1x", REPLY_THINKING);
    expect(&r, "x", "12", FINISH_STOP_TOKEN, 1 + TAG_TOKENS + 2);

    /* The filters see only what is allowed: the likeliest token of all is not. */
    r = constrained("\"x", REPLY_CHAT);
    r.options.sampling.temperature = 1;
    r.options.sampling.top_k = 2;
    r.options.sampling.min_p = 0.9F;
    expect(&r, "", "\"?\"", FINISH_STOP_TOKEN, 3);

    /* A token that closes the block and starts the answer, first rightly and then wrongly. */
    r = constrained("x</think\10x", REPLY_THINKING);
    expect(&r, "x", "12", FINISH_STOP_TOKEN, 10);
    r = constrained("x</think\10\"a", REPLY_THINKING);
    r.schema = "{\"const\": \"a\"}";
    expect(&r, "x", "\"a\"", FINISH_STOP_TOKEN, 12);

    json_t *tools = json_pack("[{s{ss}}]", "function", "name", "f");
    r = constrained("x\7...1", REPLY_THINKING);
    r.options.reply.tools.declared = tools;
    expect(&r, "x", "12", FINISH_STOP_TOKEN, 1 + TAG_TOKENS + 2);
    json_decref(tools);
}

static void log_probabilities_are_the_models_own(void **state)
{
    (void)state;
    struct run r = prepare("a", REPLY_RAW, 1);
    r.options.logprobs = true;
    r.options.top_logprobs = 2;
    expect(&r, "", "a", FINISH_MAX_TOKENS, 1);
    /* Fourteen fillers have 99, and the token has 10. */
    assert_float_equal(r.last.logprob, -89 - logf(14), 1e-4);
    assert_int_equal(r.last.n_top, 2);
    assert_int_equal(r.top[0].token, 0);
    assert_int_equal(r.top[1].token, 127);
    assert_float_equal(r.top[1].logprob, -logf(14), 1e-6);

    r = prepare("a\3", REPLY_THINKING, GENERATE_UNLIMITED);
    r.options.logprobs = true;
    r.options.top_logprobs = 2;
    r.cancel_at = 1 + TAG_TOKENS;
    assert_int_equal(execute(&r), 0);
    assert_true(r.last.logprob == 0);
    assert_int_equal(r.last.n_top, 1);
    assert_int_equal(r.top[0].token, '\n');

    struct token_score top[4];
    size_t count = COUNT_OF(top);
    const float odd[] = {NAN, 1, -INFINITY, 3};
    assert_true(logprobs_score(odd, 4, 0, top, &count) == LOGPROB_LEAST);
    assert_int_equal(count, 2);
    assert_int_equal(top[0].token, 3);
    assert_float_equal(top[1].logprob, -log1pf(expf(2)), 1e-6);
}

static void a_loop_ends_the_answer_or_the_thought(void **state)
{
    (void)state;
    char script[1101] = "";
    for (size_t i = 0; i < sizeof script - 1; i++)
        script[i] = "Wait, let me check. "[i % 20];
    for (int kind = 0; kind < 3; kind++) {
        struct run r = prepare(script, kind == 2 ? REPLY_THINKING : REPLY_CHAT, 1600);
        r.model.context = 2000;
        r.options.ignore_eos = kind == 1;
        assert_int_equal(execute(&r), 0);
        assert_int_equal(r.result.finish, kind ? FINISH_MAX_TOKENS : FINISH_LOOP);
        assert_int_equal(r.result.tokens, kind ? 1600 : 1024);
        assert_int_equal(r.result.thought_cut == THOUGHT_CUT_BY_LOOP, kind == 2);
        assert_int_equal(strlen(r.reasoning), kind == 2 ? 1024 + strlen(SENTENCE) : 0);
    }
}

static void the_loop_rule_never_breaks_a_constrained_answer(void **state)
{
    (void)state;
    char script[1204] = "\"";
    for (size_t i = 0; i < 1200; i++)
        script[1 + i] = "not available yet, "[i % 19];
    script[1201] = '"';
    struct run r = prepare(script, REPLY_CHAT, GENERATE_UNLIMITED);
    r.model.context = 2000;
    r.schema = "{\"type\": \"string\"}";
    expect(&r, "", script, FINISH_STOP_TOKEN, 1202);
}

#define PAINT(colour) \
    "\7\n<function=f>\n<parameter=c>\n" colour "\n</parameter>\n</function>\n" CALL_CLOSE

static void a_strict_call_is_held_to_its_schema_and_prose_is_free(void **state)
{
    (void)state;
    json_t *schema = json_pack("{sss{s{s[s]}}s[s]sb}", "type", "object", "properties", "c", "enum",
                               "?", "required", "c", "additionalProperties", false);
    json_t *tools = json_pack("[{s{sssO}}]", "function", "name", "f", "parameters", schema);
    const struct grammar_tool tool = {.name = "f", .parameters = schema, .strict = true};
    const struct grammar_calls calls = {&tool, 1, .xml = true, .optional = true};
    struct grammar *grammar = NULL;
    assert_int_equal(grammar_for_calls(&grammar, &calls, NULL), 0);
    static const char *const cases[][2] = {{"So.\n" PAINT("x") "\3", "So.f{\"c\": \"?\"};"},
                                           {"No call.\3", "No call."}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run r = prepare(cases[i][0], REPLY_CHAT, 200);
        r.options.reply.tools = (struct tools){tools, .format = CALL_FORMAT_XML};
        r.calls_grammar = grammar;
        expect(&r, "", cases[i][1], FINISH_STOP_TOKEN, strlen(cases[i][0]));
    }
    grammar_free(grammar);
    json_decref(tools);
    json_decref(schema);
}

static void a_request_chooses_its_stop_tokens_and_how_soon_they_count(void **state)
{
    (void)state;
    const int32_t stops[] = {'b'};
    struct run r = prepare("a\3\3\3", REPLY_RAW, 9);
    r.options.min_tokens = 3;
    expect(&r, "", "a??", FINISH_STOP_TOKEN, 4);
    for (size_t least = 0; least < 3; least++) {
        r = prepare("abcb", REPLY_RAW, 9);
        r.options.stop_token_ids = stops;
        r.options.n_stop_token_ids = 1;
        r.options.min_tokens = least;
        r.options.ignore_eos = least == 1;
        expect(&r, "", least < 2 ? "a" : "a?c", FINISH_STOP_TOKEN, least < 2 ? 2 : 4);
    }
}

static void a_stop_string_may_spell_a_control_token(void **state)
{
    (void)state;
    struct run r = prepare("a\4user", REPLY_RAW, 9);
    r.options.reply.stop_strings = (const char *const[]){"<|x|>"};
    r.options.reply.n_stop_strings = 1;
    expect(&r, "", "a", FINISH_STOP_STRING, 2);
    r = prepare("t\4\2a\n\4user", REPLY_THINKING, GENERATE_UNLIMITED);
    r.options.reply.stop_strings = (const char *const[]){"\n<|x|>us"};
    r.options.reply.n_stop_strings = 1;
    expect(&r, "t", "a", FINISH_STOP_STRING, 8);
}

static void a_control_token_stays_hidden_when_its_stop_string_does_not_follow(void **state)
{
    (void)state;
    static const struct {
        const char *script, *answer;
        enum finish_reason finish;
        size_t tokens;
    } cases[] = {
        {"a\n\4uv\3", "a\nuv", FINISH_STOP_TOKEN, 6},
        {"a\4b\3", "ab", FINISH_STOP_TOKEN, 4},
        {"a\n\4\3", "a\n", FINISH_STOP_TOKEN, 4},
        {"\n\4u\n\4\n\4us", "\nu\n", FINISH_STOP_STRING, 9},
        {"a<\4\n<|x|>u\3", "a<\n<|x|>u", FINISH_STOP_TOKEN, 11},
    };
    json_t *tools = json_loads("[{\"function\": {\"name\": \"f\"}}]", 0, NULL);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct run r = prepare(cases[i / 2].script, REPLY_CHAT, 20);
        r.options.reply.stop_strings = (const char *const[]){"\n<|x|>us"};
        r.options.reply.n_stop_strings = 1;
        r.options.reply.tools.declared = i % 2 ? tools : NULL;
        expect(&r, "", cases[i / 2].answer, cases[i / 2].finish, cases[i / 2].tokens);
    }
    json_decref(tools);
}

static void the_result_says_why_a_thought_was_cut(void **state)
{
    (void)state;
    static const enum thought_cut cuts[] = {THOUGHT_NOT_CUT, THOUGHT_CUT_BY_BUDGET,
                                            THOUGHT_CUT_FOR_ROOM, THOUGHT_CUT_ON_REQUEST};
    for (size_t i = 0; i < COUNT_OF(cuts); i++) {
        struct run r = prepare(cuts[i] == THOUGHT_NOT_CUT ? "a\2b\3" : "", REPLY_THINKING, 300);
        r.options.thinking_budget = cuts[i] == THOUGHT_CUT_BY_BUDGET ? 5 : GENERATE_UNLIMITED;
        r.hurry_at = cuts[i] == THOUGHT_CUT_ON_REQUEST ? 5 : 0;
        assert_int_equal(execute(&r), 0);
        assert_int_equal(r.result.thought_cut, cuts[i]);
    }
    assert_true(generate_thinking_budget(THINKING_DEFAULT) == GENERATE_UNLIMITED);
    assert_true(generate_thinking_budget(THINKING_HIGH) == GENERATE_UNLIMITED);
}

static void logits_that_are_all_nan_are_an_error(void **state)
{
    (void)state;
    struct run r = prepare("a", REPLY_RAW, 5);
    r.model.damaged = true;
    assert_int_equal(execute(&r), TRIT_E_FORMAT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_ending_has_its_reason_and_no_spare_pass),
        cmocka_unit_test(held_text_is_not_lost_at_the_end),
        cmocka_unit_test(penalties_see_the_prompts_tail_and_the_reply),
        cmocka_unit_test(a_spent_budget_closes_the_block),
        cmocka_unit_test(thinking_leaves_room_for_an_answer),
        cmocka_unit_test(the_callback_can_end_the_thinking),
        cmocka_unit_test(a_stop_token_cannot_leave_a_thought_without_an_answer),
        cmocka_unit_test(a_call_is_completed_only_if_the_model_stops),
        cmocka_unit_test(a_constraint_governs_all_that_follows_the_thinking),
        cmocka_unit_test(log_probabilities_are_the_models_own),
        cmocka_unit_test(a_loop_ends_the_answer_or_the_thought),
        cmocka_unit_test(the_loop_rule_never_breaks_a_constrained_answer),
        cmocka_unit_test(a_strict_call_is_held_to_its_schema_and_prose_is_free),
        cmocka_unit_test(a_request_chooses_its_stop_tokens_and_how_soon_they_count),
        cmocka_unit_test(a_stop_string_may_spell_a_control_token),
        cmocka_unit_test(a_control_token_stays_hidden_when_its_stop_string_does_not_follow),
        cmocka_unit_test(the_result_says_why_a_thought_was_cut),
        cmocka_unit_test(logits_that_are_all_nan_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
