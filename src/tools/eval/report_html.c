/* The report as one page. Whatever comes from a receipt goes through put_text(), and the page's
 * policy forbids scripts and requests besides. */
#include <math.h>

#include "base/utf8.h"
#include "tools/eval/assets.h"
#include "tools/eval/lines.h"
#include "tools/eval/report.h"

enum { PROMPT_BYTES = 2000, REPLY_BYTES = 20000 };

struct page {
    struct bytes *out;
    const json_t *runs;
    size_t n_runs;
    json_t *groups, *ids;
};

static void put_text(struct bytes *out, struct span text)
{
    for (const char *c = text.data; c < text.data + text.size; c++)
        if (*c && strchr("&<>\"'", *c))
            bytes_printf(out, "&#%d;", *c);
        else if ((unsigned char)*c < ' ' && *c != '\n' && *c != '\t' && *c != '\r')
            bytes_printf(out, "&#%d;", 0x2400 + *c); /* its picture */
        else
            bytes_append(out, c, 1);
}

static void put_between(struct bytes *out, const char *before, const char *text, const char *after)
{
    bytes_puts(out, before);
    put_text(out, span_of(text));
    bytes_puts(out, after);
}

/* A long text keeps its two ends. */
static void put_block(struct bytes *out, const char *label, struct span text, size_t most)
{
    if (!text.size)
        return;
    size_t head =
        utf8_whole_prefix((struct span){text.data, text.size > most ? most / 2 : text.size});
    size_t tail = text.size > most ? text.size - most / 2 : text.size;
    while (tail < text.size && utf8_continues(text.data[tail]))
        tail++;
    put_between(out, "<h4>", label, "</h4><pre>\n");
    put_text(out, (struct span){text.data, head});
    if (tail > head)
        bytes_printf(out, "\n<i>%zu more bytes are in the receipt</i>\n", tail - head);
    put_text(out, (struct span){text.data + tail, text.size - tail});
    bytes_puts(out, "</pre>");
}

static void put_letter(struct bytes *out, size_t run)
{
    bytes_printf(out, "<b class=\"letter run%zu\">%c</b>", run, 'A' + (int)run);
}

/* The top */

static void put_head(const struct page *p)
{
    const json_t *first = json_array_get(p->runs, 0);
    bytes_puts(p->out,
               "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
               "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
               "style-src 'unsafe-inline'; img-src data:\">\n"
               "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n");
    put_between(p->out, "<title>trit eval: ", text_at(first, "suite"), "</title>\n");
    bytes_printf(p->out, "<style>\n%s</style>\n", eval_asset("report.css").data);
    put_between(p->out, "<h1><small>trit eval</small> ", text_at(first, "suite"), "</h1>\n");
    put_between(p->out, "<p class=\"note\">", text_at(first, "about"), "</p>\n");
}

static void put_cards(const struct page *p)
{
    bytes_puts(p->out, "<div class=\"cards\">\n");
    for (size_t i = 0; i < p->n_runs; i++) {
        const json_t *run = json_array_get(p->runs, i), *total = json_object_get(run, "total");
        bytes_printf(p->out, "<div class=\"card run%zu\"><h3>", i);
        put_letter(p->out, i);
        put_between(p->out, " ", text_at(run, "model"), "</h3>");
        if (tally_scored(total)) {
            bytes_puts(p->out, "<p class=\"score\">");
            report_score(p->out, total, false);
        }
        put_between(p->out, "<p class=\"note\">", text_at(run, "receipt"), "");
        for (enum eval_outcome o = OUTCOME_SKIPPED; o <= N_OUTCOMES; o++)
            if (count_at(total, outcome_name(o)))
                bytes_printf(p->out, " &middot; %s: %zu", outcome_name(o),
                             count_at(total, outcome_name(o)));
        if (count_at(total, "busy"))
            bytes_puts(p->out, "<p class=\"warning\">The machine was busy with other work.");
        bytes_puts(p->out, "</div>\n");
    }
    bytes_puts(p->out, "</div>\n<p>");
    if (p->n_runs > 1)
        report_agreement(p->out, p->runs);
    bytes_puts(p->out, "</p>\n");
}

/* Charts */

