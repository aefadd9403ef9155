/* trit eval: its four forms, and the three that need no model. */
#include "cli/eval_files.h"
#include "cli/eval_run.h"
#include "tools/eval/report.h"
#include "tools/eval/rescore.h"

static int print_suite(const char *name, const struct options *o, struct trit_error *err)
{
    struct suite suite = {0};
    struct bytes text = {0};
    int rc = eval_open_suite(&suite, name, o, err);
    if (!rc) {
        suite_print(&suite, &text);
        rc = cli_print_bytes(&text, err);
    }
    suite_free(&suite);
    return rc;
}

static int compare(const char **paths, size_t count, const struct options *o,
                   struct trit_error *err)
{
    struct receipt receipts[REPORT_MAX_RUNS] = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        rc = eval_protect(paths[i], o, err);
        if (!rc)
            rc = receipt_read(&receipts[i], paths[i], err);
        if (!rc && !span_equals(span_at(receipts[i].header, "suite_sha256"),
                                text_at(receipts[0].header, "suite_sha256")))
            rc = fail(err, TRIT_E_FORMAT,
                      "%s: is of another suite than %s, or of other options for it", paths[i],
                      paths[0]);
    }
    if (!rc)
        rc = eval_show(receipts, count, o, err);
    for (size_t i = 0; i < count; i++)
        receipt_close(&receipts[i]);
    return rc;
}

static int rescore(const char *path, const struct options *o, struct trit_error *err)
{
    struct receipt receipt = {0};
    struct progress_bar bar = {0};
    const struct console console = progress_bar_console(&bar);
    int rc = eval_protect(path, o, err);
    if (!rc)
        rc = receipt_read(&receipt, path, err);
    if (!rc)
        rc = score_receipt(&receipt, &(struct sandbox){.allowed = o->eval.run_code}, &console, err);
    if (!rc)
        rc = eval_show(&receipt, 1, o, err);
    receipt_close(&receipt);
    return rc;
}

static int run(const struct options *given, struct trit_error *err)
{
    struct options o = *given;
    size_t most = o.model ? 1 : 2;
    if (o.arguments.count > most)
        return fail(err, TRIT_E_ARGUMENT, "%.64s: one argument too many", o.arguments.items[most]);
    if (o.arguments.count == 2)
        o.model = o.arguments.items[1];
    if (o.model ? !*o.model : !o.eval.url)
        return fail(err, TRIT_E_ARGUMENT, "eval: name a MODEL, or a server with --url");
    if (o.eval.api_key && o.eval.api_key_file)
        return fail(err, TRIT_E_ARGUMENT, "--api-key-file: --api-key was also given");
    if ((o.eval.api_key || o.eval.api_key_file) && !o.eval.url)
        return fail(err, TRIT_E_ARGUMENT, "--api-key: is for the server at --url");
    return eval_run(o.arguments.items[0], &o, err);
}

static int dispatch(const struct options *o, struct trit_error *err)
{
    if (!o->arguments.count)
        return fail(err, TRIT_E_ARGUMENT, "eval: name a suite: a file, or " SUITE_NAMES);
    const char *form = o->arguments.items[0], **rest = o->arguments.items + 1;
    size_t count = o->arguments.count - 1;
    if (index_in(EVAL_FORMS, "|", span_of(form)) < 0)
        return run(o, err);
    if (o->model || o->eval.url || o->out)
        return fail(err, TRIT_E_ARGUMENT, "eval %s: takes no --model, --url or --out", form);
    if (!strcmp(form, "compare"))
        return count && count <= REPORT_MAX_RUNS
                   ? compare(rest, count, o, err)
                   : fail(err, TRIT_E_ARGUMENT, "eval compare: name 1 to %d receipts",
                          REPORT_MAX_RUNS);
    bool scores = !strcmp(form, "score");
    if (count != 1)
        return fail(err, TRIT_E_ARGUMENT, "eval %s: name one %s", form,
                    scores ? "receipt" : "suite");
    return scores ? rescore(*rest, o, err) : print_suite(*rest, o, err);
}

static int eval_main(const struct options *o)
{
    struct trit_error err;
    int rc = dispatch(o, &err);
    return rc == TRIT_E_ARGUMENT ? cli_usage(o->command, "%s", err.message) : cli_exit(rc, &err);
}

const struct command command_eval = {
    .name = "eval",
    .arguments = "SUITE [MODEL]",
    .summary = "Score a model or a server on a suite, and keep a receipt",
    .details = "SUITE is a JSON Lines file, or " SUITE_NAMES ".\n"
               "The same command resumes an interrupted run. Other forms:\n"
               "\n"
               "  trit eval compare RECEIPT...   Show runs side by side\n"
               "  trit eval score RECEIPT        Score a receipt's replies afresh\n"
               "  trit eval print SUITE          Print a suite's cases\n",
    .groups = TAKES_EVAL | TAKES_CONTEXT | TAKES_ENGINE | TAKES_JSON,
    .max_arguments = SIZE_MAX,
    .main = eval_main,
};
