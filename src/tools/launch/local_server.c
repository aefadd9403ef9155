#include "tools/launch/local_server.h"

#include <stdlib.h>

#include "tools/launch/supervised.h"

enum { SILENT_STOP_SECONDS = 2, STOP_SECONDS = 5, SAVING_STOP_SECONDS = 120 };
static const double POLL_SECONDS = 0.02;

/* Starting */

/* The key goes in the environment, which other users cannot read as they can a command line. The
 * server is detached because Ctrl-C is meant for whatever uses it. */
static int spawn(struct local_server *s, const struct local_server_options *o, const int streams[3])
{
    char *program = os_program(), key[sizeof "TRIT_API_KEY=" + sizeof s->key.text];
    snprintf(key, sizeof key, "TRIT_API_KEY=%s", s->key.text);
    const char *const first[] = {program, "serve"};
    const char *const last[] = {SUPERVISED_OPTION, "--host=127.0.0.1", "--port=0",
                                "--model",         o->model,           NULL};
    const char **words = calloc(COUNT_OF(first) + o->n_words + COUNT_OF(last), sizeof *words);
    int cause = ENOMEM;
    if (program && words) {
        memcpy(words, first, sizeof first);
        for (size_t i = 0; i < o->n_words; i++)
            words[COUNT_OF(first) + i] = o->words[i];
        memcpy(words + COUNT_OF(first) + o->n_words, last, sizeof last);
        const char *const environment[] = {key, "TRIT_ADMIN_KEY", NULL};
        cause = os_spawn(&s->process,
                         &(struct os_command){words, environment, streams, .detached = true});
    }
    free(words);
    free(program);
    return cause;
}

static int start_process(struct local_server *s, const struct local_server_options *o,
                         struct trit_error *err)
{
    int streams[] = {OS_NO_FILE, OS_NO_FILE, OS_NO_FILE};
    int cause = o->log ? os_open(&streams[OS_STDERR], o->log, OS_APPEND | OS_NEW | OS_PRIVATE) : 0;
    if (cause)
        return os_fail(err, cause, "%s", o->log);
    cause = os_pipe(&streams[OS_STDIN], &s->lifeline);
    if (!cause)
        cause = os_pipe(&s->pipe, &streams[OS_STDOUT]);
    if (!cause)
        cause = spawn(s, o, streams);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        os_close(streams[i]);
    return cause ? os_fail(err, cause, "cannot start the server") : 0;
}

/* What the server says */

static int fail_stopped(struct local_server *s, struct trit_error *err)
{
    os_stop(&s->process, STOP_SECONDS);
    return fail(err, TRIT_E_IO, "the server stopped: %s",
                s->process.signal ? s->process.signal : "it was shut down");
}

static int read_more(struct local_server *s, struct trit_error *err)
{
    char chunk[1024];
    size_t got;
    if (os_read(s->pipe, chunk, sizeof chunk, &got) || !got)
        return fail_stopped(s, err);
    bytes_append(&s->unread, chunk, got);
    return s->unread.failed ? fail_nomem(err) : 0;
}

static int take_message(struct local_server *s, struct span line, const struct trit_log *notes,
                        struct trit_error *err)
{
    json_t *message = NULL;
    int rc = json_parse(line, 0, &message, err);
    const json_t *note = json_object_get(message, "note"),
                 *error = json_object_get(message, "error");
    if (note && notes)
        log_printf(notes, "%s", json_span(note).data);
    if (error)
        rc = fail(err, TRIT_E_IO, "%s", json_span(error).data);
    if (!s->ready)
        s->ready = json_incref(json_object_get(message, "ready"));
    json_decref(message);
    return rc;
}

/* Takes one message if there is a whole one, and otherwise waits a moment for more. An error, or
 * the end of the pipe, is a failure. */
static int listen_once(struct local_server *s, const struct trit_log *notes, struct trit_error *err)
{
    const char *text = bytes_span(&s->unread).data, *end = strchr(text, '\n');
    if (!end)
        return os_readable(s->pipe, POLL_SECONDS) ? read_more(s, err) : 0;
    const size_t size = (size_t)(end + 1 - text);
    const int rc = take_message(s, (struct span){text, size}, notes, err);
    memmove(s->unread.data, end + 1, s->unread.size - size);
    bytes_truncate(&s->unread, s->unread.size - size);
    return rc;
}

int local_server_start(struct local_server *s, const struct local_server_options *o,
                       struct trit_error *err)
{
    struct digest key;
    int rc = os_random(&key, sizeof key, err);
    if (rc)
        return rc;
    s->key = digest_hex(&key);
    s->saves_cache = o->saves_cache;
    s->notes = o->notes;
    log_printf(&o->notes, "loading %s", o->model);
    rc = start_process(s, o, err);
    while (!rc && !s->ready)
        rc = o->cancelled() ? fail(err, TRIT_E_CANCELLED, "interrupted")
                            : listen_once(s, &o->notes, err);
    s->url = json_span(json_object_get(s->ready, "url")).data;
    s->model = json_span(json_object_get(s->ready, "model")).data;
    s->window = (size_t)json_integer_value(json_object_get(s->ready, "context"));
    s->uncached = (size_t)json_integer_value(json_object_get(s->ready, "uncached"));
    s->seconds = json_number_value(json_object_get(s->ready, "seconds"));
    s->vision = json_is_true(json_object_get(s->ready, "vision"));
    return rc;
}

int local_server_check(struct local_server *s, struct trit_error *err)
{
    if (!s->ready || !os_wait(&s->process, 0))
        return 0;
    int rc = 0;
    while (!rc)
        rc = listen_once(s, NULL, err);
    return rc;
}

/* The server finishes its requests first, and something that its user left behind may hold one. */
void local_server_stop(struct local_server *s)
{
    if (s->lifeline)
        os_close(s->lifeline);
    if (s->saves_cache && s->ready && !os_wait(&s->process, SILENT_STOP_SECONDS))
        log_printf(&s->notes, "saving the cached prompts");
    os_stop(&s->process, s->saves_cache ? SAVING_STOP_SECONDS : STOP_SECONDS);
    if (s->pipe)
        os_close(s->pipe);
    bytes_free(&s->unread);
    json_decref(s->ready);
    *s = (struct local_server){0};
}