/* A bar, and a second mark from `low` to `high`; each is a part of the whole width. */
static void put_bar(struct bytes *out, size_t run, double value, const char *mark, double low,
                    double high)
{
    bytes_printf(out, "<div class=\"bar run%zu\">", run);
    put_letter(out, run);
    bytes_printf(out, "<span class=\"track\"><span class=\"value\" style=\"width:%.1f%%\"></span>",
                 100 * value);
    if (high > low)
        bytes_printf(out, "<span class=\"%s\" style=\"left:%.1f%%;width:%.1f%%\"></span>", mark,
                     100 * low, 100 * (high - low));
    bytes_puts(out, "</span><span>");
}

static void put_score_bar(struct bytes *out, size_t run, const json_t *tally)
{
    double scored = fmax((double)tally_scored(tally), 1),
           passed = number_at(tally, "passed") / scored;
    put_bar(out, run, passed, "fenced", passed,
            passed + number_at(tally, "passes_unfenced") / scored);
    if (tally_scored(tally) || !count_at(tally, "skipped"))
        report_score(out, tally, false);
    else
        bytes_puts(out, "skipped");
    bytes_puts(out, "</span></div>");
}

/* The largest of a group's figure over the runs; of the total's if `group` is NULL. */
static double highest(const struct page *p, const char *group, const char *key)
{
    double top = 0;
    for (size_t i = 0; i < p->n_runs; i++) {
        const json_t *figure = group
                                   ? json_object_get(report_item(p->runs, i, "groups", group), key)
                                   : report_item(p->runs, i, "total", key);
        top = fmax(top,
                   json_is_object(figure) ? number_at(figure, "max") : json_number_value(figure));
    }
    return top;
}

static void put_scores(const struct page *p)
{
    if (!highest(p, NULL, "passed") && !highest(p, NULL, "failed"))
        return;
    bytes_puts(p->out, "<h2>Scores</h2>\n");
    if (highest(p, NULL, "passes_unfenced"))
        bytes_puts(p->out, "<p class=\"note\">Hatching is a diagnostic: answers that would pass "
                           "without their outer Markdown fence.</p>\n");
    bytes_puts(p->out, "<div class=\"chart\">\n");
    const char *name;
    json_t *value;
    json_object_foreach (p->groups, name, value) {
        if (highest(p, name, "timed"))
            continue;
        put_between(p->out, "<span>", name, "</span><div>");
        for (size_t i = 0; i < p->n_runs; i++)
            put_score_bar(p->out, i, report_item(p->runs, i, "groups", name));
        bytes_puts(p->out, "</div>\n");
    }
    bytes_puts(p->out, "</div>\n");
}

static void put_speed(const struct page *p, const struct measure *m)
{
    const char *name;
    json_t *value;
    double top = 0;
    json_object_foreach (p->groups, name, value)
        top = fmax(top, highest(p, name, m->key));
    if (!top)
        return;
    bytes_printf(
        p->out,
        "<h2>%s <small>%s: median and range; %s is better</small></h2>\n<div class=\"chart\">\n",
        m->name, m->unit, strcmp(m->unit, "ms") != 0 ? "more" : "less");
    json_object_foreach (p->groups, name, value) {
        if (!highest(p, name, m->key))
            continue;
        put_between(p->out, "<span>", name, "</span><div>");
        for (size_t i = 0; i < p->n_runs; i++) {
            const json_t *spread = json_object_get(report_item(p->runs, i, "groups", name), m->key);
            put_bar(p->out, i, number_at(spread, "median") / top, "range",
                    number_at(spread, "min") / top, number_at(spread, "max") / top);
            report_spread(p->out, spread);
            bytes_puts(p->out, "</span></div>");
        }
        bytes_puts(p->out, "</div>\n");
    }
    bytes_puts(p->out, "</div>\n");
}

static void put_overview(const struct page *p)
{
    json_t *rows = report_overview(p->runs), *row, *cell;
    size_t i, j;
    bytes_puts(p->out, "<h2>Runs</h2>\n<table>\n");
    json_array_foreach (rows, i, row) {
        bytes_puts(p->out, "<tr>");
        json_array_foreach (row, j, cell)
            put_between(p->out, i && j ? "<td>" : "<th>", json_string_value(cell), "");
        bytes_puts(p->out, "\n");
    }
    bytes_puts(p->out, "</table>\n");
    p->out->failed |= !rows;
    json_decref(rows);
}

/* Cases */

