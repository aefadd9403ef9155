/* Starting and ending child processes. */
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/posix/posix.h"

#ifdef __APPLE__
extern char **environ; /* None of its headers declares this. */
#endif

enum { SIGNAL_STATUS = 128 };
static const double POLL_SECONDS = 0.005;

static size_t count_words(const char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* Tells whether one of the changes names the variable of `entry`. */
static bool is_changed(const char *entry, const char *const *changes)
{
    const size_t size = strcspn(entry, "=");
    for (; changes && *changes; changes++)
        if (strcspn(*changes, "=") == size && !strncmp(*changes, entry, size))
            return true;
    return false;
}

/* The caller frees the array, whose strings are borrowed. */
static const char **changed_environment(const char *const *changes)
{
    const char *const *own = (const char *const *)environ;
    const char **all = calloc(count_words(own) + count_words(changes) + 1, sizeof *all);
    size_t count = 0;
    for (; all && own && *own; own++)
        if (!is_changed(*own, changes))
            all[count++] = *own;
    for (; all && changes && *changes; changes++)
        if (strchr(*changes, '=') && !is_changed(*changes, changes + 1))
            all[count++] = *changes;
    return all;
}

static int redirect(posix_spawn_file_actions_t *actions, const int *streams)
{
    int cause = 0;
    for (int fd = OS_STDIN; streams && !cause && fd <= OS_STDERR; fd++) {
        if (streams[fd] == OS_NO_FILE)
            cause = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
        else if (streams[fd] != fd)
            cause = posix_spawn_file_actions_adddup2(actions, streams[fd], fd);
    }
    return cause;
}

static int spawn_with(pid_t *pid, const struct os_command *command,
                      const posix_spawn_file_actions_t *actions, const char **environment)
{
    sigset_t none, ignored;
    sigemptyset(&none);
    sigemptyset(&ignored);
    sigaddset(&ignored, SIGPIPE);
    sigaddset(&ignored, SIGXFSZ);
    posix_spawnattr_t attributes;
    int cause = posix_spawnattr_init(&attributes);
    if (cause)
        return cause;
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &ignored);
    posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                  (command->detached ? POSIX_SPAWN_SETSID : 0)));
    cause = posix_spawn(pid, command->words[0], actions, &attributes, (char *const *)command->words,
                        (char *const *)environment);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

/* Some systems report a program that cannot be run only by the child's status, so this looks first.
 */
int os_spawn(struct os_process *out, const struct os_command *command)
{
    *out = (struct os_process){0};
    posix_spawn_file_actions_t actions;
    int cause = cause_of(access(command->words[0], X_OK));
    if (!cause)
        cause = posix_spawn_file_actions_init(&actions);
    if (cause)
        return cause;
    const char **environment = changed_environment(command->environment);
    cause = environment ? redirect(&actions, command->streams) : ENOMEM;
    pid_t pid = 0;
    if (!cause)
        cause = spawn_with(&pid, command, &actions, environment);
    out->id = cause ? 0 : pid;
    free(environment);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* A process that cannot be waited for has ended too, with a status that is lost. */
static void reap(struct os_process *p, int options)
{
    int status;
    const pid_t ended = waitpid((pid_t)p->id, &status, options);
    if (!ended || (ended < 0 && errno == EINTR))
        return;
    if (ended < 0)
        *p = (struct os_process){.status = EXIT_FAILURE};
    else if (WIFSIGNALED(status))
        *p = (struct os_process){.status = SIGNAL_STATUS + WTERMSIG(status),
                                 .signal = strsignal(WTERMSIG(status))};
    else
        *p = (struct os_process){.status = WEXITSTATUS(status)};
}

bool os_wait(struct os_process *p, double seconds)
{
    const double deadline = clock_seconds() + seconds;
    while (p->id) {
        reap(p, isinf(seconds) ? 0 : WNOHANG);
        if (!p->id || clock_seconds() >= deadline)
            break;
        os_sleep(POLL_SECONDS);
    }
    return !p->id;
}

void os_stop(struct os_process *p, double seconds)
{
    if (os_wait(p, seconds))
        return;
    kill((pid_t)p->id, SIGKILL);
    if (!os_wait(p, DYING_SECONDS))
        *p = (struct os_process){.status = SIGNAL_STATUS + SIGKILL, .signal = strsignal(SIGKILL)};
}

bool os_ran_out_of_time(const struct os_process *p)
{
    return p->status == SIGNAL_STATUS + SIGXCPU;
}

/* An empty entry of PATH is passed over, so that the current folder is not searched unasked. */
int os_find_program(char **out, const char *name)
{
    const char *folders = getenv("PATH");
    struct bytes path = {0};
    for (const char *at = folders ? folders : ""; *(at += strspn(at, ":"));) {
        const size_t size = strcspn(at, ":");
        bytes_truncate(&path, 0);
        bytes_printf(&path, "%.*s/%s", (int)size, at, name);
        if (path.failed)
            break;
        struct os_info info;
        if (!access(path.data, X_OK) && !os_path_info(path.data, &info) && info.kind == OS_FILE) {
            *out = path.data;
            return 0;
        }
        at += size;
    }
    const int cause = path.failed ? ENOMEM : ENOENT;
    bytes_free(&path);
    *out = NULL;
    return cause;
}
