#include "tools/doctor/markdown.h"

#include <math.h>

/* A driver's words must not become markup, or commands to a terminal. */
static void put_text(struct bytes *out, struct span text)
{
    for (const char *at = text.data; at < text.data + text.size; at++) {
        if (*at && strchr("|<*[\\", *at))
            bytes_puts(out, "\\");
        bytes_append(out, (unsigned char)*at < ' ' || *at == 0x7f ? " " : at, 1);
    }
}

static void put_value(struct bytes *out, const json_t *value)
{
    const double number = json_number_value(value);
    if (json_is_number(value))
        bytes_printf(out, json_is_integer(value) || fabs(number) >= 100 ? "%.0f" : "%.3g", number);
    else
        put_text(out, json_span(value));
}

enum line_kind { LINE_NAMES, LINE_RULE, LINE_VALUES };

static void put_line(struct bytes *out, json_t *row, enum line_kind kind)
{
    const char *key;
    json_t *value;
    json_object_foreach (row, key, value) {
        if (!strcmp(key, "table"))
            continue;
        bytes_puts(out, "| ");
        if (kind == LINE_VALUES)
            put_value(out, value);
        else
            bytes_puts(out, kind == LINE_NAMES ? key : json_is_string(value) ? "---" : "--:");
        bytes_puts(out, " ");
    }
    bytes_puts(out, "|\n");
}

static bool same_table(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "table"), json_object_get(b, "table"));
}

/* Prints the table of this row, unless an earlier row has. */
static void put_table(struct bytes *out, const json_t *rows, size_t first)
{
    json_t *row = json_array_get(rows, first);
    for (size_t i = 0; i < first; i++)
        if (same_table(row, json_array_get(rows, i)))
            return;
    put_line(out, row, LINE_NAMES);
    put_line(out, row, LINE_RULE);
    for (size_t i = first; i < json_array_size(rows); i++)
        if (same_table(row, json_array_get(rows, i)))
            put_line(out, json_array_get(rows, i), LINE_VALUES);
    bytes_puts(out, "\n");
}

static void put_paragraph(struct bytes *out, const char *opening, const json_t *text)
{
    if (!text)
        return;
    bytes_puts(out, opening);
    put_text(out, json_span(text));
    bytes_puts(out, "\n\n");
}

int markdown_stage(const struct trit_log *out, const json_t *stage, struct trit_error *err)
{
    const json_t *rows = json_object_get(stage, "rows");
    struct bytes text = {0};
    put_paragraph(&text, "## ", json_object_get(stage, "title"));
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *note = json_object_get(json_array_get(rows, i), "note");
        if (note)
            put_paragraph(&text, "", note);
        else
            put_table(&text, rows, i);
    }
    put_paragraph(&text, "It also printed: ", json_object_get(stage, "output"));
    put_paragraph(&text, "**FAILED:** ", json_object_get(stage, "failure"));
    const int rc = text.failed ? fail_nomem(err) : 0;
    for (char *line = text.data, *end; !rc && line && (end = strchr(line, '\n')); line = end + 1) {
        *end = 0;
        out->line(out->user, line);
    }
    bytes_free(&text);
    return rc;
}
