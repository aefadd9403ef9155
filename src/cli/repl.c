#include "cli/repl.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/utf8.h"
#include "cli/editor.h"

static const char BLANKS[] = " \t\n";

static const char HELP[] =
    "/clear         Start a new conversation\n"
    "/image FILE    Attach an image to the next message\n"
    "/think [MODE]  Show or set thinking: " THINK_WORDS "\n"
    "/help          Show this help\n"
    "/exit          Leave; so does Ctrl-D\n"
    "\n"
    "For several lines, paste them, press Alt-Enter, or end a line with \\.\n"
    "Ctrl-C stops a reply, or drops what you have typed.\n"
    "Up, Down and Ctrl-R go through earlier messages.\n";

/* The word that starts at or after *text, which moves past it. */
static struct span next_word(const char **text)
{
    *text += strspn(*text, BLANKS);
    struct span word = {*text, strcspn(*text, BLANKS)};
    *text += word.size;
    return word;
}

/* A slash and letters, on a single line. A path or a comment is a message. */
static bool is_command(const char *line)
{
    if (line[0] != '/' || strchr(line, '\n'))
        return false;
    size_t end = 1 + strspn(line + 1, "abcdefghijklmnopqrstuvwxyz?");
    return end > 1 && (!line[end] || line[end] == ' ');
}

static int set_thinking(struct run_state *s, struct span mode, struct trit_error *err)
{
    if (mode.size) {
        int index = index_in(THINK_WORDS, "|", mode);
        if (index < 0)
            return fail(err, TRIT_E_ARGUMENT, "/think: the mode is one of %s", THINK_WORDS);
        s->request.thinking = (enum thinking)index;
        s->request.thinking_budget.given = false;
    }
    const char *name = THINK_WORDS;
    for (enum thinking think = THINKING_DEFAULT; think < s->request.thinking; think++)
        name += strcspn(name, "|") + 1;
    cli_note("thinking: %.*s", (int)strcspn(name, "|"), name);
    return 0;
}

/* As a terminal writes a file that is dropped on it: in quotes, or with backslashes where those
 * are not part of paths. */
static void unquote(struct bytes *out, const char *text)
{
    text += strspn(text, BLANKS);
    size_t end = strlen(text);
    while (end && strchr(BLANKS, text[end - 1]))
        end--;
    const bool quoted = end > 1 && strchr("'\"", text[0]) && text[end - 1] == text[0];
    const bool at_home = !quoted && !strncmp(text, "~/", 2) && os_user_folder(out, OS_HOME);
    for (size_t i = quoted || at_home; i < end - quoted; i++) {
        i += !quoted && text[i] == '\\' && !path_is_separator('\\') && i + 1 < end;
        bytes_append(out, text + i, 1);
    }
}

static int attach(struct run_state *s, const char *argument, struct trit_error *err)
{
    struct bytes path = {0};
    unquote(&path, argument);
    int rc = path.failed  ? fail_nomem(err)
             : !path.size ? fail(err, TRIT_E_ARGUMENT, "/image: name a file")
                          : run_state_attach(s, path.data, err);
    if (!rc)
        cli_note("the image goes with your next message, as %zu tokens",
                 image_tokens(&s->images.items[s->images.count - 1]));
    bytes_free(&path);
    return rc;
}

static int obey(struct run_state *s, const char *line, struct trit_error *err)
{
    struct span name = next_word(&line);
    if (span_equals(name, "/think"))
        return set_thinking(s, next_word(&line), err);
    if (span_equals(name, "/image"))
        return attach(s, line, err);
    if (span_equals(name, "/clear")) {
        cli_note("the conversation is cleared");
        return run_state_clear(s, err);
    }
    if (index_in("/exit /quit /bye", " ", name) >= 0)
        s->chatting = false;
    else if (index_in("/help /?", " ", name) >= 0)
        fputs(HELP, stderr);
    else
        return fail(err, TRIT_E_ARGUMENT,
                    "%.*s: no such command; see /help, or start with a space to send it",
                    (int)name.size, name.data);
    return 0;
}

/* Only the loss of the output or the model ends the chat; any other failure costs one message. */
static int handle(struct run_state *s, const struct bytes *line, struct trit_error *err)
{
    struct span text = {line->data, line->size};
    int rc = utf8_check(text, "the message", err);
    if (!rc)
        rc = is_command(line->data) ? obey(s, line->data, err) : run_state_reply(s, text, err);
    if (ferror(stdout) || !s->model)
        return rc;
    if (rc == TRIT_E_CANCELLED)
        cli_note("stopped; the message was dropped");
    else
        cli_exit(rc, err);
    if (s->chatting)
        fputc('\n', stderr);
    return 0;
}

int repl_run(struct run_state *s, struct trit_error *err)
{
    struct editor *editor;
    int rc = editor_open(&editor, err);
    if (rc)
        return rc;
    os_catch_interrupts();
    run_state_announce(s);
    cli_note("/help lists the commands; Ctrl-D leaves");
    fputc('\n', stderr);

    struct bytes line = {0};
    for (s->chatting = true; !rc && s->chatting && editor_read(editor, &line);) {
        if (line.failed)
            rc = fail_nomem(err);
        else if (line.data[strspn(line.data, BLANKS)])
            rc = handle(s, &line, err);
    }
    bytes_free(&line);
    editor_close(editor);
    return rc;
}
