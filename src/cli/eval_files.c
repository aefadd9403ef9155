#include "cli/eval_files.h"

#include "base/file.h"
#include "cli/outfile.h"
#include "tools/eval/report.h"

int eval_protect(const char *path, const struct options *o, struct trit_error *err)
{
    if (o->eval.html && path_same_file(path, o->eval.html))
        return fail(err, TRIT_E_ARGUMENT, "--html: would overwrite %s", path);
    return 0;
}

static int write_page(const struct receipt *receipts, size_t count, const char *path, bool force,
                      struct trit_error *err)
{
    json_t *runs;
    struct bytes page = {0};
    int rc = summary_make_all(&runs, receipts, count, true, err);
    if (!rc) {
        struct outfile file;
        report_html(&page, runs);
        /* An earlier report starts as this one does, up to its title, and may be replaced. */
        const char *title = page.failed ? NULL : strstr(page.data, "<title>");
        const bool replaces =
            force || (title && outfile_starts_with(
                                   path, (struct span){page.data, (size_t)(title - page.data)}));
        rc = outfile_open(&file, path, replaces ? 0 : OS_NEW, err);
        if (!rc)
            rc = page.failed ? fail_nomem(err) : outfile_write(&file, page.data, page.size, err);
        rc = outfile_close(&file, rc, err);
    }
    bytes_free(&page);
    json_decref(runs);
    return rc;
}

static int print_results(const struct receipt *receipts, size_t count, const struct options *o,
                         struct trit_error *err)
{
    json_t *runs;
    int rc = summary_make_all(&runs, receipts, count, false, err);
    if (!rc && o->json) {
        bool comparing = !strcmp(o->arguments.items[0], "compare");
        rc = cli_print_json(comparing ? runs : json_array_get(runs, 0), err);
    } else if (!rc) {
        struct bytes text = {0};
        report_text(&text, runs);
        rc = cli_print_bytes(&text, err);
    }
    if (!rc)
        rc = cli_flush(err);
    for (size_t i = 0; !rc && i < count; i++)
        if (json_integer_value(report_item(runs, i, "total", "busy")))
            cli_note(
                "warning: %s: the machine was busy with other work, so these speeds are too low",
                receipts[i].path);
    json_decref(runs);
    return rc;
}

int eval_show(const struct receipt *receipts, size_t count, const struct options *o,
              struct trit_error *err)
{
    const char *html = o->eval.html;
    int rc = html && !strcmp(html, "-") ? 0 : print_results(receipts, count, o, err);
    return rc || !html ? rc : write_page(receipts, count, html, o->force, err);
}

int eval_open_suite(struct suite *out, const char *name, const struct options *o,
                    struct trit_error *err)
{
    const struct suite_options options = {
        .problems = o->eval.problems,
        .lengths = o->eval.lengths,
        .depths = o->eval.depths,
        .repetitions = o->eval.repetitions,
    };
    int rc = eval_protect(o->eval.problems ? o->eval.problems : name, o, err);
    return rc ? rc : suite_open(out, name, &options, err);
}
