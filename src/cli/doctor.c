/* trit doctor: a report on every device. The children that it and "auto" start are here too. */
#include "cli/doctor.h"

#include <stdlib.h>

#include "cli/outfile.h"
#include "tools/doctor/doctor.h"

/* Only an earlier report is replaced unasked. */
static int save(const void *user, const json_t *report, struct trit_error *err)
{
    const struct options *o = user;
    const bool replace = o->force || outfile_starts_with(o->out, span_of("{\n \"trit_doctor\":"));
    struct bytes text = {0};
    struct outfile file;
    json_print(&text, report, JSON_INDENT(1) | JSON_REAL_PRECISION(4));
    bytes_puts(&text, "\n");
    int rc = outfile_open(&file, o->out, replace ? 0 : OS_NEW, err);
    if (!rc)
        rc = text.failed ? fail_nomem(err) : outfile_write(&file, text.data, text.size, err);
    bytes_free(&text);
    return outfile_close(&file, rc, err);
}

static int doctor_main(const struct options *o)
{
    if (o->out && !strcmp(o->out, "-"))
        return cli_usage(o->command, "--out: standard output has the Markdown; name a file");
    if (o->doctor.fixtures && !path_is_folder(o->doctor.fixtures))
        return cli_usage(o->command, "--fixtures: %s is not a folder", o->doctor.fixtures);
    struct trit_error err;
    struct progress_bar bar = {0};
    const struct console console = progress_bar_console(&bar);
    char *program = os_program();
    const struct doctor_options options = {
        .program = program,
        .device = o->device,
        .fixtures = o->doctor.fixtures,
        .quick = o->doctor.quick,
        .save = o->out ? save : NULL,
        .user = o,
    };
    const int rc = program ? doctor_run(&options, &console, &err) : fail_nomem(&err);
    free(program);
    return cli_exit(rc, &err);
}

const struct command command_doctor = {
    .name = "doctor",
    .arguments = "",
    .summary = "List the CPU and every GPU, check their kernels, and time them",
    .details = "Needs no model and no network, and takes up to ten minutes. Prints a report in\n"
               "Markdown, and exits with 1 if a check fails.\n",
    .groups = TAKES_DOCTOR,
    .main = doctor_main,
};

/* A child */

static int print_answer(void *user, json_t *answer, struct trit_error *err)
{
    (void)user;
    struct bytes line = {0};
    bytes_puts(&line, "\n" CHILD_MARK);
    json_print(&line, answer, JSON_COMPACT);
    bytes_puts(&line, "\n");
    const int cause = !answer || line.failed ? ENOMEM : os_write(OS_STDOUT, line.data, line.size);
    bytes_free(&line);
    json_decref(answer);
    return cause ? os_fail(err, cause, "answering") : 0;
}

/* The other thread may be stuck in a driver, so nothing is cleaned up. */
static void *end_with_input(void *unused)
{
    char byte;
    for (size_t got = 1; got && !os_read(OS_STDIN, &byte, 1, &got);)
        ;
    _Exit(EXIT_FAILED);
    return unused;
}

int doctor_child(const char *request_text)
{
    struct trit_error err = {0};
    struct thread watcher;
    json_t *request = NULL;
    const int cause = thread_start(&watcher, end_with_input, NULL);
    int rc = cause ? os_fail(&err, cause, "starting a thread")
                   : json_parse(span_of(request_text), 0, &request, &err);
    if (!rc)
        rc = doctor_answer(request, &(struct answer_sink){print_answer, NULL}, &err);
    json_decref(request);
    print_answer(NULL, child_ending(rc ? &err : &(struct trit_error){0}), NULL);
    return rc ? EXIT_FAILED : EXIT_OK;
}
