#include "tools/launch/agent.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/file.h"

enum { LEAST_OUTPUT = 1024, MOST_OUTPUT = 65536, MAX_ANSWER = 1 << 20 };

void string_list_add(struct string_list *list, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int size = vsnprintf(NULL, 0, format, args);
    va_end(args);
    const char **items = realloc(list->items, (list->count + 2) * sizeof *items);
    char *word = items && size >= 0 ? malloc((size_t)size + 1) : NULL;
    list->items = items ? items : list->items;
    list->failed |= !word;
    if (!word)
        return;
    va_start(args, format);
    vsnprintf(word, (size_t)size + 1, format, args);
    va_end(args);
    items[list->count++] = word;
    items[list->count] = NULL;
}

void string_list_free(struct string_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((char *)list->items[i]);
    free(list->items);
    *list = (struct string_list){0};
}

size_t agent_output_limit(const struct local_server *server)
{
    return min_size(max_size(server->window / 4, LEAST_OUTPUT), MOST_OUTPUT);
}

const char *agent_option(const struct agent_setup *s, const char *name)
{
    const size_t size = strlen(name);
    for (size_t i = 0; i < s->n_arguments && strcmp(s->arguments[i], "--") != 0; i++) {
        const char *word = s->arguments[i];
        if (!strcmp(word, name))
            return i + 1 < s->n_arguments ? s->arguments[i + 1] : "";
        if (!strncmp(word, name, size) && word[size] == '=')
            return word + size + 1;
    }
    return NULL;
}

char *agent_no_proxy(void)
{
    const char *lower = os_getenv("no_proxy");
    const char *given = lower && *lower ? lower : os_getenv("NO_PROXY");
    struct bytes list = {0};
    if (given && *given)
        bytes_puts(&list, given);
    if (!span_equals(bytes_span(&list), "*")) /* which many clients know only alone */
        bytes_printf(&list, "%s" AGENT_HOST, list.size ? "," : "");
    if (list.failed)
        bytes_free(&list);
    return list.data;
}

int agent_home(char **out, const char *variable, const char *usual, struct trit_error *err)
{
    const char *given = os_getenv(variable);
    struct bytes path = {0};
    if (given && *given && strncmp(given, "~/", 2) != 0)
        bytes_puts(&path, given);
    else if (os_user_folder(&path, OS_HOME))
        bytes_printf(&path, "/%s", given && *given ? given + 2 : usual);
    *out = path.data;
    return path.failed ? fail_nomem(err) : 0;
}

void agent_ask(const char *const *words, struct bytes *out)
{
    int reader, streams[] = {OS_NO_FILE, OS_NO_FILE, OS_NO_FILE};
    if (os_pipe(&reader, &streams[OS_STDOUT]))
        return;
    struct os_process process = {0};
    os_spawn(&process, &(struct os_command){.words = words, .streams = streams});
    os_close(streams[OS_STDOUT]);
    file_read_stream(reader, words[0], MAX_ANSWER, out, NULL);
    os_close(reader);
    os_wait(&process, INFINITY);
}

int agent_write(const struct agent_setup *s, const char *name, struct span text,
                struct trit_error *err)
{
    char *path = path_join(s->folder, name);
    const int cause = path ? os_write_file(path, &text, 1, OS_NEW | OS_PRIVATE) : ENOMEM;
    free(path);
    return cause ? os_fail(err, cause, "%s/%s", s->folder, name) : 0;
}

int agent_write_json(const struct agent_setup *s, const char *name, json_t *value,
                     struct trit_error *err)
{
    struct bytes text = {0};
    json_print(&text, value, JSON_INDENT(2));
    json_decref(value);
    const int rc = text.failed ? fail_nomem(err) : agent_write(s, name, bytes_span(&text), err);
    bytes_free(&text);
    return rc;
}
