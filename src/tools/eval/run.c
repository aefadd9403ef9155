#include "tools/eval/run.h"

#include "tools/eval/calls.h"
#include "tools/eval/score.h"

enum { DEFAULT_MAX_TOKENS = 4096 };

/* Which cases are due */

static bool is_settled(const struct run *run, const json_t *item)
{
    return outcome_of(json_object_get(run->receipt->records, text_at(item, "id"))) <= OUTCOME_TIMED;
}

/* A warm-up is of use only to the same process, so it is due whenever a sample of its group is. */
static bool is_due(const struct run *run, const json_t *item)
{
    if (!is_settled(run, item) || !span_equals(span_at(item, "timing"), "warm-up"))
        return !is_settled(run, item);
    const char *id;
    json_t *other;
    json_object_foreach (run->suite->cases, id, other)
        if (span_equals(span_at(other, "timing"), "sample") &&
            span_equals(span_at(other, "group"), text_at(item, "group")) && !is_settled(run, other))
            return true;
    return false;
}

size_t run_due(const struct run *run)
{
    size_t due = 0, seen = 0;
    const char *id;
    json_t *item;
    json_object_foreach (run->suite->cases, id, item)
        due += (!run->limit || seen++ < run->limit) && is_due(run, item);
    return due;
}

/* The conversation */

static int add_prompt(json_t *messages, const json_t *turn, struct trit_error *err)
{
    json_t *prompt = json_object_get(turn, "prompt"), *images = json_object_get(turn, "images");
    if (!prompt)
        return 0;
    if (!json_array_size(images))
        return add_item(messages, json_pack("{ss sO}", "role", "user", "content", prompt), err);
    json_t *parts = json_array();
    int rc = add_item(messages, json_pack("{ss so}", "role", "user", "content", parts), err);
    for (size_t i = 0; !rc && i < json_array_size(images); i++)
        rc = add_item(parts,
                      json_pack("{ss s{sO}}", "type", "image_url", "image_url", "url",
                                json_array_get(images, i)),
                      err);
    return rc ? rc : add_item(parts, json_pack("{ss sO}", "type", "text", "text", prompt), err);
}

static json_t *result_text(json_t *result)
{
    if (json_is_string(result))
        return json_incref(result);
    struct bytes text = {0};
    dump_json(&text, result);
    return string_take(&text);
}

/* A reply that has passed, and what the suite says that its calls return. */
static int add_reply(json_t *messages, const json_t *exchange, struct trit_error *err)
{
    const json_t *reply = json_object_get(exchange, "reply"),
                 *made = json_object_get(reply, "tool_calls");
    const json_t *expected = json_object_get(json_object_get(exchange, "expect"), "calls");
    size_t pairs[MAX_EXPECTED_CALLS] = {0};
    int rc =
        calls_match(expected, made, pairs, &(struct eval_verdict){.outcome = OUTCOME_PASSED}, err);
    if (rc)
        return rc;

    json_t *message =
        json_pack("{ss sO}", "role", "assistant", "content", json_object_get(reply, "content"));
    rc = add_item(messages, message, err);
    if (rc || !json_array_size(made))
        return rc;
    json_t *calls = json_array();
    rc = set_field(message, "tool_calls", calls, err);
    if (!rc && span_at(reply, "reasoning").size)
        rc = set_field(message, "reasoning_content", string_of(span_at(reply, "reasoning")), err);
    for (size_t i = 0; !rc && i < json_array_size(made); i++) {
        const json_t *call = json_array_get(made, i);
        json_t *result = json_object_get(json_array_get(expected, pairs[i]), "result");
        rc = add_item(calls,
                      json_pack("{ss ss s{ss ss}}", "id", text_at(call, "id"), "type", "function",
                                "function", "name", text_at(call, "name"), "arguments",
                                text_at(call, "arguments")),
                      err);
        if (!rc)
            rc = add_item(messages,
                          json_pack("{ss ss so}", "role", "tool", "tool_call_id",
                                    text_at(call, "id"), "content", result_text(result)),
                          err);
    }
    return rc;
}

/* A null removes its field. */
static int overlay(json_t *request, json_t *fields, struct trit_error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach (fields, key, value)
        if (json_is_null(value))
            json_object_del(request, key);
        else if (json_object_set(request, key, value))
            return fail_nomem(err);
    return 0;
}

/* Greedy, and with only such fields as every server knows. */
static json_t *make_request(const struct run *run, const json_t *item, json_t *messages)
{
    json_t *tools = json_object_get(item, "tools");
    json_t *request = json_pack(
        "{sO so sO* si si si si sb s{sb}}", "model", json_object_get(run->client->server, "model"),
        "messages", json_shallow(messages), "tools", json_array_size(tools) ? tools : NULL,
        "max_tokens", DEFAULT_MAX_TOKENS, "temperature", 0, "presence_penalty", 0, "seed", 1,
        "stream", true, "stream_options", "include_usage", true);
    if (overlay(request, json_object_get(item, "request"), NULL) ||
        overlay(request, json_object_get(run->receipt->header, "request"), NULL)) {
        json_decref(request);
        return NULL;
    }
    if (!true_at(request, "stream"))
        json_object_del(request, "stream_options");
    return request;
}

