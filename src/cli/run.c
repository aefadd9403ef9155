/* trit run: gathers the prompt and answers it, or opens the chat. */
#include "base/file.h"
#include "base/os/os.h"
#include "base/utf8.h"
#include "cli/repl.h"
#include "cli/settings.h"

enum { PROMPT_LIMIT = 16 << 20, PATIENCE_SECONDS = 2 };

static void drop_last(struct bytes *text, char c)
{
    if (text->size && text->data[text->size - 1] == c)
        bytes_truncate(text, text->size - 1);
}

static void drop_line_end(struct bytes *text)
{
    drop_last(text, '\n');
    drop_last(text, '\r');
}

/* Adds a piece of the prompt, after a blank line. */
static int add_piece(struct bytes *prompt, struct span piece, const char *name,
                     struct trit_error *err)
{
    int rc = utf8_check(piece, name, err);
    if (rc || !piece.size)
        return rc;
    if (prompt->size + piece.size > PROMPT_LIMIT)
        return fail(err, TRIT_E_ARGUMENT, "%s: the prompt would have more than %d MiB", name,
                    PROMPT_LIMIT >> 20);
    drop_line_end(prompt);
    bytes_puts(prompt, prompt->size ? "\n\n" : "");
    bytes_append(prompt, piece.data, piece.size);
    return prompt->failed ? fail_nomem(err) : 0;
}

/* A path of "-" is standard input, for which this waits as cat does. */
static int add_file(struct bytes *prompt, const char *path, struct trit_error *err)
{
    bool piped = !strcmp(path, "-");
    const char *name = piped ? "standard input" : path;
    if (piped && !os_readable(OS_STDIN, PATIENCE_SECONDS))
        cli_note("waiting for standard input");
    struct bytes text = {0};
    int rc = piped ? file_read_text_stream(OS_STDIN, name, PROMPT_LIMIT, &text, err)
                   : file_read_text(path, PROMPT_LIMIT, &text, err);
    if (!rc)
        rc = add_piece(prompt, bytes_span(&text), name, err);
    bytes_free(&text);
    return rc;
}

/* The prompt is each file, then piped input that no -f placed, then the command line's words. */
static int gather_prompt(const struct options *o, const char *words, struct bytes *prompt,
                         struct trit_error *err)
{
    bool piped = !os_is_terminal(stdin);
    int rc = 0;
    for (size_t i = 0; !rc && i < o->prompt_files.count; i++) {
        piped &= strcmp(o->prompt_files.items[i], "-") != 0;
        rc = add_file(prompt, o->prompt_files.items[i], err);
    }
    size_t before = prompt->size;
    if (!rc && piped)
        rc = add_file(prompt, "-", err);
    bool added = prompt->size != before && (words || o->prompt_files.count);
    if (!rc && words)
        rc = add_piece(prompt, span_of(words), "the prompt", err);
    if (rc)
        return rc;
    if (!o->raw && !(words && *words))
        drop_line_end(prompt);
    if (!prompt->size)
        return fail(err, TRIT_E_ARGUMENT,
                    "the prompt is empty: give one, or run on a terminal to chat");
    if (added)
        cli_note("standard input was added to the prompt");
    return 0;
}

static int answer_once(struct run_state *s, const char *words, struct trit_error *err)
{
    struct bytes prompt = {0};
    int rc = gather_prompt(s->o, words, &prompt, err);
    if (!rc)
        rc = run_state_open(s, err);
    /* A request to stop ends the reply, and ends the program once the cache has been written. */
    if (!rc && s->o->cache_dir)
        os_hold_stops();
    if (!rc)
        rc = run_state_reply(s, bytes_span(&prompt), err);
    bytes_free(&prompt);
    return rc;
}

static int chat(struct run_state *s, struct trit_error *err)
{
    int rc = run_state_open(s, err);
    return rc ? rc : repl_run(s, err);
}

static int run_main(const struct options *o)
{
    const char *words = o->arguments.count ? o->arguments.items[0] : o->prompt;
    bool chats = !words && !o->prompt_files.count && os_is_terminal(stdin);
    if (o->arguments.count && o->prompt)
        return cli_usage(o->command, "-p: the prompt was also given as an argument");
    if (chats && o->raw)
        return cli_usage(o->command, "--raw: needs a prompt, since a chat needs a template");

    struct trit_error err;
    struct run_state s = {.o = o};
    int wrong = settings_read(&s.request, o, &s.grammar_text, &err);
    int rc = wrong ? wrong : chats ? chat(&s, &err) : answer_once(&s, words, &err);
    run_state_close(&s);
    os_release_stops();
    return wrong == TRIT_E_ARGUMENT ? cli_usage(o->command, "%s", err.message) : cli_exit(rc, &err);
}

const struct command command_run = {
    .name = "run",
    .arguments = "MODEL [PROMPT]",
    .summary = "Answer a prompt, or chat",
    .details = "With no prompt, a terminal gets a chat. Files (-f) and piped input are the\n"
               "prompt, or go before PROMPT. Only the answer is written to standard output.\n"
               "Sampling defaults are the catalog's for the model, else the model file's.\n",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_ENGINE | TAKES_RUN,
    .max_arguments = 1,
    .main = run_main,
};
