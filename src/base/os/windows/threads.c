/* Clocks, threads and monitors. */
#include <assert.h>
#include <math.h>
#include <process.h>
#include <stdalign.h>

#include "base/os/windows/win32.h"

/* Clocks */

DWORD milliseconds_of(double seconds)
{
    return isinf(seconds) ? INFINITE : (DWORD)fmin(ceil(1e3 * fmax(seconds, 0)), INFINITE - 1);
}

double clock_seconds(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (double)now.QuadPart / (double)rate.QuadPart;
}

/* Sleep() takes a multiple of about 16 ms, which is longer than a GPU needs for a token. A negative
 * time is relative, and counts units of 100 ns. */
void os_sleep(double seconds)
{
    const LARGE_INTEGER due = {.QuadPart = -(LONGLONG)(1e7 * fmin(fmax(seconds, 0), 4e7))};
    HANDLE timer =
        CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep(milliseconds_of(seconds));
    if (timer)
        CloseHandle(timer);
}

/* The C library would end the program for a time outside its range. */
bool clock_calendar(struct tm *out, time_t when, bool utc)
{
    static const time_t YEAR_3000 = 32503680000;
    return when >= 0 && when < YEAR_3000 && !(utc ? gmtime_s(out, &when) : localtime_s(out, &when));
}

/* Threads */

enum { STACK_BYTES = 8 << 20 }; /* The default is that of the program, which may be 1 MiB. */

struct task {
    void *(*run)(void *);
    void *arg;
};

static unsigned __stdcall run_task(void *given)
{
    const struct task task = *(struct task *)given;
    free(given);
    task.run(task.arg);
    return 0;
}

int thread_start(struct thread *thread, void *(*run)(void *), void *arg)
{
    *thread = (struct thread){0};
    struct task *task = malloc(sizeof *task);
    if (!task)
        return ENOMEM;
    *task = (struct task){run, arg};
    unsigned id;
    const uintptr_t handle =
        _beginthreadex(NULL, STACK_BYTES, run_task, task, STACK_SIZE_PARAM_IS_A_RESERVATION, &id);
    if (!handle) {
        free(task);
        return EAGAIN;
    }
    *thread = (struct thread){id, ULongToHandle((ULONG)handle)};
    return 0;
}

void thread_join(struct thread thread)
{
    WaitForSingleObject(thread.handle, INFINITE);
    CloseHandle(thread.handle);
}

struct thread thread_self(void)
{
    return (struct thread){.id = GetCurrentThreadId()};
}

bool thread_is_self(struct thread thread)
{
    return thread.id == GetCurrentThreadId();
}

void thread_yield(void)
{
    SwitchToThread();
}

/* Monitors. Both members start as zeros, and hold nothing that must be freed. */

struct native_monitor {
    SRWLOCK lock;
    CONDITION_VARIABLE changed;
};

static_assert(sizeof(struct native_monitor) <= sizeof(struct monitor) &&
                  alignof(struct native_monitor) <= alignof(struct monitor),
              "a monitor must fit its storage");

static struct native_monitor *native(struct monitor *m)
{
    return (struct native_monitor *)m->storage;
}

struct monitor monitor_initial(void)
{
    return (struct monitor){0};
}

void monitor_destroy(struct monitor *m)
{
    (void)m;
}

void monitor_enter(struct monitor *m)
{
    AcquireSRWLockExclusive(&native(m)->lock);
}

void monitor_leave(struct monitor *m)
{
    ReleaseSRWLockExclusive(&native(m)->lock);
}

void monitor_notify(struct monitor *m)
{
    WakeAllConditionVariable(&native(m)->changed);
}

void monitor_wait(struct monitor *m, double seconds)
{
    SleepConditionVariableSRW(&native(m)->changed, &native(m)->lock, milliseconds_of(seconds), 0);
}
