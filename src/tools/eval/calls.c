#include "tools/eval/calls.h"

#include "tools/eval/lines.h"

/* Jansson bounds the depth of a value, and so of this recursion. */
bool values_equal(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    const char *key;
    size_t i;
    json_t *item;
    if (json_is_array(a) && json_is_array(b)) {
        json_array_foreach (a, i, item)
            if (!values_equal(item, json_array_get(b, i)))
                return false;
        return json_array_size(a) == json_array_size(b);
    }
    if (json_is_object(a) && json_is_object(b)) {
        json_object_foreach ((json_t *)a, key, item)
            if (!values_equal(item, json_object_get(b, key)))
                return false;
        return json_object_size(a) == json_object_size(b);
    }
    return json_equal(a, b);
}

int calls_check(const json_t *expected, struct trit_error *err)
{
    static const struct field_rule rules[] = {
        {"name", IS_STRING | IS_REQUIRED},
        {"arguments", IS_OBJECT},
        {"optional", IS_OBJECT},
        {"result", IS_ANY},
        {0},
    };
    if (json_array_size(expected) > MAX_EXPECTED_CALLS)
        return fail(err, TRIT_E_FORMAT, "\"calls\" has more than %d", MAX_EXPECTED_CALLS);
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(expected); i++)
        rc = check_fields(json_array_get(expected, i), "a call", rules, err);
    return rc;
}

static bool call_fits(const json_t *expected, const json_t *made, json_t *given)
{
    json_t *required = json_object_get(expected, "arguments"), *value;
    bool fits =
        json_is_object(given) && span_equals(span_at(made, "name"), text_at(expected, "name"));
    const char *key;
    json_object_foreach (required, key, value)
        fits = fits && values_equal(value, json_object_get(given, key));
    json_object_foreach (given, key, value)
        fits = fits &&
               (json_object_get(required, key) ||
                values_equal(value, json_object_get(json_object_get(expected, "optional"), key)));
    return fits;
}

/* With optional arguments a call may fit several, so an earlier one may have to give way. */
struct matching {
    size_t count;
    bool fits[MAX_EXPECTED_CALLS][MAX_EXPECTED_CALLS]; /* [made][expected] */
    size_t holder[MAX_EXPECTED_CALLS];                 /* 1 + the call paired with each expected */
};

/* Fills the row of `fits` for one call. */
static int find_fits(bool *fits, const json_t *expected, const json_t *call, struct trit_error *err)
{
    const struct span text = span_trim(span_at(call, "arguments"));
    json_t *given;
    int rc = parse_if_json(text.size ? text : span_of("{}"), JSON_REJECT_DUPLICATES, &given, err);
    for (size_t e = 0; e < json_array_size(expected); e++)
        fits[e] = call_fits(json_array_get(expected, e), call, given);
    json_decref(given);
    return rc;
}

static bool place(struct matching *m, size_t call, bool tried[MAX_EXPECTED_CALLS])
{
    for (size_t e = 0; e < m->count; e++) {
        if (!m->fits[call][e] || tried[e])
            continue;
        tried[e] = true;
        if (!m->holder[e] || place(m, m->holder[e] - 1, tried)) {
            m->holder[e] = call + 1;
            return true;
        }
    }
    return false;
}

int calls_match(const json_t *expected, const json_t *made, size_t pairs[MAX_EXPECTED_CALLS],
                struct eval_verdict *out, struct trit_error *err)
{
    struct matching m = {.count = json_array_size(expected)};
    size_t count = json_array_size(made);
    if (count != m.count) {
        verdict_set(out, OUTCOME_FAILED, "expected %zu tool call%s, got %zu", m.count,
                    m.count == 1 ? "" : "s", count);
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        const json_t *call = json_array_get(made, i);
        int rc = find_fits(m.fits[i], expected, call, err);
        if (rc)
            return rc;
        if (!place(&m, i, (bool[MAX_EXPECTED_CALLS]){false})) {
            verdict_set(out, OUTCOME_FAILED, "did not expect the call %.64s %.200s",
                        text_at(call, "name"), text_at(call, "arguments"));
            return 0;
        }
    }
    for (size_t e = 0; e < count; e++)
        pairs[m.holder[e] - 1] = e;
    return 0;
}
