/* The editor on Windows, whose console edits lines and keeps their history until it closes. */
#include <stdlib.h>

#include "base/os/os.h"
#include "cli/editor.h"

struct editor {
    FILE *screen;
    char chunk[64 << 10];
};

int editor_open(struct editor **out, struct trit_error *err)
{
    struct editor *e = malloc(sizeof *e);
    if (!e)
        return fail_nomem(err);
    e->screen = os_is_terminal(stdout) ? stdout : stderr;
    *out = e;
    return 0;
}

void editor_close(struct editor *e)
{
    free(e);
}

/* Appends one line, without its ending. ENODATA is the end of the input, and EINTR is Ctrl-C. */
static int read_line(struct editor *e, const char *prompt, struct bytes *message)
{
    fputs(prompt, e->screen);
    fflush(e->screen);
    for (bool ended = false; !ended;) {
        size_t got;
        const int cause = os_read(OS_STDIN, e->chunk, sizeof e->chunk, &got);
        if (cause || !got)
            return cause ? cause : ENODATA;
        ended = e->chunk[got - 1] == '\n';
        bytes_append(message, e->chunk, got - ended);
    }
    return 0;
}

/* The console does not mark a paste, but the keys of its next line are already waiting. */
static bool continues(struct bytes *message)
{
    const bool pasted = os_readable(OS_STDIN, 0);
    const bool marked = !pasted && message->size && message->data[message->size - 1] == '\\';
    bytes_truncate(message, message->size - marked);
    bytes_puts(message, pasted || marked ? "\n" : "");
    return pasted || marked;
}

bool editor_read(struct editor *e, struct bytes *message)
{
    bytes_free(message);
    bytes_puts(message, "");
    int cause = read_line(e, "> ", message);
    while (!cause && continues(message))
        cause = read_line(e, ". ", message);
    if (cause) {
        fputc('\n', e->screen);
        bytes_truncate(message, 0);
    }
    os_clear_interrupt(); /* One that came before the line ended must not stop its reply. */
    return !cause || cause == EINTR;
}
