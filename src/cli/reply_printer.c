#include "cli/reply_printer.h"

#include "base/os/os.h"
#include "cli/cli.h"

struct printer {
    struct printed_reply *shown;
    struct progress_bar bar;
    struct bytes thought_cut; /* This is why the thinking was cut, if it was. */
    struct trit_error output; /* This is why standard output failed, if it did. */
};

static bool asked_to_stop(void)
{
    return os_interrupted() || os_stop_pending();
}

static bool on_progress(void *printer, uint64_t done, uint64_t total)
{
    struct printer *p = printer;
    const struct trit_progress bar = progress_bar_callback(&p->bar);
    return (!total || bar.report(bar.user, done, total)) && !asked_to_stop();
}

static void end_line(FILE *stream, const struct bytes *written)
{
    if (written->size && written->data[written->size - 1] != '\n')
        fputc('\n', stream);
}

static void write_text(struct printed_reply *shown, struct span text, bool reasoning)
{
    if (!reasoning && !shown->answer.size && shown->reasoning.size) {
        end_line(stderr, &shown->reasoning);
        fputc('\n', stderr);
    }
    cli_write(reasoning ? stderr : stdout, text, reasoning);
    bytes_append(reasoning ? &shown->reasoning : &shown->answer, text.data, text.size);
}

static bool on_event(void *printer, const struct chat_event *e)
{
    struct printer *p = printer;
    progress_bar_end(&p->bar);
    if (e->kind == CHAT_THOUGHT_CUT)
        bytes_append(&p->thought_cut, e->text.data, e->text.size);
    if (e->kind != CHAT_REASONING && e->kind != CHAT_TEXT)
        return e->kind != CHAT_TOKEN || !asked_to_stop();
    write_text(p->shown, e->text, e->kind == CHAT_REASONING);
    return !cli_flush(&p->output);
}

static double rate(size_t tokens, double seconds)
{
    return seconds > 0 ? (double)tokens / seconds : 0;
}

static const char *remark_on(enum chat_ending ending)
{
    switch (ending) {
    case CHAT_ENDED_BY_LENGTH:
        return " (cut at -n)";
    case CHAT_ENDED_BY_CONTEXT:
        return " (the context is full)";
    case CHAT_ENDED_BY_CANCEL:
        return " (stopped)";
    case CHAT_ENDED_BY_LOOP:
        return " (stopped: the reply kept repeating itself)";
    default:
        return "";
    }
}

static void print_timings(const struct reply_outcome *outcome)
{
    const struct engine_counts *c = &outcome->counts;
    char drafts[64] = "";
    if (c->drafted)
        snprintf(drafts, sizeof drafts, "; %zu of %zu drafts accepted", (size_t)c->accepted,
                 (size_t)c->drafted);
    cli_note("%zu token%s%s, %.1f tok/s; prompt of %zu, %zu reused, %.1f tok/s%s", c->output_tokens,
             c->output_tokens == 1 ? "" : "s", remark_on(outcome->ending),
             rate(c->decoded_tokens, c->decode_seconds), c->prompt_tokens, c->reused_tokens,
             rate(c->computed_tokens, c->prefill_seconds), drafts);
}

static int finish(struct printer *p, const json_t *notices, int rc, struct trit_error *err)
{
    const struct printed_reply *shown = p->shown;
    progress_bar_end(&p->bar);
    if (shown->answer.size)
        end_line(stdout, &shown->answer);
    else
        end_line(stderr, &shown->reasoning);
    if (p->output.status || cli_flush(&p->output)) {
        *err = p->output;
        return TRIT_E_IO;
    }
    if (rc)
        return rc;
    if (shown->answer.failed || shown->reasoning.failed || p->thought_cut.failed)
        return fail_nomem(err);
    for (size_t i = 0; i < json_array_size(notices); i++)
        cli_note("%s", json_string_value(json_object_get(json_array_get(notices, i), "message")));
    if (p->thought_cut.size)
        cli_note("%s", p->thought_cut.data);
    print_timings(&shown->outcome);
    return 0;
}

int reply_print(struct printed_reply *out, const struct local_chat *chat,
                const struct chat_job *job, const struct engine_submission *submission,
                struct trit_error *err)
{
    struct printer p = {.shown = out, .bar = {.label = "reading", .unit = PROGRESS_TOKENS}};
    const struct reply_listener listener = {{on_progress, &p}, on_event, &p};
    int rc = local_chat_reply(chat, job, submission, listener, &out->outcome, err);
    rc = finish(&p, job->notices, rc, err);
    bytes_free(&p.thought_cut);
    return rc;
}
