#include "tools/launch/supervised.h"

#include "base/os/os.h"

static void *watch_input(void *unused)
{
    char byte;
    size_t got;
    while (!os_read(OS_STDIN, &byte, 1, &got) && got)
        continue;
    os_request_stop();
    return unused;
}

int supervised_start(struct trit_error *err)
{
    struct thread watcher;
    const int cause = thread_start(&watcher, watch_input, NULL);
    return cause ? os_fail(err, cause, "cannot start a thread") : 0;
}

/* Takes over `value`. The lock keeps the lines of two threads apart. */
static bool tell(const char *key, json_t *value)
{
    json_t *message = json_put(json_object(), key, value);
    struct bytes line = {0};
    json_print(&line, message, JSON_COMPACT);
    bytes_puts(&line, "\n");
    os_stream_lock(stdout);
    const bool told = !line.failed && !os_write(OS_STDOUT, line.data, line.size);
    os_stream_unlock(stdout);
    bytes_free(&line);
    json_decref(message);
    return told;
}

/* Once the server is ready nobody reads the pipe, so later notes could fill it. */
void supervised_log(struct supervised *s, const char *line)
{
    if (!atomic_load(&s->ready) && (!strncmp(line, "note: ", 6) || !strncmp(line, "warning: ", 9)))
        tell("note", json_c_string(line));
}

void supervised_loaded(struct supervised *s, struct trit_model *model)
{
    if (!atomic_load(&s->ready))
        first_prompt_expect(&s->first_prompt, model);
}

void supervised_ready(struct supervised *s, json_t *state)
{
    state = json_put(state, "uncached", json_size(s->first_prompt.uncached));
    state = json_put(state, "seconds", json_real(s->first_prompt.seconds));
    atomic_store(&s->ready, true);
    if (!tell("ready", state))
        os_request_stop();
}

void supervised_error(const char *message)
{
    tell("error", json_c_string(message));
}
