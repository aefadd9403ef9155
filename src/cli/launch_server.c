/* Runs `trit serve` in a child process, out of the terminal's reach, and learns what it serves. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/os/os.h"
#include "cli/launch.h"
#include "hub/http.h"

#define LISTENING "listening on http://127.0.0.1:"
#define ERROR_LINE "trit: "

enum { POLL_MICROSECONDS = 10000, STOP_SECONDS = 5, ASK_SECONDS = 60, MAX_LOG_SIZE = 64 << 20 };

/* The child */

static void *watch_lifeline(void *fd)
{
    char byte;
    while (read(*(int *)fd, &byte, 1) < 0 && errno == EINTR)
        continue;
    kill(getpid(), SIGTERM);
    return NULL;
}

/* A session of its own keeps Ctrl-C, which is for the agent, away from the server. */
_Noreturn static void become_server(struct options o, int log, int lifeline,
                                    const sigset_t *signals)
{
    struct thread watcher;
    int nothing = open("/dev/null", O_RDONLY);
    unsetenv("TRIT_API_KEY");
    if (setsid() < 0 || nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 ||
        thread_start(&watcher, watch_lifeline, &lifeline))
        _exit(EXIT_FAILED);
    pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    o.serve.host = "127.0.0.1";
    o.serve.port = (struct number){.given = true, .value = 0};
    _exit(command_serve.main(&o));
}

static int fork_server(struct background *b, const struct options *o, const sigset_t *signals,
                       struct trit_error *err)
{
    int ends[2], log = open(b->log, O_WRONLY | O_CREAT | O_EXCL | O_APPEND, 0600);
    if (log < 0 || pipe(ends)) {
        int rc = fail(err, TRIT_E_IO, "%s: %s", b->log, strerror(errno));
        if (log >= 0)
            close(log);
        return rc;
    }
    fflush(NULL);
    pid_t pid = fcntl(ends[1], F_SETFD, FD_CLOEXEC) ? -1 : fork();
    if (pid == 0) {
        close(ends[1]);
        become_server(*o, log, ends[0], signals);
    }
    int rc = pid < 0 ? fail(err, TRIT_E_IO, "cannot start the server: %s", strerror(errno)) : 0;
    close(log);
    close(ends[0]);
    if (rc) {
        close(ends[1]);
        return rc;
    }
    b->pid = pid;
    b->lifeline = ends[1];
    return 0;
}

/* Its log */

/* What follows `start` in the first whole line that begins with it, or NULL. */
static const char *find_line(const struct bytes *log, const char *start)
{
    const char *line = log->size ? log->data : "";
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        if (!strncmp(line, start, strlen(start)))
            return line + strlen(start);
    return NULL;
}

/* Passes on what the server said while it loaded, such as why the context is smaller. */
static void show_notes(const struct bytes *log)
{
    for (const char *line = log->data, *end; (end = strchr(line, '\n')); line = end + 1)
        if (!strncmp(line, "note: ", 6) || !strncmp(line, "warning: ", 9))
            cli_note("%.*s", (int)(end - line), line);
}

int background_check(struct background *b, struct trit_error *err)
{
    int status;
    if (!b->pid || waitpid(b->pid, &status, WNOHANG) <= 0)
        return 0;
    b->pid = 0;
    struct bytes log = {0};
    file_read_text(b->log, MAX_LOG_SIZE, &log, NULL);
    const char *words = find_line(&log, ERROR_LINE);
    if (words)
        error_set(err, TRIT_E_IO, "%.*s", (int)strcspn(words, "\n"), words);
    else
        error_set(err, TRIT_E_IO, "the server stopped: %s",
                  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it was shut down");
    bytes_free(&log);
    return TRIT_E_IO;
}

static bool told_to_stop(void)
{
    sigset_t pending;
    return !sigpending(&pending) &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
            sigismember(&pending, SIGHUP) || sigismember(&pending, SIGQUIT));
}

static int wait_until_ready(struct background *b, struct trit_error *err)
{
    int rc = 0;
    while (!rc && !*b->url) {
        struct bytes log = {0};
        usleep(POLL_MICROSECONDS);
        rc = told_to_stop() ? fail(err, TRIT_E_CANCELLED, "interrupted") : background_check(b, err);
        if (!rc)
            rc = file_read_text(b->log, MAX_LOG_SIZE, &log, err);
        const char *port = rc ? NULL : find_line(&log, LISTENING);
        if (port && find_line(&log, "ready")) {
            snprintf(b->url, sizeof b->url, "http://127.0.0.1:%hu",
                     (unsigned short)strtoul(port, NULL, 10));
            show_notes(&log);
        }
        bytes_free(&log);
    }
    return rc;
}

/* What it serves */

static int get_props(const struct background *b, json_t **out, struct trit_error *err)
{
    char url[sizeof b->url + sizeof "/props"];
    snprintf(url, sizeof url, "%s/props", b->url);
    struct bytes body = {0};
    struct http http = {0};
    struct hub_request request = {.url = url, .receive = http_collect, .user = &body};
    struct reply reply;
    int rc = http_open_server(&http, url, NULL, ASK_SECONDS, &(struct hub_options){0}, err);
    if (!rc)
        rc = http_call(&http, &request, NULL, &reply, err);
    if (!rc)
        rc = json_parse(bytes_span(&body), JSON_ALLOW_NUL, out, err);
    if (rc)
        error_prefix(err, url);
    http_close(&http);
    bytes_free(&body);
    return rc;
}

static int ask(struct background *b, struct trit_error *err)
{
    json_t *props = NULL;
    int rc = get_props(b, &props, err);
    if (rc)
        return rc;
    const char *model = json_string_value(json_object_get(props, "model_alias"));
    json_t *window =
        json_object_get(json_object_get(props, "default_generation_settings"), "n_ctx");
    json_t *vision = json_object_get(json_object_get(props, "modalities"), "vision");
    if (!model || !json_is_integer(window) || !json_is_boolean(vision)) {
        rc = fail(err, TRIT_E_IO, "%s/props: the server did not say what it serves", b->url);
    } else {
        b->model = strdup(model);
        b->window = (size_t)json_integer_value(window);
        b->vision = json_is_true(vision);
        rc = b->model ? 0 : fail_nomem(err);
    }
    json_decref(props);
    return rc;
}

int background_start(struct background *b, const struct options *o, const char *folder,
                     const sigset_t *signals, struct trit_error *err)
{
    b->log = path_join(folder, "server.log");
    int rc = b->log ? fork_server(b, o, signals, err) : fail_nomem(err);
    if (!rc)
        rc = wait_until_ready(b, err);
    return rc ? rc : ask(b, err);
}

/* The server finishes its requests first, and something that the agent left behind may hold one. */
void background_stop(struct background *b)
{
    if (b->lifeline)
        close(b->lifeline);
    for (double start = clock_seconds(); b->pid && !waitpid(b->pid, NULL, WNOHANG);) {
        if (clock_seconds() - start > STOP_SECONDS)
            kill(b->pid, SIGKILL);
        usleep(POLL_MICROSECONDS);
    }
    free(b->log);
    free(b->model);
    *b = (struct background){0};
}
