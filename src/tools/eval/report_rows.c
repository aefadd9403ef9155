/* The figures of a report, before they are laid out. */
#include <stdio.h>

#include "tools/eval/report.h"

json_t *report_keys(const json_t *runs, const char *field)
{
    json_t *keys = json_object();
    for (size_t i = 0; keys && i < json_array_size(runs); i++) {
        json_t *more = json_object_get(json_array_get(runs, i), field);
        if (json_is_object(more) && json_object_update_missing(keys, more)) {
            json_decref(keys);
            keys = NULL;
        }
    }
    return keys;
}

const char *report_likeness(const json_t *runs, const char *id)
{
    const char *first = text_at(report_item(runs, 0, "results", id), "output_sha256");
    bool same = true;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const char *hash = text_at(report_item(runs, i, "results", id), "output_sha256");
        if (!*hash)
            return "";
        same = same && !strcmp(hash, first);
    }
    return same ? "same" : "differs";
}

void report_agreement(struct bytes *out, const json_t *runs)
{
    size_t same = 0, shared = 0;
    const char *id;
    json_t *result;
    json_object_foreach (json_object_get(json_array_get(runs, 0), "results"), id, result) {
        const char *likeness = report_likeness(runs, id);
        shared += *likeness != '\0';
        same += !strcmp(likeness, "same");
    }
    bytes_printf(out, "Outputs are identical in %zu of the %zu cases that every run answered.",
                 same, shared);
}

void report_score(struct bytes *out, const json_t *tally, bool unfenced)
{
    size_t passed = count_at(tally, "passed") + (unfenced ? count_at(tally, "passes_unfenced") : 0);
    size_t scored = tally_scored(tally);
    if (scored)
        bytes_printf(out, "%zu/%zu (%.1f%%)", passed, scored,
                     100.0 * (double)passed / (double)scored);
    else
        bytes_puts(out, "-");
}

void report_spread(struct bytes *out, const json_t *spread)
{
    int decimals = number_at(spread, "median") < 1000;
    if (spread)
        bytes_printf(out, "%.*f (%.*f to %.*f)", decimals, number_at(spread, "median"), decimals,
                     number_at(spread, "min"), decimals, number_at(spread, "max"));
    else
        bytes_puts(out, "-");
}

/* The overview. A row is a way to fill a cell, and is left out if that leaves them all empty. */

struct table {
    const json_t *runs;
    json_t *rows;
    bool failed;
};

typedef void cell_fn(struct bytes *out, const json_t *run, const char *key, const char *detail);

static void add_row(struct table *t, json_t *label, cell_fn *fill, const char *key,
                    const char *detail)
{
    json_t *row = json_pack("[o]", label);
    bool wanted = false;
    for (size_t i = 0; i < json_array_size(t->runs); i++) {
        struct bytes cell = {0};
        fill(&cell, json_array_get(t->runs, i), key, detail);
        wanted |= cell.size > 0;
        if (!cell.size)
            bytes_puts(&cell, "-");
        t->failed |= json_array_append_new(row, string_take(&cell)) != 0;
    }
    t->failed |= wanted && json_array_append(t->rows, row);
    json_decref(row);
}

/* Returns the run's field, or a field of that field. */
static const json_t *lookup(const json_t *run, const char *key, const char *detail)
{
    return detail ? json_object_get(json_object_get(run, key), detail) : json_object_get(run, key);
}

static void fact_cell(struct bytes *out, const json_t *run, const char *key, const char *detail)
{
    const json_t *value = lookup(run, key, detail);
    int most = strstr(detail ? detail : key, "_sha256") ? REPORT_HASH_DIGITS : 256;
    if (json_is_string(value))
        bytes_printf(out, "%.*s", most, json_string_value(value));
    else if (value && (detail || !json_is_null(value)))
        dump_json(out, value);
}

static void count_cell(struct bytes *out, const json_t *run, const char *key, const char *detail)
{
    if (json_integer_value(lookup(run, key, detail)))
        fact_cell(out, run, key, detail);
}

static void score_cell(struct bytes *out, const json_t *run, const char *key, const char *detail)
{
    const json_t *tally = lookup(run, key, detail);
    if (tally_scored(tally))
        report_score(out, tally, false);
    if (detail && count_at(tally, "skipped"))
        bytes_printf(out, "%s%zu skipped", out->size ? ", " : "", count_at(tally, "skipped"));
}

static void unfenced_cell(struct bytes *out, const json_t *run, const char *key, const char *detail)
{
    if (tally_scored(lookup(run, key, detail)))
        report_score(out, lookup(run, key, detail), true);
}

static void speed_cell(struct bytes *out, const json_t *run, const char *group, const char *key)
{
    const json_t *spread = json_object_get(lookup(run, "groups", group), key);
    if (spread)
        report_spread(out, spread);
}

static void add_facts(struct table *t, const char *field)
{
    const char *key;
    json_t *keys = report_keys(t->runs, field), *value;
    json_object_foreach (keys, key, value)
        add_row(t, json_sprintf("%s: %s", field, key), fact_cell, field, key);
    t->failed |= !keys;
    json_decref(keys);
}

static void add_groups(struct table *t)
{
    const char *name;
    json_t *names = report_keys(t->runs, "groups"), *value;
    json_object_foreach (names, name, value) {
        if (json_object_size(names) > 1)
            add_row(t, json_string(*name ? name : "other"), score_cell, "groups", name);
        for (const struct measure *m = measures; m < measures + N_MEASURES; m++)
            add_row(t, json_sprintf("%s%s%s, %s", name, *name ? " " : "", m->name, m->unit),
                    speed_cell, name, m->key);
    }
    t->failed |= !names;
    json_decref(names);
}

static void add_heading(struct table *t)
{
    size_t count = json_array_size(t->runs);
    json_t *row = json_pack("[s]", text_at(json_array_get(t->runs, 0), "suite"));
    for (size_t i = 0; i < count; i++)
        t->failed |=
            json_array_append_new(row, json_sprintf("%c", count > 1 ? 'A' + (int)i : ' ')) != 0;
    t->failed |= json_array_append_new(t->rows, row) != 0;
}

json_t *report_overview(const json_t *runs)
{
    static const char *const counts[][2] = {{"skipped", "skipped"},
                                            {"errors", "error"},
                                            {"not run", "not run"},
                                            {"timed on a busy machine", "busy"}};
    struct table t = {runs, json_array(), false};
    add_heading(&t);
    add_row(&t, json_string("receipt"), fact_cell, "receipt", NULL);
    add_row(&t, json_string("model"), fact_cell, "model", NULL);
    add_row(&t, json_string("server"), fact_cell, "server", "url");
    add_row(&t, json_string("model SHA-256"), fact_cell, "model_sha256", NULL);
    add_row(&t, json_string("trit SHA-256"), fact_cell, "binary_sha256", NULL);
    add_facts(&t, "engine");
    add_facts(&t, "request");
    add_groups(&t);
    add_row(&t, json_string("score"), score_cell, "total", NULL);
    add_row(&t, json_string("without fences (diagnostic)"), unfenced_cell, "total", NULL);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        add_row(&t, json_string(counts[i][0]), count_cell, "total", counts[i][1]);
    add_row(&t, json_string("output SHA-256"), fact_cell, "output_sha256", NULL);
    if (t.failed)
        json_decref(t.rows);
    return t.failed ? NULL : t.rows;
}
