/* What concerns the whole process. A signal handler can reach nothing but a global, so this file
 * has two, and only programs use it. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/os/os.h"

static const int STOPS[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

static atomic_bool interrupted;
static const char *_Atomic unfinished;

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

/* A file that the program opens must not take the place of a closed standard stream, and so get
 * what is printed. The stand-in is read-only, so that writing to it still fails. */
static void occupy_closed_streams(void)
{
    for (int fd = OS_STDIN; fd <= OS_STDERR; fd++)
        if (fcntl(fd, F_GETFD) < 0 && errno == EBADF && open("/dev/null", O_RDONLY) != fd)
            return;
}

char **os_start_program(char **arguments)
{
    occupy_closed_streams();
    handle(SIGPIPE, SIG_IGN, 0);
    handle(SIGXFSZ, SIG_IGN, 0);
    return arguments;
}

/* Ctrl-C as a flag */

static void on_interrupt(int number)
{
    (void)number;
    atomic_store(&interrupted, true);
}

void os_catch_interrupts(void)
{
    handle(SIGINT, on_interrupt, SA_RESTART);
}

bool os_interrupted(void)
{
    return atomic_load(&interrupted);
}

void os_clear_interrupt(void)
{
    atomic_store(&interrupted, false);
}

/* Requests to stop */

static bool is_ignored(int number)
{
    struct sigaction action;
    return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

/* The end of a child is held with them, so that one sigwait() can wait for either. An ignored
 * signal, such as a hang-up under nohup, is no request, and would stay pending if it were held. */
static sigset_t held_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(STOPS); i++)
        if (!is_ignored(STOPS[i]))
            sigaddset(&set, STOPS[i]);
    return set;
}

/* Where SIGCHLD has no handler, some systems drop it even while it is blocked. */
static void on_child(int number)
{
    (void)number;
}

void os_hold_stops(void)
{
    const sigset_t set = held_signals();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    handle(SIGCHLD, on_child, SA_RESTART);
}

void os_release_stops(void)
{
    const sigset_t set = held_signals();
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

bool os_stop_pending(void)
{
    sigset_t pending;
    if (sigpending(&pending))
        return false;
    for (size_t i = 0; i < COUNT_OF(STOPS); i++)
        if (sigismember(&pending, STOPS[i]))
            return true;
    return false;
}

size_t os_stop_signals(int out[OS_MAX_STOP_SIGNALS])
{
    size_t count = 0;
    out[count++] = SIGINT;
    out[count++] = SIGTERM;
    if (!is_ignored(SIGHUP))
        out[count++] = SIGHUP;
    return count;
}

void os_request_stop(void)
{
    kill(getpid(), SIGTERM);
}

/* Tells whether the terminal sent this signal, in which case the child has it too. */
static bool from_keyboard(int number)
{
    for (int fd = OS_STDIN; fd <= OS_STDERR; fd++)
        if (tcgetpgrp(fd) == getpgrp())
            return number == SIGINT || number == SIGQUIT;
    return false;
}

void os_wait_in_foreground(struct os_process *p)
{
    const sigset_t set = held_signals();
    for (int number; !os_wait(p, 0);)
        if (!sigwait(&set, &number) && number != SIGCHLD && !from_keyboard(number))
            kill((pid_t)p->id, number);
}

/* The default action is back by the time that this runs. */
static void remove_and_stop(int number)
{
    const char *path = atomic_load(&unfinished);
    if (path)
        unlink(path);
    raise(number);
}

/* Signals that are ignored or handled do not end the program, and are left alone. */
void os_remove_on_stop(const char *path)
{
    atomic_store(&unfinished, path);
    for (size_t i = 0; path && i < COUNT_OF(STOPS); i++) {
        struct sigaction action;
        if (!sigaction(STOPS[i], NULL, &action) && action.sa_handler == SIG_DFL)
            handle(STOPS[i], remove_and_stop, SA_RESETHAND);
    }
}
