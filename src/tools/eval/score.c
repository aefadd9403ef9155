#include "tools/eval/score.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdio.h>

#include "base/utf8.h"
#include "tools/eval/calls.h"
#include "tools/eval/lines.h"

enum { QUOTED_BYTES = 60 };

/* One string or an array of them */

static size_t strings_count(const json_t *strings)
{
    return json_is_string(strings) ? 1 : json_array_size(strings);
}

static struct span strings_get(const json_t *strings, size_t i)
{
    return json_span(json_is_string(strings) ? strings : json_array_get(strings, i));
}

static int check_strings(const json_t *expect, const char *key, struct trit_error *err)
{
    const json_t *strings = json_object_get(expect, key);
    bool sound = !strings || strings_count(strings);
    for (size_t i = 0; i < strings_count(strings); i++)
        sound = sound && strings_get(strings, i).size;
    return sound ? 0 : fail(err, TRIT_E_FORMAT, "\"%s\" needs strings that are not empty", key);
}

/* Expectations */

static int compile_regex(pcre2_code **out, struct span pattern, struct trit_error *err)
{
    int code;
    PCRE2_SIZE offset;
    PCRE2_UCHAR why[128];
    *out = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, PCRE2_UTF, &code, &offset, NULL);
    if (*out)
        return 0;
    pcre2_get_error_message(code, why, sizeof why);
    return fail(err, TRIT_E_FORMAT, "\"regex\": %s, at offset %zu", why, offset);
}

static int check_python(const json_t *python, struct trit_error *err)
{
    static const struct field_rule rules[] = {
        {"tests", IS_STRING | IS_REQUIRED},
        {"prelude", IS_STRING},
        {"extract", IS_BOOLEAN},
        {"seconds", IS_NUMBER},
        {0},
    };
    int rc = check_fields(python, "\"python\"", rules, err);
    double seconds = json_object_get(python, "seconds") ? number_at(python, "seconds") : 1;
    if (!rc && (seconds < 1 || seconds > SANDBOX_MAX_SECONDS))
        return fail(err, TRIT_E_FORMAT, "\"seconds\" must be from 1 to %d", SANDBOX_MAX_SECONDS);
    return rc ? rc : check_strings(python, "tests", err);
}

int score_check(const json_t *expect, struct trit_error *err)
{
    static const struct field_rule rules[] = {
        {"exact", IS_STRING | IS_ARRAY},
        {"contains", IS_STRING | IS_ARRAY},
        {"regex", IS_STRING},
        {"json", IS_ANY},
        {"python", IS_OBJECT},
        {"calls", IS_ARRAY},
        {0},
    };
    static const char *const texts[] = {"exact", "contains", "regex"};
    int rc = check_fields(expect, "\"expect\"", rules, err);
    if (!rc && !json_object_size(expect))
        rc = fail(err, TRIT_E_FORMAT, "\"expect\" is empty");
    for (size_t i = 0; !rc && i < COUNT_OF(texts); i++)
        rc = check_strings(expect, texts[i], err);
    if (!rc && json_object_get(expect, "python"))
        rc = check_python(json_object_get(expect, "python"), err);
    pcre2_code *regex = NULL;
    if (!rc)
        rc = compile_regex(&regex, span_at(expect, "regex"), err);
    pcre2_code_free(regex);
    return rc ? rc : calls_check(json_object_get(expect, "calls"), err);
}

/* Markdown fences */

struct block {
    struct span inside;
    bool closed;
};

/* Moves *text past its first fenced block, which may be left open. False if it has none. */
static bool take_block(struct span *text, struct block *out)
{
    while (text->size) {
        if (!span_starts_with(span_trim(span_take_line(text)), "```"))
            continue;
        *out = (struct block){.inside = {text->data, 0}};
        while (text->size && !out->closed) {
            struct span line = span_take_line(text), bare = span_trim(line);
            out->closed = span_starts_with(bare, "```") && bare.data[bare.size - 1] == '`';
            out->inside.size += out->closed ? 0 : line.size;
        }
        return true;
    }
    return false;
}

/* Whether the whole text is one block. */
static bool unfence(struct span text, struct span *inside)
{
    struct block block;
    text = span_trim(text);
    if (!span_starts_with(text, "```") || !take_block(&text, &block) || !block.closed || text.size)
        return false;
    *inside = block.inside;
    return true;
}

/* Returns the first block that defines a function, or else the first block, or else all the text.
 */
static struct span extract_code(struct span text)
{
    struct span code = text, rest = text;
    struct block block;
    for (bool first = true; take_block(&rest, &block); first = false) {
        if (span_contains(block.inside, span_of("def ")))
            return block.inside;
        code = first ? block.inside : code;
    }
    return code;
}

/* The scorers. Each leaves the verdict alone if it is content. */

struct quote {
    char text[QUOTED_BYTES + sizeof "..."];
};

static struct quote quote(struct span text)
{
    struct quote q;
    size_t size = utf8_whole_prefix((struct span){text.data, min_size(text.size, QUOTED_BYTES)});
    snprintf(q.text, sizeof q.text, "%.*s%s", (int)size, text.data, size < text.size ? "..." : "");
    return q;
}

static void mismatch(struct eval_verdict *out, const char *relation, struct span want,
                     struct span got)
{
    verdict_set(out, OUTCOME_FAILED, "expected %s'%s', got '%s'", relation, quote(want).text,
                quote(got).text);
}

static void score_exact(const json_t *answers, struct span text, struct eval_verdict *out)
{
    for (size_t i = 0; i < strings_count(answers); i++)
        if (span_equals(text, strings_get(answers, i).data))
            return;
    mismatch(out, "", strings_get(answers, 0), text);
}

