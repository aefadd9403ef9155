#include "model/placement/child.h"

#include <math.h>

#include "base/os/os.h"

enum { MOST_OUTPUT = 16 << 20, MOST_OTHERS = 4096 };

static int append_answer(void *array, json_t *answer, struct trit_error *err)
{
    return json_array_append_new(array, answer) ? fail_nomem(err) : 0;
}

struct answer_sink answers_into(json_t *array)
{
    return (struct answer_sink){append_answer, array};
}

json_t *child_ending(const struct trit_error *why)
{
    const struct json_field fields[] = {{"ending", json_c_string(why->message)},
                                        {"status", json_integer(why->status)}};
    return json_fields(fields, COUNT_OF(fields));
}

struct child {
    struct os_process process;
    int input, output; /* These are the parent's ends of two pipes. */
    bool finished;     /* It has given its last answer. */
};

/* Returns a cause. The caller closes the pipes either way. */
static int start(struct child *c, const char *program, const char *request)
{
    int input = OS_NO_FILE, output = OS_NO_FILE;
    int cause = os_pipe(&input, &c->input);
    if (!cause)
        cause = os_pipe(&c->output, &output);
    const struct os_command command = {(const char *const[]){program, CHILD_OPTION, request, NULL},
                                       .streams = (const int[]){input, output, output}};
    if (!cause)
        cause = os_spawn(&c->process, &command);
    os_close(input);
    os_close(output);
    return cause;
}

/* Reads until the child has ended, and tells whether it did so in time. A process that a driver
 * has started may keep the pipe open after that. */
static bool gather(struct child *c, struct bytes *text, double seconds)
{
    const double deadline = clock_seconds() + seconds;
    while (clock_seconds() < deadline) {
        char buffer[4096];
        size_t got = 0;
        const bool ended = os_wait(&c->process, 0);
        if (!os_readable(c->output, ended ? 0 : 0.1)) {
            if (ended)
                break;
            continue;
        }
        if (os_read(c->output, buffer, sizeof buffer, &got) || !got)
            break;
        if (text->size < MOST_OUTPUT)
            bytes_append(text, buffer, got);
    }
    return os_wait(&c->process, fmax(deadline - clock_seconds(), 0));
}

static int take_answer(struct child *c, json_t *answers, struct span text, struct trit_error *err)
{
    json_t *answer = NULL;
    int rc = json_parse(text, 0, &answer, err);
    const char *ending = json_string_value(json_object_get(answer, "ending"));
    if (rc || !ending)
        return rc ? rc : append_answer(answers, answer, err);
    const int status = (int)json_integer_value(json_object_get(answer, "status"));
    c->finished = true;
    if (status)
        rc = fail(err, status < 0 ? status : TRIT_E_IO, "%s", ending);
    json_decref(answer);
    return rc;
}

static int sort_lines(struct child *c, json_t *answers, struct bytes *others, struct span text,
                      struct trit_error *err)
{
    const size_t mark = strlen(CHILD_MARK);
    int rc = 0;
    for (const char *at = text.data, *end; !rc && at < text.data + text.size; at = end + 1) {
        end = memchr(at, '\n', (size_t)(text.data + text.size - at));
        const bool whole = end != NULL;
        end = whole ? end : text.data + text.size;
        const struct span line = span_trim((struct span){at, (size_t)(end - at)});
        if (whole && span_starts_with(line, CHILD_MARK))
            rc = take_answer(c, answers, (struct span){line.data + mark, line.size - mark}, err);
        else if (others && line.size && others->size < MOST_OTHERS)
            bytes_printf(others, "%.*s\n", (int)min_size(line.size, MOST_OTHERS), line.data);
    }
    return rc;
}

/* This is for a child without a last answer. After one, its status says nothing: a driver may crash
 * while it unloads, and a parent that ignores the signal of children gets no status at all. */
static int explain_silence(const struct os_process *p, bool in_time, double seconds,
                           struct trit_error *err)
{
    if (!in_time)
        return fail(err, TRIT_E_IO, "it hung, and was stopped after %.0f s", seconds);
    if (p->signal)
        return fail(err, TRIT_E_IO, "it crashed (%s)", p->signal);
    return fail(err, TRIT_E_IO, "it crashed (exit status %d)", p->status);
}

static int refuse_program(const char *program, int cause, struct trit_error *err)
{
    struct trit_error why = {0};
    os_fail(&why, cause, "starting %s", program);
    return fail(err, TRIT_E_ARGUMENT, "%s", why.message);
}

int child_ask(json_t *answers, struct bytes *others, const char *program, const json_t *request,
              double seconds, struct trit_error *err)
{
    struct child c = {.input = OS_NO_FILE, .output = OS_NO_FILE};
    struct bytes question = {0}, text = {0};
    json_print(&question, request, JSON_COMPACT);
    const int cause = !request || question.failed ? ENOMEM : start(&c, program, question.data);
    const bool in_time = cause || gather(&c, &text, seconds);
    if (!in_time)
        os_stop(&c.process, 0);
    os_close(c.input);
    os_close(c.output);
    int rc = cause == ENOMEM || text.failed ? fail_nomem(err)
             : cause                        ? refuse_program(program, cause, err)
                     : sort_lines(&c, answers, others, bytes_span(&text), err);
    if (!rc && !c.finished)
        rc = explain_silence(&c.process, in_time, seconds, err);
    bytes_free(&question);
    bytes_free(&text);
    return rc;
}
