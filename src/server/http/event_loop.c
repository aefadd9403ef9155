#include "server/http/event_loop.h"

#include <event2/thread.h>
#include <stdlib.h>

#include "base/os/os.h"

enum { MAX_CALLBACKS_BETWEEN_POLLS = 256 };

static _Thread_local bool is_event_thread;

bool on_event_thread(void)
{
    return is_event_thread;
}

static void ignore_message(int severity, const char *message)
{
    (void)severity, (void)message;
}

/* libevent's HTTP code crashes if it cannot have one of its small objects. So it waits for them,
 * while the requests that cannot have theirs fail and give memory back. */
static void *patient_realloc(void *block, size_t size)
{
    enum { SMALL = 64 << 10, TRIES = 1000 };
    static const double PAUSE_SECONDS = 0.01;
    void *grown = realloc(block, size);
    for (int i = 0; !grown && size && size <= SMALL && i < TRIES; i++) {
        os_sleep(PAUSE_SECONDS);
        grown = realloc(block, size);
    }
    return grown;
}

static void *patient_malloc(size_t size)
{
    return patient_realloc(NULL, size);
}

static int use_threads(void)
{
#ifdef EVTHREAD_USE_WINDOWS_THREADS_IMPLEMENTED
    return evthread_use_windows_threads();
#else
    return evthread_use_pthreads();
#endif
}

int event_loop_open(struct event_base **out, struct trit_error *err)
{
    event_set_log_callback(ignore_message);
    event_set_mem_functions(patient_malloc, patient_realloc, free);
    struct event_config *config = use_threads() ? NULL : event_config_new();
    if (!config)
        return fail_nomem(err);
    /* Engines can wake the loop without a pause, and the sockets must still get their turn. */
    event_config_set_max_dispatch_interval(config, NULL, MAX_CALLBACKS_BETWEEN_POLLS, 0);
    *out = event_base_new_with_config(config);
    event_config_free(config);
    is_event_thread = true;
    return *out ? 0 : fail_nomem(err);
}