static void score_contains(const json_t *parts, struct span text, struct eval_verdict *out)
{
    for (size_t i = 0; !out->outcome && i < strings_count(parts); i++)
        if (!span_contains(text, strings_get(parts, i)))
            mismatch(out, "a reply with ", strings_get(parts, i), text);
}

static int score_regex(struct span pattern, struct span text, struct eval_verdict *out,
                       struct trit_error *err)
{
    pcre2_code *regex;
    int rc = compile_regex(&regex, pattern, err);
    pcre2_match_data *match = rc ? NULL : pcre2_match_data_create(1, NULL);
    if (!rc && !match)
        rc = fail_nomem(err);
    int found = rc ? 0 : pcre2_match(regex, (PCRE2_SPTR)text.data, text.size, 0, 0, match, NULL);
    if (found == PCRE2_ERROR_NOMATCH)
        mismatch(out, "a match of ", pattern, text);
    else if (found < 0)
        verdict_set(out, OUTCOME_SKIPPED, "the regex needs too many steps for this reply");
    pcre2_match_data_free(match);
    pcre2_code_free(regex);
    return rc;
}

static int score_json(const json_t *want, struct span text, struct eval_verdict *out,
                      struct trit_error *err)
{
    json_t *got;
    int rc = parse_if_json(text, JSON_REJECT_DUPLICATES, &got, err);
    if (!rc && !values_equal(want, got)) {
        struct bytes shown = {0};
        dump_json(&shown, want);
        mismatch(out, "the JSON ", bytes_span(&shown), text);
        bytes_free(&shown);
    }
    json_decref(got);
    return rc;
}

static int score_text(const json_t *expect, struct span whole, const struct sandbox *sandbox,
                      struct eval_verdict *out, struct trit_error *err)
{
    struct span text = span_trim(whole);
    const json_t *python = json_object_get(expect, "python");
    int rc = 0;
    if (json_object_get(expect, "exact"))
        score_exact(json_object_get(expect, "exact"), text, out);
    score_contains(json_object_get(expect, "contains"), text, out);
    if (!out->outcome && json_object_get(expect, "json"))
        rc = score_json(json_object_get(expect, "json"), text, out, err);
    if (!rc && !out->outcome && json_object_get(expect, "regex"))
        rc = score_regex(span_at(expect, "regex"), text, out, err);
    if (rc || out->outcome || !python)
        return rc;
    /* After a prelude, the reply may be the indented body of its last function. */
    struct span code = span_at(python, "prelude").size ? whole : text;
    if (true_at(python, "extract"))
        code = extract_code(code);
    return sandbox_run(sandbox, python, &code, out, err);
}

static int score_reply(const json_t *expect, const json_t *reply, const struct sandbox *sandbox,
                       struct eval_verdict *out, struct trit_error *err)
{
    const json_t *calls = json_object_get(expect, "calls");
    struct span text = span_at(reply, "content"), inside;
    size_t pairs[MAX_EXPECTED_CALLS];
    *out = (struct eval_verdict){.outcome = OUTCOME_PASSED};
    int rc = calls_match(calls, json_object_get(reply, "tool_calls"), pairs, out, err);
    if (!out->outcome && !json_array_size(calls) && !span_trim(text).size)
        verdict_set(out, OUTCOME_FAILED, "the reply is empty");
    if (rc || out->outcome)
        return rc;
    rc = score_text(expect, text, sandbox, out, err);
    if (rc || out->outcome != OUTCOME_FAILED ||
        true_at(json_object_get(expect, "python"), "extract") || !unfence(text, &inside))
        return rc;
    struct eval_verdict lenient = {.outcome = OUTCOME_PASSED};
    rc = score_text(expect, inside, sandbox, &lenient, err);
    out->passes_unfenced = lenient.outcome == OUTCOME_PASSED;
    return rc;
}

int score_turn(const json_t *exchange, size_t turn, size_t turns, const struct sandbox *sandbox,
               struct eval_verdict *out, struct trit_error *err)
{
    const json_t *reply = json_object_get(exchange, "reply");
    struct eval_verdict v;
    int rc = score_reply(json_object_get(exchange, "expect"), reply, sandbox, &v, err);
    *out = v;
    if (rc || v.outcome != OUTCOME_FAILED)
        return rc;
    char where[32] = "";
    if (turns > 1)
        snprintf(where, sizeof where, "turn %zu: ", turn + 1);
    bool cut = span_equals(span_at(reply, "finish_reason"), "length");
    verdict_set(out, OUTCOME_FAILED, "%s%s%s", where, cut ? "cut off; " : "", v.reason);
    out->passes_unfenced = v.passes_unfenced && turn + 1 == turns;
    return 0;
}

int score_record(json_t *record, const struct sandbox *sandbox, struct trit_error *err)
{
    if (outcome_of(record) > OUTCOME_FAILED)
        return 0;
    const json_t *exchanges = json_object_get(record, "exchanges");
    size_t turns = max_size(count_at(record, "turns"), 1);
    struct eval_verdict v = {.outcome = OUTCOME_PASSED};
    int rc = 0;
    for (size_t turn = 0; !rc && !v.outcome && turn < turns; turn++) {
        const json_t *exchange = json_array_get(exchanges, turn);
        if (!exchange) {
            verdict_set(&v, OUTCOME_SKIPPED, "the receipt has no turn %zu", turn + 1);
            break;
        }
        rc = score_check(json_object_get(exchange, "expect"), err);
        if (!rc)
            rc = score_turn(exchange, turn, turns, sandbox, &v, err);
    }
    return rc ? rc : verdict_store(record, &v, err);
}
