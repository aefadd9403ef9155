/* The report for a terminal, or for pasting as Markdown. */
#include "base/utf8.h"
#include "tools/eval/report.h"

enum { MAX_COLUMNS = REPORT_MAX_RUNS + 2, MAX_PADDED = 72 };

/* Keeps the text within its cell, and returns its width. With no `out` it only measures. */
static size_t put_cell(struct bytes *out, const json_t *cell)
{
    struct span text = json_span(cell);
    size_t width = 0;
    for (const char *c = text.data; c < text.data + text.size; c++) {
        const char *stand_in = *c == '|'                 ? "\\|"
                               : *c == '\n'              ? "\\n"
                               : (unsigned char)*c < ' ' ? " "
                                                         : NULL;
        width += stand_in ? strlen(stand_in) : !utf8_continues(*c);
        if (out)
            bytes_append(out, stand_in ? stand_in : c, stand_in ? strlen(stand_in) : 1);
    }
    return width;
}

static void put_fill(struct bytes *out, char fill, size_t from, size_t to)
{
    for (; from < to; from++)
        bytes_append(out, &fill, 1);
}

/* Takes over the rows. A heading with nothing under it is left out. */
static void put_table(struct bytes *out, json_t *rows)
{
    size_t widths[MAX_COLUMNS] = {0}, count = json_array_size(rows) > 1 ? json_array_size(rows) : 0;
    size_t columns = min_size(json_array_size(json_array_get(rows, 0)), MAX_COLUMNS);
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < columns; j++) {
            size_t width = put_cell(NULL, json_array_get(json_array_get(rows, i), j));
            widths[j] = max_size(widths[j], min_size(width, MAX_PADDED));
        }
    bytes_puts(out, count && out->size ? "\n" : "");
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < columns; j++) {
            bytes_puts(out, "| ");
            put_fill(out, ' ', put_cell(out, json_array_get(json_array_get(rows, i), j)),
                     widths[j]);
            bytes_puts(out, j + 1 < columns ? " " : " |\n");
        }
        for (size_t j = 0; !i && j < columns; j++) {
            bytes_puts(out, "|");
            put_fill(out, '-', 0, widths[j] + 2);
            bytes_puts(out, j + 1 < columns ? "" : "|\n");
        }
    }
    out->failed |= !rows;
    json_decref(rows);
}

/* Of one run, the cases that went wrong. Neighbours skipped for one reason share a row. */
static json_t *mishaps(const json_t *run, bool *failed)
{
    json_t *rows = json_pack("[[sss]]", "case", "outcome", "why"), *result, *first = NULL;
    const char *id;
    size_t more = 0;
    json_object_foreach (json_object_get(run, "results"), id, result) {
        enum eval_outcome outcome = outcome_of(result);
        if (outcome == OUTCOME_PASSED || outcome == OUTCOME_TIMED)
            continue;
        if (outcome != OUTCOME_FAILED && outcome == outcome_of(first) &&
            span_equals(span_at(result, "reason"), text_at(first, "reason"))) {
            json_t *cases = json_sprintf("%s and %zu more", text_at(first, "id"), ++more);
            *failed |=
                json_array_set_new(json_array_get(rows, json_array_size(rows) - 1), 0, cases) != 0;
            continue;
        }
        first = result;
        more = 0;
        const char *note = true_at(result, "passes_unfenced") ? "right but for its fence; " : "";
        *failed |= json_array_append_new(rows, json_pack("[sss+]", id, outcome_name(outcome), note,
                                                         text_at(result, "reason"))) != 0;
    }
    return rows;
}

/* With no id, the heading. */
static json_t *case_row(const json_t *runs, const char *id, bool *failed)
{
    json_t *row = json_pack("[s]", id ? id : "case");
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *result = id ? report_item(runs, i, "results", id) : NULL;
        json_t *cell = id ? json_sprintf("%-7s %.*s", outcome_name(outcome_of(result)),
                                         REPORT_HASH_DIGITS, text_at(result, "output_sha256"))
                          : json_sprintf("%c", 'A' + (int)i);
        *failed |= json_array_append_new(row, cell) != 0;
    }
    *failed |=
        json_array_append_new(row, json_string(id ? report_likeness(runs, id) : "output")) != 0;
    return row;
}

static json_t *side_by_side(const json_t *runs, bool *failed)
{
    json_t *rows = json_pack("[o]", case_row(runs, NULL, failed));
    json_t *ids = report_keys(runs, "results"), *value;
    const char *id;
    json_object_foreach (ids, id, value)
        *failed |= json_array_append_new(rows, case_row(runs, id, failed)) != 0;
    *failed |= !ids;
    json_decref(ids);
    return rows;
}

void report_text(struct bytes *out, const json_t *runs)
{
    if (json_array_size(runs) == 1) {
        put_table(out, mishaps(json_array_get(runs, 0), &out->failed));
        put_table(out, report_overview(runs));
        return;
    }
    put_table(out, side_by_side(runs, &out->failed));
    put_table(out, report_overview(runs));
    bytes_puts(out, "\n");
    report_agreement(out, runs);
    bytes_puts(out, "\n");
}