static void put_message(struct bytes *out, const json_t *message)
{
    const json_t *parts = json_object_get(message, "content"), *part;
    size_t i;
    put_block(out, text_at(message, "role"), json_span(parts), PROMPT_BYTES);
    json_array_foreach (parts, i, part) {
        struct span url = span_at(json_object_get(part, "image_url"), "url");
        if (span_starts_with(url, "data:image/"))
            put_between(out, "<img alt=\"The image of the prompt\" src=\"", url.data, "\">");
        put_block(out, text_at(message, "role"), span_at(part, "text"), PROMPT_BYTES);
    }
}

static void put_json(struct bytes *out, const char *label, const json_t *value)
{
    struct bytes text = {0};
    if (value)
        dump_json(&text, value);
    put_block(out, label, bytes_span(&text), PROMPT_BYTES);
    out->failed |= text.failed;
    bytes_free(&text);
}

/* What a request has after the model's last reply, and then the next. */
static void put_exchange(struct bytes *out, const json_t *exchange)
{
    const json_t *messages = json_object_get(json_object_get(exchange, "request"), "messages");
    const json_t *reply = json_object_get(exchange, "reply"), *call;
    size_t count = json_array_size(messages), i = count;
    while (i && !span_equals(span_at(json_array_get(messages, i - 1), "role"), "assistant"))
        i--;
    for (; i < count; i++)
        put_message(out, json_array_get(messages, i));
    put_json(out, "expected", json_object_get(exchange, "expect"));
    put_block(out, "thinking", span_at(reply, "reasoning"), REPLY_BYTES);
    put_block(out, "reply", span_at(reply, "content"), REPLY_BYTES);
    json_array_foreach (json_object_get(reply, "tool_calls"), i, call) {
        put_between(out, "<h4>call</h4><pre>", text_at(call, "name"), " ");
        put_between(out, "", text_at(call, "arguments"), "</pre>");
    }
}

static void put_outcome(struct bytes *out, const json_t *result)
{
    const char *name = outcome_name(outcome_of(result));
    bytes_printf(out, "<span class=\"outcome %s\">%s</span>", name, name);
}

static void put_answers(const struct page *p, const char *id)
{
    bytes_puts(p->out, "<div class=\"answers\">");
    for (size_t i = 0; i < p->n_runs; i++) {
        const json_t *result = report_item(p->runs, i, "results", id);
        const json_t *exchanges = json_object_get(result, "exchanges");
        bytes_puts(p->out, "<div><p>");
        put_letter(p->out, i);
        put_between(p->out, " ", text_at(result, "reason"), "</p>");
        for (size_t j = 0; j < json_array_size(exchanges); j++)
            put_exchange(p->out, json_array_get(exchanges, j));
        put_block(p->out, "output SHA-256", span_at(result, "output_sha256"), PROMPT_BYTES);
        bytes_puts(p->out, "</div>");
    }
    bytes_puts(p->out, "</div>");
}

static void put_cases(const struct page *p)
{
    bytes_puts(p->out, "<h2>Cases</h2>\n<div class=\"heading\"><span class=\"id\"></span>");
    for (size_t i = 0; i < p->n_runs; i++) {
        bytes_puts(p->out, "<span class=\"outcome\">");
        put_letter(p->out, i);
        bytes_puts(p->out, "</span>");
    }
    bytes_printf(p->out, "<span class=\"likeness\">%s</span></div>\n",
                 p->n_runs > 1 ? "output" : "");
    const char *id;
    json_t *result;
    json_object_foreach (p->ids, id, result) {
        const char *likeness = p->n_runs > 1 ? report_likeness(p->runs, id) : "";
        put_between(p->out, "<details><summary><span class=\"id\">", id, " ");
        put_between(p->out, "<small>", text_at(result, "group"), "</small></span>");
        for (size_t i = 0; i < p->n_runs; i++)
            put_outcome(p->out, report_item(p->runs, i, "results", id));
        bytes_printf(p->out, "<span class=\"likeness %s\">%s</span></summary>", likeness, likeness);
        put_answers(p, id);
        bytes_puts(p->out, "</details>\n");
    }
}

void report_html(struct bytes *out, const json_t *runs)
{
    struct page p = {out, runs, json_array_size(runs), report_keys(runs, "groups"),
                     report_keys(runs, "results")};
    put_head(&p);
    put_cards(&p);
    put_scores(&p);
    for (size_t i = 0; i < N_MEASURES; i++)
        put_speed(&p, &measures[i]);
    put_overview(&p);
    put_cases(&p);
    bytes_puts(out, "</html>\n");
    out->failed |= !p.groups || !p.ids;
    json_decref(p.groups);
    json_decref(p.ids);
}
