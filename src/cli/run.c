/* trit run: gathers the prompt and answers it, or opens the chat. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"
#include "cli/run_state.h"

enum { PROMPT_LIMIT = 16 << 20, PATIENCE_MS = 2000 };

/* A parent may hand us a pipe that it never writes to or closes. */
static int read_piped(struct bytes *out, bool required, struct trit_error *err)
{
    if (!poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, PATIENCE_MS)) {
        cli_note(required ? "waiting for standard input"
                          : "going on without standard input, which is silent; -f - waits for it");
        if (!required)
            return 0;
    }
    return file_read_text_stream(STDIN_FILENO, "standard input", PROMPT_LIMIT, out, err);
}

static void drop_last(struct bytes *text, char c)
{
    if (text->size && text->data[text->size - 1] == c)
        bytes_truncate(text, text->size - 1);
}

/* The file or the piped input, then a blank line, then the words of the command line. */
static int gather_prompt(const struct options *o, const char *words, struct bytes *out,
                         struct trit_error *err)
{
    const char *file = o->prompt_file && strcmp(o->prompt_file, "-") != 0 ? o->prompt_file : NULL;
    int rc = 0;
    if (file)
        rc = file_read_text(file, PROMPT_LIMIT, out, err);
    else if (o->prompt_file || !isatty(STDIN_FILENO))
        rc = read_piped(out, o->prompt_file || !words, err);
    if (!rc)
        rc = utf8_check((struct span){out->data, out->size}, file ? file : "standard input", err);
    if (!rc && words)
        rc = utf8_check((struct span){words, strlen(words)}, "the prompt", err);
    if (rc)
        return rc;

    if (!o->raw || words) {
        drop_last(out, '\n');
        drop_last(out, '\r');
    }
    if (words)
        bytes_printf(out, "%s%s", out->size && *words ? "\n\n" : "", words);
    if (out->failed)
        return fail_nomem(err);
    if (!out->size)
        return fail(err, TRIT_E_ARGUMENT,
                    "the prompt is empty: give one, or run on a terminal to chat");
    return 0;
}

static int run_main(const struct options *o)
{
    struct trit_error err;
    const char *words = o->arguments.count ? o->arguments.items[0] : o->prompt;
    bool chat = !words && !o->prompt_file && isatty(STDIN_FILENO);
    if (o->arguments.count && o->prompt)
        return cli_usage(o->command, "-p: the prompt was also given as an argument");
    if (chat && o->raw)
        return cli_usage(o->command, "--raw: needs a prompt, since a chat needs a template");
    if (run_state_check_options(o, &err))
        return cli_usage(o->command, "%s", err.message);

    struct bytes prompt = {0};
    struct run_state run_state = {0};
    int rc = chat ? 0 : gather_prompt(o, words, &prompt, &err);
    if (!rc)
        rc = run_state_open(&run_state, o, &err);
    if (!rc && chat)
        rc = repl_run(&run_state, &err);
    else if (!rc)
        rc = run_state_reply(&run_state, (struct span){prompt.data, prompt.size}, &err);
    run_state_close(&run_state);
    bytes_free(&prompt);
    return cli_exit(rc, &err);
}

const struct command command_run = {
    .name = "run",
    .arguments = "MODEL [PROMPT]",
    .summary = "Answer a prompt, or chat",
    .details = "With no prompt, a terminal gets a chat. A file (-f) or piped input is the\n"
               "prompt, or goes before PROMPT. Only the answer is written to standard output.\n"
               "Sampling defaults are the catalog's for the model, else the model file's.\n",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_ENGINE | TAKES_RUN,
    .max_arguments = 1,
    .main = run_main,
};
