/* Hands a job to assets/harness.py, and reads its report: "TICKET ready" before any of the job's
 * code runs, then "TICKET passed" or "TICKET failed WHY". The ticket is random, so code that
 * exits early or prints something hopeful has reported nothing. */
#include "tools/eval/sandbox.h"

#include <stdio.h>

#include "base/digest.h"
#include "base/os/os.h"
#include "tools/eval/assets.h"
#include "tools/eval/lines.h"

enum {
    DEFAULT_SECONDS = 10, /* of processor time, which a busy machine does not use up */
    WALL_FACTOR = 3,      /* and so many times that on the clock, for code that sleeps */
    START_SECONDS = 60,
    MEMORY_MIB = 4096,
    MAX_OUTPUT = 1 << 16,
};

static const double POLL_SECONDS = 0.1;

struct trial {
    struct digest_text ticket;
    double seconds;
    struct bytes output;
    bool too_slow;
    struct os_process process;
};

/* The rest of the line that starts with the ticket and `word`; NULL if there is none. */
static const char *reported(const struct trial *t, const char *word)
{
    char start[sizeof t->ticket + 16];
    int size = snprintf(start, sizeof start, "%s %s", t->ticket.text, word);
    const char *found = memmem(bytes_span(&t->output).data, t->output.size, start, (size_t)size);
    return found ? found + size : NULL;
}

static int write_job(struct bytes *out, struct trial *t, const json_t *python,
                     const struct span *code, struct trit_error *err)
{
    struct digest random;
    int rc = os_random(random.bytes, sizeof random.bytes, err);
    if (rc)
        return rc;
    t->ticket = digest_hex(&random);
    t->seconds =
        json_object_get(python, "seconds") ? number_at(python, "seconds") : DEFAULT_SECONDS;
    json_t *job = json_pack(
        "{ss sf si so so so}", "ticket", t->ticket.text, "seconds", t->seconds, "mebibytes",
        MEMORY_MIB, "prelude", string_of(span_at(python, "prelude")), "code",
        code ? string_of(*code) : json_null(), "tests", string_of(span_at(python, "tests")));
    dump_json(out, job);
    json_decref(job);
    return out->failed ? fail_nomem(err) : 0;
}

/* Reads until the pipe closes or the time is up. */
static int watch(const struct sandbox *s, int fd, struct trial *t, struct trit_error *err)
{
    double deadline = clock_seconds() + START_SECONDS;
    for (bool ready = false; t->output.size < MAX_OUTPUT;) {
        int rc = progress_report(&s->cancel, 0, 0, err);
        if (rc)
            return rc;
        if (os_readable(fd, POLL_SECONDS)) {
            char chunk[4096];
            size_t size;
            if (os_read(fd, chunk, sizeof chunk, &size) || !size)
                break;
            bytes_append(&t->output, chunk, size);
            if (t->output.failed)
                return fail_nomem(err);
        } else if (clock_seconds() > deadline) {
            t->too_slow = true;
            break;
        }
        if (!ready && reported(t, "ready")) {
            ready = true;
            deadline = clock_seconds() + WALL_FACTOR * t->seconds;
        }
    }
    return 0;
}

static void judge(const struct trial *t, struct eval_verdict *out)
{
    const char *unable = reported(t, "unable "), *failed = reported(t, "failed ");
    const char *said = t->output.size ? t->output.data : "it did not start";
    if (unable)
        verdict_set(out, OUTCOME_SKIPPED, "%.*s", (int)strcspn(unable, "\n"), unable);
    else if (!reported(t, "ready"))
        verdict_set(out, OUTCOME_SKIPPED, "no sandbox: %.*s", (int)strcspn(said, "\n"), said);
    else if (reported(t, "passed"))
        *out = (struct eval_verdict){.outcome = OUTCOME_PASSED};
    else if (failed)
        verdict_set(out, OUTCOME_FAILED, "%.*s", (int)strcspn(failed, "\n"), failed);
    else if (t->too_slow || os_ran_out_of_time(&t->process))
        verdict_set(out, OUTCOME_FAILED, "the code ran past its limit of %g s", t->seconds);
    else
        verdict_set(out, OUTCOME_FAILED, "the code ended before its tests did");
}

static int run_job(const struct sandbox *s, struct span job, struct trial *t,
                   struct eval_verdict *out, struct trit_error *err)
{
    int output;
    struct trit_error why;
    if (os_spawn_sandbox(&t->process, &output, eval_asset("harness.py").data, job, &why)) {
        verdict_set(out, OUTCOME_SKIPPED, "no sandbox: %.300s", why.message);
        return 0;
    }
    int rc = watch(s, output, t, err);
    os_stop(&t->process, 0);
    os_close(output);
    judge(t, out);
    return rc;
}

int sandbox_run(const struct sandbox *s, const json_t *python, const struct span *code,
                struct eval_verdict *out, struct trit_error *err)
{
    if (!s->allowed) {
        verdict_set(out, OUTCOME_SKIPPED, "it runs generated code; allow that with --run-code");
        return 0;
    }
    struct trial t = {0};
    struct bytes job = {0};
    int rc = write_job(&job, &t, python, code, err);
    if (!rc)
        rc = run_job(s, bytes_span(&job), &t, out, err);
    bytes_free(&job);
    bytes_free(&t.output);
    return rc;
}
