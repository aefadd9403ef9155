/* What concerns the whole process. The console's handler runs on a thread of its own and can reach
 * nothing but globals, which only programs use.
 *
 * A request to stop that is neither caught nor held becomes the C library's SIGTERM. A server's
 * event loop handles that signal, and otherwise it ends the process. */
#include <corecrt_startup.h>
#include <fcntl.h>
#include <io.h>
#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <winsock2.h>

#include "base/os/windows/win32.h"

static atomic_bool catching, interrupted, held, pending;

/* Requests to stop */

/* Drafts need no removing, and exit() would run under the feet of the other threads. */
static void stop_now(int number)
{
    (void)number;
    /* NOLINTBEGIN(bugprone-signal-handler, cert-sig30-c): on Windows, raise() is a plain call. */
    console_restore();
    TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT);
    /* NOLINTEND(bugprone-signal-handler, cert-sig30-c) */
}

void os_request_stop(void)
{
    if (atomic_load(&held))
        atomic_store(&pending, true);
    else
        raise(SIGTERM);
}

/* When the window closes, Windows ends the process as soon as this returns, and otherwise after
 * five seconds, in which a server can still write its cache. */
static BOOL WINAPI on_console_event(DWORD event)
{
    if (event == CTRL_C_EVENT && atomic_load(&catching))
        atomic_store(&interrupted, true);
    else
        os_request_stop();
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return TRUE;
}

void os_catch_interrupts(void)
{
    atomic_store(&catching, true);
}

bool os_interrupted(void)
{
    return atomic_load(&interrupted);
}

void os_clear_interrupt(void)
{
    atomic_store(&interrupted, false);
}

void os_hold_stops(void)
{
    atomic_store(&held, true);
}

bool os_stop_pending(void)
{
    return atomic_load(&pending);
}

void os_release_stops(void)
{
    atomic_store(&held, false);
    if (atomic_exchange(&pending, false))
        os_request_stop();
}

size_t os_stop_signals(int out[OS_MAX_STOP_SIGNALS])
{
    out[0] = SIGTERM;
    return 1;
}

void os_remove_on_stop(const char *path)
{
    (void)path;
}

/* The console sends each of its events to the child too, and there are no other requests. */
void os_wait_in_foreground(struct os_process *p)
{
    os_wait(p, INFINITY);
    atomic_store(&pending, false);
}

/* Starting */

/* Windows 11 moves a program whose window is in the background to the efficiency cores. */
static void keep_full_speed(void)
{
    PROCESS_POWER_THROTTLING_STATE state = {
        .Version = PROCESS_POWER_THROTTLING_CURRENT_VERSION,
        .ControlMask = PROCESS_POWER_THROTTLING_EXECUTION_SPEED,
    };
    SetProcessInformation(GetCurrentProcess(), ProcessPowerThrottling, &state, sizeof state);
}

/* The arguments that main() gets have lost what the code page lacks. These last to the end. */
static char **arguments_in_utf8(void)
{
    if (_configure_wide_argv(_crt_argv_unexpanded_arguments))
        return NULL;
    char **words = calloc((size_t)__argc + 1, sizeof *words);
    for (int i = 0; words && i < __argc; i++)
        if (narrow(&words[i], __wargv[i]))
            return NULL; /* NOLINT(clang-analyzer-unix.Malloc): the program ends. */
    return words;
}

static void finish(void)
{
    fflush(NULL);
    console_restore();
}

char **os_start_program(char **arguments)
{
    (void)arguments;
    FILE *const streams[] = {stdin, stdout, stderr};
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        if (_fileno(streams[i]) >= 0)
            _setmode(_fileno(streams[i]), _O_BINARY);
    SetErrorMode(GetErrorMode() | SEM_FAILCRITICALERRORS);
    console_prepare();
    atexit(finish);
    signal(SIGTERM, stop_now);
    SetConsoleCtrlHandler(on_console_event, TRUE);
    keep_full_speed();
    WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
    return arguments_in_utf8();
}
