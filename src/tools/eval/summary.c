#include "tools/eval/summary.h"

#include <math.h>
#include <stdlib.h>

#include "tools/eval/verdict.h"

enum { PREFILL, FIRST_TOKEN, DECODE };

const struct measure measures[N_MEASURES] = {
    [PREFILL] = {"prefill_tokens_per_second", "prefill", "tok/s"},
    [FIRST_TOKEN] = {"first_token_ms", "first token", "ms"},
    [DECODE] = {"decode_tokens_per_second", "decode", "tok/s"},
};

/* Outputs */

/* Thinking, text and calls; not the ids of calls, which are random. */
static int add_output(json_t *outputs, const json_t *reply, struct trit_error *err)
{
    json_t *output = json_pack("[oo]", string_of(span_at(reply, "reasoning")),
                               string_of(span_at(reply, "content")));
    int rc = add_item(outputs, output, err);
    const json_t *calls = json_object_get(reply, "tool_calls");
    for (size_t i = 0; !rc && i < json_array_size(calls); i++) {
        const json_t *call = json_array_get(calls, i);
        rc = add_item(output,
                      json_pack("[oo]", string_of(span_at(call, "name")),
                                string_of(span_at(call, "arguments"))),
                      err);
    }
    return rc;
}

static json_t *output_digest(const json_t *record)
{
    if (outcome_of(record) > OUTCOME_TIMED)
        return json_null();
    const json_t *exchanges = json_object_get(record, "exchanges");
    json_t *outputs = json_array();
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(exchanges); i++)
        rc = add_output(outputs, json_object_get(json_array_get(exchanges, i), "reply"), NULL);
    json_t *digest = rc ? NULL : string_digest(outputs);
    json_decref(outputs);
    return digest;
}

static json_t *run_digest(json_t *results)
{
    struct bytes all = {0};
    const char *id;
    json_t *result;
    json_object_foreach (results, id, result)
        bytes_puts(&all, text_at(result, "output_sha256"));
    json_t *text = string_take(&all), *digest = string_digest(text);
    json_decref(text);
    return digest;
}

/* Speed */

/* Rates are the server's own if it gives them, and otherwise by the times that tokens arrived. */
static double measure(const json_t *record, size_t which)
{
    const json_t *exchange = json_array_get(json_object_get(record, "exchanges"), 0);
    const json_t *reply = json_object_get(exchange, "reply");
    const json_t *usage = json_object_get(reply, "usage"),
                 *timings = json_object_get(reply, "timings");
    double first = number_at(exchange, "first_token_seconds");
    if (which == FIRST_TOKEN)
        return 1000 * first;
    double told =
        number_at(timings, which == PREFILL ? "prompt_per_second" : "predicted_per_second");
    double cached = number_at(json_object_get(usage, "prompt_tokens_details"), "cached_tokens");
    double tokens = which == PREFILL ? number_at(usage, "prompt_tokens") - cached
                                     : number_at(usage, "completion_tokens") - 1;
    double seconds = which == PREFILL ? first : number_at(exchange, "last_token_seconds") - first;
    return told > 0 ? told : seconds > 0 ? tokens / seconds : 0;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Replaces the group's array of values with what they come to. */
static int condense(json_t *group, const char *key, struct trit_error *err)
{
    const json_t *samples = json_object_get(group, key);
    size_t n = json_array_size(samples);
    if (!n)
        return 0;
    double *v = malloc(n * sizeof *v);
    if (!v)
        return fail_nomem(err);
    for (size_t i = 0; i < n; i++)
        v[i] = json_number_value(json_array_get(samples, i));
    qsort(v, n, sizeof *v, ascending);
    json_t *spread = json_pack("{sf sf sf sI}", "median", v[(n - 1) / 2] / 2 + v[n / 2] / 2, "min",
                               v[0], "max", v[n - 1], "samples", (json_int_t)n);
    free(v);
    return set_field(group, key, spread, err);
}

static int add_samples(json_t *group, const json_t *record, struct trit_error *err)
{
    if (outcome_of(record) != OUTCOME_TIMED || !span_equals(span_at(record, "timing"), "sample"))
        return 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < N_MEASURES; i++) {
        double value = measure(record, i);
        if (value <= 0 || !isfinite(value))
            continue;
        if (!json_object_get(group, measures[i].key))
            rc = set_field(group, measures[i].key, json_array(), err);
        if (!rc)
            rc = add_item(json_object_get(group, measures[i].key), json_real(value), err);
    }
    return rc;
}