/* One case */

static bool has_images(const json_t *turns)
{
    for (size_t i = 0; i < json_array_size(turns); i++)
        if (json_array_size(json_object_get(json_array_get(turns, i), "images")))
            return true;
    return false;
}

/* Skips the case, before the model spends time on it, if it could not be seen through. */
static int check_means(const struct run *run, const json_t *turns, struct eval_verdict *v,
                       struct trit_error *err)
{
    if (run->client->no_vision && has_images(turns))
        verdict_set(v, OUTCOME_SKIPPED, "the model takes no images");
    int rc = 0;
    for (size_t i = 0; !rc && !v->outcome && i < json_array_size(turns); i++) {
        const json_t *python =
            json_object_get(json_object_get(json_array_get(turns, i), "expect"), "python");
        if (python)
            rc = sandbox_run(&run->sandbox, python, NULL, v, err);
    }
    return rc;
}

static int take_turn(const struct run *run, const json_t *item, size_t index, json_t *messages,
                     json_t *exchanges, struct eval_verdict *v, struct trit_error *err)
{
    const json_t *turns = json_object_get(item, "turns"), *turn = json_array_get(turns, index);
    int rc = index ? add_reply(messages, json_array_get(exchanges, index - 1), err) : 0;
    if (!rc)
        rc = add_prompt(messages, turn, err);
    if (rc)
        return rc;
    json_t *exchange = json_pack("{so sO*}", "request", make_request(run, item, messages), "expect",
                                 json_object_get(turn, "expect"));
    rc = add_item(exchanges, exchange, err);
    if (!rc)
        rc = client_ask(run->client, exchange, has_images(turns), v, err);
    if (rc || v->outcome)
        return rc;
    if (json_object_get(item, "timing"))
        v->outcome = OUTCOME_TIMED;
    return v->outcome ? 0
                      : score_turn(exchange, index, json_array_size(turns), &run->sandbox, v, err);
}

/* Only a server on this machine can be judged, and it is idle now. */
static int note_load(const struct run *run, json_t *record, struct trit_error *err)
{
    if (!span_equals(span_at(record, "timing"), "sample") || !http_is_loopback(&run->client->http))
        return 0;
    double processors = busy_processors();
    int rc = set_field(record, "busy_processors", json_real(processors), err);
    return rc ? rc
              : set_field(record, "busy", json_boolean(busy_enough_to_matter(processors)), err);
}

static int converse(const struct run *run, const json_t *item, json_t *record,
                    struct eval_verdict *v, struct trit_error *err)
{
    const json_t *turns = json_object_get(item, "turns");
    json_t *system = json_object_get(item, "system");
    json_t *messages = json_string_length(system)
                           ? json_pack("[{ss sO}]", "role", "system", "content", system)
                           : json_array();
    int rc = messages ? check_means(run, turns, v, err) : fail_nomem(err);
    if (!rc && !v->outcome)
        rc = note_load(run, record, err);
    for (size_t i = 0; !rc && !v->outcome && i < json_array_size(turns); i++)
        rc = take_turn(run, item, i, messages, json_object_get(record, "exchanges"), v, err);
    json_decref(messages);
    return rc;
}

static int run_case(const struct run *run, const json_t *item, struct trit_error *err)
{
    json_t *record = json_pack(
        "{ss ss sn sn sO* sI s[]}", "id", text_at(item, "id"), "group", text_at(item, "group"),
        "outcome", "reason", "timing", json_object_get(item, "timing"), "turns",
        (json_int_t)json_array_size(json_object_get(item, "turns")), "exchanges");
    if (!record)
        return fail_nomem(err);
    struct eval_verdict v = {.outcome = OUTCOME_PASSED};
    struct trit_error why;
    int stopped = converse(run, item, record, &v, &why);
    if (stopped)
        verdict_set(&v, OUTCOME_ERROR, "%.390s", why.message);
    int rc = verdict_store(record, &v, err);
    if (!rc)
        rc = receipt_add(run->receipt, record, err);
    json_decref(record);
    return rc || !stopped ? rc : fail(err, stopped, "%s", why.message);
}

int run_cases(const struct run *run, struct trit_error *err)
{
    size_t due = run_due(run), done = 0;
    const char *id;
    json_t *item;
    json_object_foreach (run->suite->cases, id, item) {
        if (done == due || !is_due(run, item))
            continue;
        int rc = progress_report(&run->progress, done++, due, err);
        if (!rc)
            rc = run_case(run, item, err);
        if (rc)
            return rc;
    }
    return 0;
}
