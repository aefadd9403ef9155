#include "tools/eval/evaluation.h"

#include <ctype.h>

#include "base/file.h"
#include "tools/eval/verdict.h"

enum { NAME_PART = 40, NAME_DIGITS = 8 };

static bool report_cases(void *evaluation, uint64_t done, uint64_t due)
{
    struct evaluation *e = evaluation;
    e->done = done;
    e->due = due;
    return !progress_report(&e->console.progress, done, due, NULL);
}

/* Keeps the progress line up to date during a long case, and notices Ctrl-C. */
static bool keep_going(void *evaluation, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    struct evaluation *e = evaluation;
    return e->due ? report_cases(e, e->done, e->due) : !os_interrupted();
}

/* The model */

static int connect_to(struct evaluation *e, const char *url, const char *key, const char *model,
                      struct trit_error *err)
{
    const struct client_options options = {url, key, model, e->seconds, {keep_going, e}};
    return client_open(&e->client, &options, err);
}

int evaluation_connect(struct evaluation *e, const char *url, const char *key, const char *model,
                       struct trit_error *err)
{
    int rc = connect_to(e, url, key, model, err);
    if (!rc)
        rc = set_field(e->header, "server", json_incref(e->client.server), err);
    return rc ? rc
              : set_field(e->header, "model", string_of(span_at(e->client.server, "model")), err);
}

static int start_server(struct evaluation *e, struct local_server_options options,
                        struct trit_error *err)
{
    options.cancelled = os_interrupted;
    const int rc = local_server_start(&e->server, &options, err);
    return rc ? rc : connect_to(e, e->server.url, e->server.key.text, e->server.model, err);
}

/* The receipt */

static void put_name_part(struct bytes *out, const char *text)
{
    text = path_base_name(text);
    for (size_t i = 0; text[i] && i < NAME_PART && strcmp(text + i, ".gguf") != 0; i++)
        bytes_append(
            out, isalnum((unsigned char)text[i]) || (i && strchr(".-", text[i])) ? text + i : "_",
            1);
    bytes_puts(out, "-");
}

int evaluation_open_receipt(struct evaluation *e, const char *path, struct trit_error *err)
{
    struct bytes usual = {0};
    json_t *identity = receipt_identity(e->header);
    put_name_part(&usual, text_at(e->header, "suite"));
    put_name_part(&usual, text_at(e->header, "model"));
    bytes_printf(&usual, "%.*s.jsonl", NAME_DIGITS, json_span(identity).data);
    int rc = identity && !usual.failed
                 ? receipt_open(&e->receipt, path ? path : usual.data, e->header, err)
                 : fail_nomem(err);
    json_decref(identity);
    bytes_free(&usual);
    return rc;
}

/* The run */

/* Says what became of the work so far, and prefers a dead server's words to the client's. */
static int explain_stop(struct evaluation *e, int rc, struct trit_error *err)
{
    if (rc == TRIT_E_NETWORK && local_server_check(&e->server, err))
        rc = TRIT_E_IO;
    struct trit_error cause = *err;
    const char *why = rc == TRIT_E_CANCELLED ? "interrupted" : cause.message;
    if (!e->receipt.size)
        return fail(err, rc, "%s", why);
    return fail(err, rc, "%s; the same command resumes %s", why, e->receipt.path);
}

int evaluation_run(struct evaluation *e, const struct local_server_options *local,
                   struct trit_error *err)
{
    const struct run run = {
        .suite = &e->suite,
        .receipt = &e->receipt,
        .limit = e->limit,
        .client = &e->client,
        .sandbox = {e->run_code, {keep_going, e}},
        .progress = {report_cases, e},
    };
    size_t due = run_due(&run);
    if (!due) {
        log_printf(&e->console.notes,
                   "%s has these results already; for a new run, give another --out",
                   e->receipt.path);
        return 0;
    }
    if (json_object_size(e->receipt.records))
        log_printf(&e->console.notes, "resuming %s: %zu of %zu cases to go", e->receipt.path, due,
                   json_object_size(e->suite.cases));
    os_catch_interrupts();
    int rc = local ? start_server(e, *local, err) : 0;
    console_begin(&e->console, "evaluating", PROGRESS_CASES);
    if (!rc)
        rc = run_cases(&run, err);
    console_end(&e->console);
    rc = rc ? explain_stop(e, rc, err) : 0;
    client_close(&e->client);
    local_server_stop(&e->server);
    return rc;
}

int evaluation_check_errors(const struct evaluation *e, struct trit_error *err)
{
    const struct receipt *r = &e->receipt;
    size_t errors = 0;
    const char *id;
    json_t *record;
    json_object_foreach (r->records, id, record)
        errors += outcome_of(record) == OUTCOME_ERROR;
    return errors ? fail(err, TRIT_E_NETWORK,
                         "%s: %zu case%s got no reply to score; the same command tries again",
                         r->path, errors, errors == 1 ? "" : "s")
                  : 0;
}

void evaluation_close(struct evaluation *e)
{
    client_close(&e->client);
    receipt_close(&e->receipt);
    json_decref(e->header);
    suite_free(&e->suite);
}