/* Counts */

static json_t *new_tally(void)
{
    return json_pack("{si si si si si si si}", "passed", 0, "failed", 0, "timed", 0, "skipped", 0,
                     "error", 0, "passes_unfenced", 0, "busy", 0);
}

static void add_to(json_t *tally, const char *key, bool one_more)
{
    json_integer_set(json_object_get(tally, key), (json_int_t)count_at(tally, key) + one_more);
}

static void count(json_t *tally, const json_t *record)
{
    enum eval_outcome outcome = outcome_of(record);
    add_to(tally, outcome_name(outcome), true);
    add_to(tally, "passes_unfenced",
           outcome == OUTCOME_FAILED && true_at(record, "passes_unfenced"));
    add_to(tally, "busy", outcome == OUTCOME_TIMED && true_at(record, "busy"));
}

static int add_record(json_t *summary, json_t *record, bool in_full, struct trit_error *err)
{
    json_t *groups = json_object_get(summary, "groups"), *result = json_shallow(record);
    const char *name = text_at(record, "group");
    int rc = set_field(json_object_get(summary, "results"), text_at(record, "id"), result, err);
    if (!rc)
        rc = set_field(result, "output_sha256", output_digest(record), err);
    if (!rc && !json_object_get(groups, name))
        rc = set_field(groups, name, new_tally(), err);
    if (rc)
        return rc;
    if (!in_full)
        json_object_del(result, "exchanges");
    count(json_object_get(summary, "total"), record);
    count(json_object_get(groups, name), record);
    return add_samples(json_object_get(groups, name), record, err);
}

static int fill(json_t *summary, const struct receipt *r, bool in_full, struct trit_error *err)
{
    const char *key;
    json_t *item;
    int rc = 0;
    json_object_foreach (r->records, key, item)
        rc = rc ? rc : add_record(summary, item, in_full, err);
    json_object_foreach (json_object_get(summary, "groups"), key, item)
        for (size_t i = 0; !rc && i < N_MEASURES; i++)
            rc = condense(item, measures[i].key, err);
    size_t tried = json_object_size(r->records),
           cases = max_size(count_at(summary, "cases"), tried);
    if (!rc)
        rc = set_field(json_object_get(summary, "total"), "not run",
                       json_integer((json_int_t)(cases - tried)), err);
    return rc ? rc
              : set_field(summary, "output_sha256", run_digest(json_object_get(summary, "results")),
                          err);
}

static int summary_make(json_t **out, const struct receipt *r, bool in_full, struct trit_error *err)
{
    json_t *summary = json_shallow(r->header);
    json_t *fields = json_pack("{so so s{} sn s{}}", "receipt", string_of(span_of(r->path)),
                               "total", new_tally(), "groups", "output_sha256", "results");
    int rc =
        json_object_update_new(summary, fields) ? fail_nomem(err) : fill(summary, r, in_full, err);
    if (rc)
        json_decref(summary);
    *out = rc ? NULL : summary;
    return rc;
}

int summary_make_all(json_t **out, const struct receipt *receipts, size_t count, bool in_full,
                     struct trit_error *err)
{
    *out = json_array();
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        json_t *summary;
        rc = summary_make(&summary, &receipts[i], in_full, err);
        if (!rc)
            rc = add_item(*out, summary, err);
    }
    return rc;
}
