/* trit eval SUITE: finds the receipt, starts a server if the model is local, and runs what is due.
 */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/eval.h"
#include "cli/launch.h"
#include "tools/eval/verdict.h"

enum { DEFAULT_SECONDS = 3600, NAME_PART = 40, NAME_DIGITS = 8 };

struct evaluation {
    const struct options *o;
    struct suite suite;
    json_t *header;
    struct receipt receipt;
    struct eval_client client;
    struct background server;
    struct bytes folder; /* for that server's log */
    struct progress_bar bar;
};

/* Keeps the bar's line up to date during a long case, and notices Ctrl-C. */
static bool keep_going(void *bar, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    struct progress_bar *b = bar;
    return b->total ? progress_bar_callback(b).report(b, b->done, b->total) : !os_interrupted();
}

static int connect_to(struct evaluation *e, const char *url, const char *key, const char *model,
                      struct trit_error *err)
{
    const struct client_options options = {
        url, key, model, number_or(e->o->eval.timeout, DEFAULT_SECONDS), {keep_going, &e->bar}};
    return client_open(&e->client, &options, err);
}

/* The model */

static int describe_remote(struct evaluation *e, struct trit_error *err)
{
    const struct options *o = e->o;
    json_t *given = eval_engine_options(o);
    int rc = given ? 0 : fail_nomem(err);
    if (json_object_size(given))
        rc =
            fail(err, TRIT_E_ARGUMENT, "--%s: is for a local model; give it to the server at --url",
                 json_object_iter_key(json_object_iter(given)));
    json_decref(given);
    if (!rc)
        rc = connect_to(e, o->eval.url, o->eval.api_key ? o->eval.api_key : getenv("TRIT_API_KEY"),
                        o->model, err);
    if (!rc)
        rc = set_field(e->header, "server", json_incref(e->client.server), err);
    return rc ? rc
              : set_field(e->header, "model", string_of(span_at(e->client.server, "model")), err);
}

static int start_server(struct evaluation *e, struct trit_error *err)
{
    const char *temporary = getenv("TMPDIR");
    bytes_printf(&e->folder, "%s/trit-eval-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (e->folder.failed)
        return fail_nomem(err);
    if (!mkdtemp(e->folder.data))
        return fail(err, TRIT_E_IO, "%s: %s; set TMPDIR to a writable folder", e->folder.data,
                    strerror(errno));
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, &before);
    cli_note("loading %s", e->o->model);
    int rc = background_start(&e->server, e->o, e->folder.data, &signals, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return rc ? rc : connect_to(e, e->server.url, NULL, e->server.model, err);
}

static void stop_server(struct evaluation *e)
{
    client_close(&e->client);
    if (e->server.log)
        unlink(e->server.log);
    background_stop(&e->server);
    if (e->folder.size)
        rmdir(e->folder.data);
    bytes_free(&e->folder);
}

/* The receipt */

static void put_name_part(struct bytes *out, const char *text)
{
    const char *slash = strrchr(text, '/');
    text = slash ? slash + 1 : text;
    for (size_t i = 0; text[i] && i < NAME_PART && strcmp(text + i, ".gguf") != 0; i++)
        bytes_append(
            out, isalnum((unsigned char)text[i]) || (i && strchr(".-", text[i])) ? text + i : "_",
            1);
    bytes_puts(out, "-");
}

/* The usual name depends on all that must match, so the same command finds the same file. */
static int open_receipt(struct evaluation *e, struct trit_error *err)
{
    struct bytes usual = {0};
    json_t *identity = receipt_identity(e->header);
    put_name_part(&usual, text_at(e->header, "suite"));
    put_name_part(&usual, text_at(e->header, "model"));
    bytes_printf(&usual, "%.*s.jsonl", NAME_DIGITS, json_span(identity).data);
    int rc = identity && !usual.failed
                 ? receipt_open(&e->receipt, e->o->out ? e->o->out : usual.data, e->header, err)
                 : fail_nomem(err);
    json_decref(identity);
    bytes_free(&usual);
    return rc ? rc : eval_spare(e->receipt.path, e->o, err);
}

/* The run */

/* Says what became of the work so far, and prefers a dead server's words to the client's. */
static int explain_stop(struct evaluation *e, int rc, struct trit_error *err)
{
    if (rc == TRIT_E_NETWORK && background_check(&e->server, err))
        rc = TRIT_E_IO;
    struct trit_error cause = *err;
    const char *why = rc == TRIT_E_CANCELLED ? "interrupted" : cause.message;
    if (!e->receipt.size)
        return fail(err, rc, "%s", why);
    return fail(err, rc, "%s; the same command resumes %s", why, e->receipt.path);
}

static int run_what_is_due(struct evaluation *e, struct trit_error *err)
{
    const struct run run = {
        .suite = &e->suite,
        .receipt = &e->receipt,
        .limit = e->o->eval.limit,
        .client = &e->client,
        .sandbox = {e->o->eval.run_code, {keep_going, &e->bar}},
        .progress = progress_bar_callback(&e->bar),
    };
    size_t due = run_due(&run);
    if (!due) {
        cli_note("%s has these results already; for a new run, give another --out",
                 e->receipt.path);
        return 0;
    }
    if (json_object_size(e->receipt.records))
        cli_note("resuming %s: %zu of %zu cases to go", e->receipt.path, due,
                 json_object_size(e->suite.cases));
    os_catch_interrupts();
    int rc = e->o->eval.url ? 0 : start_server(e, err);
    if (!rc)
        rc = run_cases(&run, err);
    progress_bar_end(&e->bar);
    rc = rc ? explain_stop(e, rc, err) : 0;
    stop_server(e);
    return rc;
}

static int check_errors(const struct receipt *r, struct trit_error *err)
{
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

int eval_run(const char *suite, const struct options *o, struct trit_error *err)
{
    struct evaluation e = {.o = o, .bar = {.label = "evaluating", .unit = PROGRESS_CASES}};
    int rc = eval_open_suite(&e.suite, suite, o, err);
    if (!rc)
        rc = eval_header(&e.header, &e.suite, o, err);
    if (!rc)
        rc = o->eval.url ? describe_remote(&e, err) : eval_header_local(e.header, &e.suite, o, err);
    if (!rc)
        rc = open_receipt(&e, err);
    if (!rc)
        rc = run_what_is_due(&e, err);
    if (!rc)
        rc = eval_show(&e.receipt, 1, o, err);
    if (!rc)
        rc = check_errors(&e.receipt, err);
    client_close(&e.client);
    receipt_close(&e.receipt);
    json_decref(e.header);
    suite_free(&e.suite);
    return rc;
}
