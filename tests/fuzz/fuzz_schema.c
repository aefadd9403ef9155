/* Fields: a JSON schema; a text for the matcher; and "json" or "xml" to make the schema a tool's.
 * A first field that is no JSON is taken for GBNF.
 *
 * The matcher takes what it allows of the text, and then tokens that lean towards an end. It never
 * comes to a dead end, its mask agrees with matcher_allows, and a whole answer parses: as JSON
 * without repeated keys, or as complete calls. */
#include "fuzz.h"

#include "../unit/text/vocabulary.h"
#include "text/grammar/grammar.h"
#include "text/reply/reply.h"

enum { MAX_TEXT = 400, MAX_TOKENS = 48 };

static struct tokenizer *tokenizer;
static struct token_index *token_index;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    CHECK(!tokenizer_build(&tokenizer, read_vocabulary, NULL, NULL));
    CHECK(!token_index_new(&token_index, tokenizer, N_TOKENS, NULL));
    return 0;
}

static void check_mask(struct matcher *m)
{
    static const float LOGITS[N_TOKENS];
    float *filtered;
    size_t count = 0;
    CHECK(!matcher_filter(m, LOGITS, &filtered, NULL));
    for (int32_t id = 0; id < N_TOKENS; id++) {
        CHECK((filtered[id] == 0) == matcher_allows(m, id));
        count += id != STOP && filtered[id] == 0;
    }
    CHECK(matcher_must_end(m) == !count);
}

static int32_t pick_token(struct matcher *m, uint64_t *dice)
{
    static const char CLOSERS[] = "\"}]<,:";
    if (matcher_may_end(m))
        return STOP;
    if (dice_roll(dice, 4))
        for (const char *closer = CLOSERS; *closer; closer++)
            if (matcher_allows(m, *closer))
                return *closer;
    for (size_t i = 0, start = dice_roll(dice, N_TOKENS); i < N_TOKENS; i++)
        if (matcher_allows(m, (int32_t)((start + i) % N_TOKENS)))
            return (int32_t)((start + i) % N_TOKENS);
    check_failed(__FILE__, __LINE__, "some token may come next");
}

/* Returns whether the answer is whole. */
static bool write_answer(struct matcher *m, struct span text, uint64_t dice, struct bytes *answer)
{
    size_t masked_at = dice_roll(&dice, text.size + 1);
    for (size_t i = 0; i < min_size(text.size, MAX_TEXT); i++) {
        if (i == masked_at)
            check_mask(m);
        if (!matcher_accept_text(m, (struct span){text.data + i, 1}, NULL))
            bytes_append(answer, text.data + i, 1);
    }
    check_mask(m);
    for (size_t i = 0; i < MAX_TOKENS; i++) {
        int32_t id = pick_token(m, &dice);
        CHECK(!matcher_accept(m, id, NULL));
        if (id == STOP)
            return true;
        struct span piece = tokenizer_text(tokenizer, id);
        bytes_append(answer, piece.data, piece.size);
    }
    return false;
}

static void check_json(struct span answer)
{
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES;
    json_t *value = json_loadb(answer.data, answer.size, flags, NULL);
    CHECK(value);
    json_decref(value);
}

static size_t count_calls(struct reply_delta delta)
{
    size_t count = 0;
    for (size_t i = 0; i < delta.count; i++) {
        CHECK(delta.parts[i].kind != PART_ANSWER);
        count += delta.parts[i].kind == PART_CALL_END;
    }
    return count;
}

static void check_calls(struct span answer, json_t *schema, bool xml)
{
    json_t *tools = json_pack("[{s:{s:s,s:O}}]", "function", "name", "f", "parameters", schema);
    struct reply_options options = {
        .tools = {.declared = tools, .format = xml ? CALL_FORMAT_XML : CALL_FORMAT_JSON}};
    struct reply *reply;
    struct reply_delta delta;
    CHECK(!reply_new(&reply, &options, NULL) && !reply_feed(reply, answer, &delta, NULL));
    size_t calls = count_calls(delta);
    CHECK(!reply_finish(reply, false, &delta, NULL) && calls + count_calls(delta) > 0);
    reply_free(reply);
    json_decref(tools);
}

static void match(json_t *schema, struct span text, struct span format, uint64_t dice)
{
    struct grammar_tool tool = {"f", schema, false};
    struct grammar_calls calls = {&tool, 1, .xml = span_equals(format, "xml"), .parallel = true};
    bool is_tool = calls.xml || span_equals(format, "json");
    struct grammar *grammar;
    struct trit_error err;
    if (is_tool)
        CHECK(!grammar_for_calls(&grammar, &calls, NULL));
    else if (!accepted(grammar_for_schema(&grammar, schema, format.size, &err), &err))
        return;
    for (const char *c = grammar_warning(grammar); c && *c; c++)
        CHECK(*c >= ' ' && *c <= '~');

    struct matcher *m;
    struct bytes answer = {0};
    CHECK(!matcher_new(&m, grammar, token_index, NULL));
    if (write_answer(m, text, dice, &answer)) {
        if (is_tool)
            check_calls(bytes_span(&answer), schema, calls.xml);
        else
            check_json(bytes_span(&answer));
    }
    bytes_free(&answer);
    matcher_free(m);
    grammar_free(grammar);
}

/* An ambiguous grammar may fail at any step. Until it does, there is no dead end, and what
 * the mask allows is accepted. */
static void match_gbnf(struct span source, struct span text)
{
    struct grammar *grammar;
    struct matcher *m = NULL;
    struct trit_error err;
    if (!accepted(grammar_for_gbnf(&grammar, source, &err), &err))
        return;
    int rc = matcher_new(&m, grammar, token_index, &err);
    for (size_t i = 0; !rc && i < min_size(text.size + 8, MAX_TOKENS); i++) {
        const uint8_t *allowed;
        rc = matcher_mask(m, &allowed, &err);
        if (rc)
            break;
        int32_t next = i < text.size ? (uint8_t)text.data[i] : STOP;
        for (int32_t tried = 0; !allowed[next]; next = (next + 1) % N_TOKENS)
            CHECK(++tried < N_TOKENS);
        rc = matcher_accept(m, next, &err);
    }
    CHECK(!rc || strstr(err.message, "too many ways"));
    matcher_free(m);
    grammar_free(grammar);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    uint64_t dice = dice_from(input);
    struct span source = split_field(&(struct span){input.data, input.size});
    json_t *schema = take_json(&input, JSON_DECODE_ANY | JSON_ALLOW_NUL);
    struct span text = split_field(&input), format = split_field(&input);
    if (schema)
        match(schema, text, format, dice);
    else
        match_gbnf(source, text);
    json_decref(schema);
    return 0;
}
